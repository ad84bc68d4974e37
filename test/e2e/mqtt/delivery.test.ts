import { expect, test } from 'vitest';
import { bodies } from '../../support/clients.js';
import { runGateway } from '../../support/gateway.js';
import {
  ALL,
  connectPacket,
  counting,
  device,
  lasting,
  numbered,
  openWire,
  queued,
  subscriber,
} from '../../support/mqtt-wire.js';

const AUTH = `${ALL}auth:
  users: { d: { password: secret-of-d, role: device }, guest: { password: guest, role: backend } }
  roles:
    device: { publish: ["#"], subscribe: ["#"], deny: [denied] }
    backend: { amqp: { configure: ".*", write: ".*", read: ".*" } }
`;
const LOGIN = { username: 'd', password: 'secret-of-d' };

test('a large PUBLISH sent with a CONNECT is not handled before the login', async () => {
  const gateway = await runGateway(AUTH);
  for (const password of ['wrong', LOGIN.password]) {
    const wire = openWire(gateway);
    const packet = { cmd: 'publish', topic: password, payload: Buffer.alloc(300_000), qos: 1, messageId: 1 };
    wire.send(connectPacket({ ...LOGIN, password }), packet, { cmd: 'disconnect' });
    await wire.closed;
  }
  expect((await queued(gateway, 'all')).map(({ fields }) => fields.routingKey)).toEqual([LOGIN.password]);
});

test('more than 42 packets may be sent before the CONNACK', async () => {
  const wire = openWire(await runGateway());
  wire.send(connectPacket(), ...numbered(100, 't'));
  await wire.next('puback', 100);
  expect(wire.inbox).toHaveLength(100);
});

test('a denied filter beside an allowed one is not stored', async () => {
  const gateway = await runGateway(AUTH);
  const wire = await device(gateway, lasting('a', 60, LOGIN));
  expect(await wire.subscribe(['denied', 'allowed'])).toEqual([0x80, 1]);
  expect(await (await device(gateway, lasting('a', 60, LOGIN))).unsubscribe('denied', 'allowed')).toEqual([0x11, 0]);
});

test.each([{}, lasting('a')])('no message is lost to or overtaken by a later one (%j)', async (options) => {
  const gateway = await runGateway();
  const listener = await subscriber(gateway, 't', { ...options, qos: 2 });
  const packets = numbered(300, 't').map((packet, n) => ({ ...packet, qos: 2 - (n % 3), retain: n % 2 === 0 }));
  (await device(gateway)).send(...packets);
  await listener.received(...counting(300));
});

test('a subscriber that stops reading holds up no one, and is dropped at its limit', async () => {
  const gateway = await runGateway('limits: { outputBytes: 1MiB }');
  const stalled = await subscriber(gateway, 't', { clientId: 'stalled', acks: false });
  stalled.socket.pause();
  const reader = await subscriber(gateway, 't');
  let sent = 0;
  const isDropped = () =>
    gateway.logs.some(({ client, reason }) => client === 'stalled' && reason === 'does not keep up');
  for (; !isDropped() && sent < 200; sent++) await reader.publish('t', Buffer.alloc(256 * 1024));
  expect(gateway.logs).toContainEqual(expect.objectContaining({ msg: 'limit outputBytes reached', client: 'stalled' }));
  expect([isDropped(), reader.messages.length]).toEqual([true, sent]);
});

test('a session without subscriptions is present', async () => {
  const gateway = await runGateway();
  const isPresent = async () =>
    (await device(gateway, { protocolVersion: 4, clientId: 'a', clean: false })).connack.sessionPresent;
  expect([await isPresent(), await isPresent()]).toEqual([false, true]);
});

test.each([
  ['offlineMessages', 2],
  ['offlineBytes', 2500],
])('an offline queue is bounded by %s, and what does not fit is parked', async (limit, value) => {
  const gateway = await runGateway(`limits: { ${limit}: ${value} }`);
  await (await subscriber(gateway, 't', lasting('a'))).leave();
  const publisher = await device(gateway);
  const texts = counting(3).map((text) => text.repeat(1000));
  for (const text of texts) await publisher.publish('t', text);
  await (await device(gateway, lasting('a'))).received(...texts.slice(0, 2));
  expect(bodies(await queued(gateway, 'causeway.rejected'))).toEqual(texts.slice(2));
  expect(gateway.logs).toContainEqual(
    expect.objectContaining({ msg: `limit ${limit} reached`, client: 'a', limit: value }),
  );
});

