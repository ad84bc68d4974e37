import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { Transform } from 'node:stream';
import { onTestFinished } from 'vitest';

/** A TCP relay on loopback that can fail as a network does. It starts `open`, and closes when the test ends. */
export async function faultyLink(targetPort) {
  const sockets = new Set();
  let mode = 'open';
  let pauseMs = 0;
  const track = (socket) => {
    sockets.add(socket);
    return socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  };
  const server = createServer({ noDelay: true }, (client) => {
    track(client);
    link.connections++;
    if (mode === 'down') return client.destroy();
    if (mode === 'silent') return client.resume();
    const target = track(connect({ port: targetPort, host: '127.0.0.1', noDelay: true }));
    const pace = (chunk, _, done) => (pauseMs > 0 ? setTimeout(done, pauseMs, null, chunk) : done(null, chunk));
    client
      .pipe(target)
      .pipe(new Transform({ transform: pace }))
      .pipe(client);
    client.on('error', () => target.destroy());
    target.on('error', () => client.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const link = {
    port: server.address().port,
    url: `amqp://127.0.0.1:${server.address().port}`,
    connections: 0,
    /** Resets every connection, and each new one. */
    cut() {
      mode = 'down';
      for (const socket of sockets) socket.destroy();
    },
    /** Swallows all traffic and closes nothing. The connections that it catches stay dead for good. */
    blackHole() {
      mode = 'silent';
      for (const socket of sockets) socket.unpipe().resume();
    },
    /** Pauses for so long before each chunk, of up to 64 KiB, that comes from the target. */
    slowDown(ms) {
      pauseMs = ms;
    },
    restore() {
      mode = 'open';
    },
  };
  onTestFinished(() => {
    link.cut();
    server.close();
  });
  return link;
}
