import { expect, test } from 'vitest';
import { bodies } from '../../support/clients.js';
import { runGateway } from '../../support/gateway.js';
import { ALL, counting, device, lasting, numbered, queued, subscriber } from '../../support/mqtt-wire.js';

const LOGIN = { username: 'ann', password: 'right' };

function authenticate(client, username, password, done) {
  if (username === 'throws') throw new Error('broken');
  if (password?.toString() !== 'right') return done(Object.assign(new Error(), { returnCode: 4 }), null);
  client.user = username;
  setImmediate(done, null, true);
}

test('authenticate decides each login, and proves the name', async () => {
  const gateway = await runGateway(ALL, { hooks: { authenticate } });
  const wires = await Promise.all(
    [{ ...LOGIN, password: 'wrong' }, { username: 'throws' }, { protocolVersion: 4 }, LOGIN].map((options) =>
      device(gateway, options),
    ),
  );
  expect(wires.map(({ connack }) => connack.reasonCode ?? connack.returnCode)).toEqual([0x86, 0x87, 4, 0]);
  await wires[3].publish('t', 'x');
  expect((await queued(gateway, 'all'))[0].properties.headers['mqtt-username']).toBe('ann');
});

test('beside auth, a client that only the hook knows has the anonymous role', async () => {
  const yaml = 'auth: { anonymous: { role: r }, roles: { r: { publish: ["${client.username}/#"] } } }';
  const wire = await device(await runGateway(yaml, { hooks: { authenticate } }), LOGIN);
  expect([await wire.publish('ann/t', ''), await wire.publish('bob/t', '')]).toEqual([0x10, 0x87]);
});

test('authorizePublish may take its time, change a publish or a will, or end the connection', async () => {
  const authorizePublish = (client, packet, done) => {
    if (packet.topic === 'denied') return done(new Error('no'));
    packet.payload = `${client.user} ${client.conn.remoteAddress} ${packet.payload}`;
    setTimeout(done, packet.messageId === 1 ? 20 : 0);
  };
  const gateway = await runGateway(ALL, { hooks: { authenticate, authorizePublish } });
  const wire = await device(gateway, { ...LOGIN, will: { topic: 'gone', payload: 'will' } });
  wire.send(...numbered(5, 't'), ...numbered(2, (n) => ['denied', 't'][n], { qos: 0 }));
  expect([await wire.dismissal(), wire.inbox.length]).toEqual([0x87, 6]);
  expect(bodies(await queued(gateway, 'all'))).toEqual([...counting(5), 'will'].map((n) => `ann 127.0.0.1 ${n}`));
});

test('authorizeSubscribe may deny, narrow or rewrite, and is asked again when a session resumes', async () => {
  const denied = new Set(['a']);
  const authorizeSubscribe = (_client, { topic }, done) =>
    done(null, denied.has(topic) ? null : { topic: topic === 'alias' ? 'real' : topic, qos: 1 });
  const gateway = await runGateway('', { hooks: { authorizeSubscribe } });
  const first = await device(gateway, lasting('d'));
  expect(await first.subscribe(['a', 'b', 'alias'], { qos: 2 })).toEqual([0x87, 1, 1]);
  denied.add('b');
  const second = await device(gateway, lasting('d'));
  expect(await first.dismissal()).toBe(0x8e);
  for (const topic of ['a', 'b', 'real']) await second.publish(topic, topic);
  await second.received('real');
});

test('an application can close a client that it has kept', async () => {
  const clients = [];
  const keep = (client, _username, _password, done) => done(null, clients.push(client) > 0);
  const wire = await subscriber(await runGateway('', { hooks: { authenticate: keep } }), 't', { clientId: 'kept' });
  expect(clients[0].id).toBe('kept');
  clients[0].close();
  expect(await wire.dismissal()).toBe(0x87);
});