test('a redelivery, and nothing else, has DUP and keeps its identifier', async () => {
  const gateway = await runGateway();
  const first = await subscriber(gateway, 't', lasting('a', 60, { acks: false }));
  await first.publish('t', 'seen');
  await first.leave();
  await (await device(gateway)).publish('t', 'unseen');
  const second = await device(gateway, lasting('a'));
  await second.received('seen', 'unseen');
  expect([...first.messages, ...second.messages].map(({ dup }) => dup)).toEqual([false, true, false]);
  expect(second.messages[0].messageId).toBe(first.messages[0].messageId);
});

test('a wildcard subscription lowers the QoS of live and retained messages', async () => {
  const wire = await device(await runGateway());
  await wire.publish('a/1', 'retained', { qos: 2, retain: true });
  await wire.subscribe('a/+');
  await wire.publish('a/2', 'live', { qos: 2 });
  await wire.received('retained', 'live');
  expect(wire.messages.map(({ qos }) => qos)).toEqual([1, 1]);
});

test('a will with a wildcard is refused, and wills sent at shutdown are stored', async () => {
  const gateway = await runGateway(ALL);
  expect((await device(gateway, { will: { topic: 'a/#', payload: 'wild' } })).connack.reasonCode).toBe(0x90);
  const wire = await device(gateway, { will: { topic: 'a', payload: 'stopped' } });
  await gateway.stop();
  expect(await wire.dismissal()).toBe(0x8b);
  expect(bodies(await queued(await runGateway(ALL, { directory: gateway.directory }), 'all'))).toEqual(['stopped']);
});

test('client ids and filters may be named like members of Object.prototype', async () => {
  const gateway = await runGateway();
  const names = ['__proto__', 'constructor', 'toString', 'hasOwnProperty'];
  for (const name of names) {
    await subscriber(gateway, names, lasting(name));
    const wire = await device(gateway, lasting(name));
    await wire.publish(name, name);
    await wire.received(name);
    expect(await wire.unsubscribe(...names)).toEqual([0, 0, 0, 0]);
  }
});

test('truncated properties end only the connection that sent them', async () => {
  const gateway = await runGateway();
  const listener = await subscriber(gateway, '#');
  for (const properties of [
    [3, 0x03, 0, 9],
    [4, 0x26, 0, 1, 97],
    [2, 0x02, 0],
    [9, 0x01, 1],
  ]) {
    const wire = await device(gateway);
    wire.send(Buffer.of(0x30, 3 + properties.length, 0, 1, 97, ...properties));
    expect(await wire.dismissal()).toBe(0x81);
  }
  await listener.publish('a', 'fine');
  await listener.received('fine');
});

test('resuming with a session expiry of 0 delivers the offline queue, then ends the session', async () => {
  const gateway = await runGateway();
  await (await subscriber(gateway, 't', lasting('a'))).leave();
  await (await device(gateway)).publish('t', 'waiting');
  const wire = await device(gateway, lasting('a', 0));
  await wire.received('waiting');
  await wire.leave();
  expect((await device(gateway, lasting('a'))).connack.sessionPresent).toBe(false);
});

test('the will delay is no part of the published will', async () => {
  const gateway = await runGateway();
  const listener = await subscriber(gateway, 'will');
  const properties = { willDelayInterval: 5, contentType: 'text/plain', messageExpiryInterval: 900 };
  await (await device(gateway, { will: { topic: 'will', payload: 'gone', properties } })).vanish();
  await listener.received('gone');
  expect(Object.keys(listener.messages[0].properties).sort()).toEqual(['contentType', 'messageExpiryInterval']);
});

test('SUBACK codes stay in the order of numeric filters', async () => {
  const wire = await device(await runGateway());
  wire.send({ cmd: 'subscribe', messageId: 1, subscriptions: [2, 1, 0].map((qos) => ({ topic: String(qos), qos })) });
  expect((await wire.next('suback')).granted).toEqual([2, 1, 0]);
});

test("a client's Receive Maximum and Maximum Packet Size are respected", async () => {
  const gateway = await runGateway();
  const wire = await subscriber(gateway, 't', {
    acks: false,
    properties: { receiveMaximum: 2, maximumPacketSize: 30 },
  });
  const fits = 'x'.repeat(22);
  for (const text of [`${fits}!`, fits, 'b', 'c']) await wire.publish('t', text);
  expect(wire.texts()).toEqual([fits, 'b']);
  wire.send({ cmd: 'puback', messageId: wire.messages[1].messageId });
  await wire.received(fits, 'b', 'c');
});
