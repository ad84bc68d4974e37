import { once } from 'node:events';
import { connect } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { describe, expect, test } from 'vitest';
import { keyPair, pem } from '../../support/credentials.js';
import { closed, dial, openListeners, status } from '../../support/listeners.js';

const trusting = { ca: pem('ca') };

/** The peer that the protocol is given for a client with these TLS options. */
async function secureClient({ links, port }, options) {
  const count = links.length;
  const socket = dial(connectTls({ host: '127.0.0.1', port: port('mqtts'), ...trusting, ...options }));
  await expect.poll(() => links.length).toBe(count + 1);
  return { socket, link: links.at(-1) };
}

test('a port in use gets one clear line, and leaves no listener open', async () => {
  const free = await openListeners(['mqtt']);
  free.close();
  const taken = (await openListeners(['amqp'])).port('amqp');
  const opening = openListeners([
    { scheme: 'mqtt', port: free.port('mqtt') },
    { scheme: 'ws', port: taken },
  ]);
  await expect(opening).rejects.toThrow(new RegExp(`^cannot listen on ws://127.0.0.1:${taken}: the port is in use.*$`));
  await expect(once(connect(free.port('mqtt'), '127.0.0.1'), 'connect')).rejects.toThrow('ECONNREFUSED');
});

test('the connection limit counts every listener, leaves room for HTTP, and frees a place when one closes', async () => {
  const { port, links, logs } = await openListeners(['mqtt', 'mqtts', 'ws', 'https'], { limits: { connections: 2 } });
  const { link } = await secureClient({ links, port });
  dial(connect(port('mqtt'), '127.0.0.1'));
  await expect.poll(() => links.length).toBe(2);
  for (const scheme of ['mqtt', 'mqtts', 'ws']) await closed(dial(connect(port(scheme), '127.0.0.1')));
  const line = { msg: 'limit connections reached', client: '127.0.0.1', value: 3, limit: 2 };
  expect(logs).toEqual(Array(3).fill({ ...line, advice: 'raise limits.connections' }));
  expect(await status(`https://127.0.0.1:${port('https')}`)).toBe(200);
  link.destroy();
  await expect.poll(() => status(`http://127.0.0.1:${port('ws')}`).catch(String)).toBe(426);
});

test.each(['mqtts', 'amqps', 'ws', 'wss', 'http'])('a stalled %s handshake ends at the time limit', async (scheme) => {
  const listeners = await openListeners([scheme, 'mqtts'], { limits: { loginMs: 500 } });
  const stalled = dial(connect(listeners.port(scheme), '127.0.0.1'));
  await once(stalled, 'connect');
  const { socket, link } = await secureClient(listeners);
  listeners.clock.advance(500);
  await closed(stalled);
  expect(listeners.logs).toEqual([{ msg: 'limit loginMs reached', client: '127.0.0.1', value: 500, limit: 500 }]);
  socket.write('still here');
  await expect.poll(() => link.text()).toBe('still here');
});

test('closing ends HTTP connections and handshakes, and leaves the links to their protocols', async () => {
  const listeners = await openListeners(['http', 'wss', 'mqtts']);
  const sockets = ['http', 'wss', 'mqtts'].map((scheme) => dial(connect(listeners.port(scheme), '127.0.0.1')));
  sockets[0].write('GET / HTTP/1.1\r\nHost: localhost\r\n\r\n');
  await once(sockets[0], 'data');
  const { socket, link } = await secureClient(listeners);
  listeners.close();
  await Promise.all(sockets.map(closed));
  socket.write('still here');
  await expect.poll(() => link.text()).toBe('still here');
});

describe('over TLS', () => {
  test.each([
    ['dev1', 'dev1'],
    ['other-dev1', undefined],
    ['expired', undefined],
    ['two-names', undefined],
    [undefined, undefined],
  ])('the certificate %s gives the name %s, on a resumed session too', async (file, name) => {
    const listeners = await openListeners(['mqtts']);

    const { socket, link } = await secureClient(listeners, file && keyPair(file));
    await expect.poll(() => socket.lastSession).toBeDefined();
    const resumed = await secureClient(listeners, { session: socket.lastSession });
    expect(resumed.socket.isSessionReused()).toBe(true);
    expect([link.peer.certificateName, resumed.link.peer.certificateName]).toEqual([name, name]);
  });

  test('plain text is logged and closed', async () => {
    const { port, logs, links } = await openListeners(['mqtts']);
    await closed(dial(connect(port('mqtts'), '127.0.0.1')).end('GET / HTTP/1.1\r\n\r\n'));
    expect([logs, links]).toMatchObject([[{ msg: 'TLS handshake failed', address: '127.0.0.1' }], []]);
  });

  test('new certificates apply to new connections, and end only those whose authority is gone', async () => {
    const listeners = await openListeners(['mqtts']);
    const [listener] = listeners.all;
    listener.configure({ tls: { ...keyPair('server'), ca: Buffer.concat([pem('ca'), pem('other-ca')]) } });
    const dropped = await secureClient(listeners, keyPair('dev1'));
    const kept = [await secureClient(listeners, keyPair('other-dev1')), await secureClient(listeners)];
    listener.configure({ tls: { ...keyPair('other-server'), ca: pem('other-ca') } });
    await closed(dropped.socket);
    const session = dropped.socket.lastSession;
    const again = await secureClient(listeners, { ...keyPair('dev1'), ca: pem('other-ca'), session });
    expect(again.socket.getPeerCertificate().subject.CN).toBe('other-server');
    expect(again.link.peer.certificateName).toBeUndefined();
    expect(kept.map(({ link }) => link.isClosed)).toEqual([false, false]);
  });
});
