import { once } from 'node:events';
import { createServer } from 'node:net';
import { Duplex } from 'node:stream';
import { parser } from 'mqtt-packet';
import { onTestFinished } from 'vitest';
import { Auth } from '../../src/auth/auth.js';
import { REPLIES_QUEUE } from '../../src/broker/specs.js';
import { Dispatcher } from '../../src/mqtt/dispatcher.js';
import { MqttServer } from '../../src/mqtt/mqtt-server.js';
import { Sessions } from '../../src/mqtt/session/sessions.js';
import { Link } from '../../src/net/link.js';
import { openCore } from './core.js';

const UNHEARD = { isWatched: () => false, changed() {} };

/** Sessions and retained messages on a real store, without connections. */
export async function openSessions(options = {}) {
  const core = await openCore({}, options);
  const { monitor } = core.broker;
  const dispatcher = new Dispatcher(core.broker, { accept: () => 'routed', setAside() {} });
  const { retained } = dispatcher;
  const auth = new Auth(undefined, monitor);
  const login = await auth.login({ protocol: 'mqtt', address: 'test' });
  const sessions = new Sessions(core.broker, auth, dispatcher, UNHEARD);
  onTestFinished(() => {
    sessions.stop();
    retained.stop();
  });
  return { ...core, sessions, retained, dispatcher, login };
}

/** The MQTT server on a real store, without rules or sockets. `accepted` fills with what it hands to the rules. */
export async function openServer(queues = {}, { clock = undefined, disk = undefined, ...options } = {}) {
  const core = await openCore({ [REPLIES_QUEUE]: {}, ...queues }, { clock, disk });
  const accepted = [];
  const uplink = { accept: (publish) => accepted.push(publish) && 'routed', setAside() {} };
  const services = { broker: core.broker, auth: new Auth(undefined, core.broker.monitor), uplink };
  const server = await MqttServer.start(services, { downlink: [], ...options });
  onTestFinished(() => server.close());

  /** A connection whose chunks arrive exactly as they are pushed. Given a version, it fills `inbox` with the answers. */
  const connect = (protocolVersion = 5) => {
    const inbox = [];
    const packets = parser({ protocolVersion }).on('packet', (packet) => inbox.push(packet));
    const stream = new Duplex({
      allowHalfOpen: false,
      readableObjectMode: true,
      read() {},
      write(chunk, _encoding, done) {
        if (protocolVersion) packets.parse(chunk);
        done();
      },
      final(done) {
        if (!this.readableEnded) this.push(null);
        done();
      },
    });
    server.accept(new Link(stream, { address: 'test', port: 0, certificateName: undefined }, core.broker.monitor));
    const closed = new Promise((resolve) => stream.on('close', resolve));
    return { inbox, closed, push: (chunk) => stream.push(chunk), commands: () => inbox.map(({ cmd }) => cmd) };
  };
  return { ...core, server, accepted, connect };
}

/** Puts the server of `openServer` on a socket, for the clients of `mqtt-wire`. */
export async function listening(core) {
  const listener = createServer({ noDelay: true }, (socket) =>
    core.server.accept(new Link(socket, { address: 'test' }, core.broker.monitor)),
  );
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => listener.close() && undefined);
  return { ...core, port: () => listener.address().port };
}
