import { Duplex } from 'node:stream';
import { AmqpServer } from '../../src/amqp/amqp-server.js';
import { PROTOCOL_HEADER } from '../../src/amqp/frames.js';
import { Auth } from '../../src/auth/auth.js';
import { Link } from '../../src/net/link.js';
import { frames, startOk, WireClient } from './amqp-wire.js';
import { openCore } from './core.js';

/** All that a client sends to get channel 1, without waiting for any answer. */
export const opening = (tuning = {}) =>
  Buffer.concat([
    PROTOCOL_HEADER,
    frames(0, 'connection.start-ok', startOk()),
    frames(0, 'connection.tune-ok', tuning),
    frames(0, 'connection.open', { virtualHost: '/' }),
    frames(1, 'channel.open'),
  ]);

/** Two ends of a stream that, unlike TCP, keeps the chunks as they were written. */
function streamPair() {
  const ends = [0, 1].map((index) => {
    const other = () => ends[1 - index];
    return new Duplex({
      allowHalfOpen: false,
      read() {},
      write(chunk, _encoding, done) {
        other().push(Buffer.from(chunk));
        done();
      },
      final(done) {
        other().push(null);
        done();
      },
    });
  });
  return ends;
}

/** The AMQP server over a real store, without sockets: for tests that choose the chunks, or reach into the core. */
export async function openAmqpCore(queues = {}, options = {}) {
  const core = await openCore(queues, options);
  const server = new AmqpServer({ broker: core.broker, auth: new Auth(undefined, core.broker.monitor) });
  const connect = () => {
    const [near, far] = streamPair();
    server.accept(new Link(far, { address: '127.0.0.1', port: 1, certificateName: undefined }, core.broker.monitor));
    return new WireClient(near);
  };
  const open = async (tuning = {}) => {
    const client = connect();
    client.socket.write(opening(tuning));
    await client.next(1);
    client.inbox = [];
    return client;
  };
  return { ...core, server, connect, open };
}
