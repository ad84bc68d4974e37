import { expect, test } from 'vitest';
import { bodies } from '../../support/clients.js';
import { manualClock } from '../../support/clock.js';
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

const reached = (gateway, name) => gateway.logs.find(({ msg }) => msg === `limit ${name} reached`);

test('a declared size over the limit is refused before the packet arrives, and far sooner before login', async () => {
  const gateway = await runGateway('limits: { messageBytes: 2000, loginBytes: 1024 }');
  const wire = await device(gateway, { clientId: 'big' });
  await wire.publish('t', Buffer.alloc(1991));
  wire.send(Buffer.of(0x30, 0xce, 0x0f));
  expect(await wire.dismissal()).toBe(0x95);
  expect(reached(gateway, 'messageBytes')).toMatchObject({ client: 'big', value: 2001, limit: 2000 });
  const stranger = openWire(gateway);
  stranger.send(Buffer.of(0x10, 0xfe, 0x07));
  await stranger.closed;
  expect(reached(gateway, 'loginBytes')).toMatchObject({ client: '127.0.0.1', value: 1025, limit: 1024 });
});

test('a connection that does not log in is closed in time, and one that did is not', async () => {
  const clock = manualClock();
  const gateway = await runGateway('', { clock });
  const slow = openWire(gateway);
  slow.send(Buffer.of(0x10));
  const wire = await device(gateway);
  clock.advance(30_000);
  await slow.closed;
  await wire.settle();
  expect(reached(gateway, 'loginMs')).toMatchObject({ limit: 30_000 });
});

test('subscriptions past the limit are refused, but one may be replaced', async () => {
  const gateway = await runGateway('limits: { subscriptions: 2 }');
  const wire = await device(gateway, { clientId: 'a' });
  expect(await wire.subscribe(['a', 'b', 'c', 'a'])).toEqual([1, 1, 0x97, 1]);
  expect(reached(gateway, 'subscriptions')).toMatchObject({ client: 'a', value: 3, limit: 2 });
  wire.send({ cmd: 'unsubscribe', messageId: 1, unsubscriptions: counting(2000) });
  expect(await wire.dismissal()).toBe(0x97);
});

test('a client past its retained limit has the publish parked, until it owns fewer', async () => {
  const gateway = await runGateway('limits: { retained: 2 }');
  const [wire, other] = [await device(gateway, { clientId: 'a' }), await device(gateway)];
  const retain = { retain: true };
  for (const topic of ['a', 'b', 'c', 'a']) await wire.publish(topic, topic, retain);
  expect(reached(gateway, 'retained')).toMatchObject({ client: 'a', value: 3, limit: 2 });
  await other.publish('b', "other's", retain);
  await wire.publish('d', 'd', retain);
  await (await subscriber(gateway, '#')).received('a', "other's", 'd');
  expect(bodies(await queued(gateway, 'causeway.rejected'))).toEqual(['c']);
});

test('a fast publisher is slowed, loses nothing, and is not taken for silent meanwhile', async () => {
  const clock = manualClock();
  const gateway = await runGateway('limits: { publishRate: 2 }', { clock });
  const listener = await subscriber(gateway, 't');
  const wire = await device(gateway, { clientId: 'fast', keepalive: 1 });
  wire.send(...numbered(8, 't'));
  for (let count = 2; count <= 8; count++) {
    await wire.next('puback', count);
    await listener.settle();
    expect(listener.texts()).toEqual(counting(count));
    clock.advance(500);
  }
  await wire.settle();
  expect(reached(gateway, 'publishRate')).toMatchObject({ client: 'fast', limit: 2 });
});

test('a publisher that must wait is no longer read from', async () => {
  const gateway = await runGateway('limits: { publishRate: 1 }', { clock: manualClock() });
  const wire = await device(gateway);
  wire.send(...numbered(40, 't', { payload: Buffer.alloc(512 * 1024) }));
  await wire.next('puback', 1);
  const other = await device(gateway);
  for (let turns = 0; turns < 50; turns++) await other.settle();
  expect(wire.socket.writableLength).toBeGreaterThan(0);
});

test('a QoS 0 subscriber that falls behind loses messages, but not its connection', async () => {
  const gateway = await runGateway('limits: { outputBytes: 1MiB }');
  const stalled = await subscriber(gateway, 't', { qos: 0 });
  stalled.socket.pause();
  const publisher = await device(gateway);
  let sent = 0;
  for (; !reached(gateway, 'outputBytes') && sent < 200; sent++) await publisher.publish('t', Buffer.alloc(256 * 1024));
  stalled.socket.resume();
  await expect.poll(() => stalled.messages.length).toBe(sent - 1);
  await stalled.settle();
});

test('a user past the limit of persistent sessions gets no new one, until one ends', async () => {
  const yaml = `limits: { sessions: 2 }
auth:
  anonymous: { role: any }
  users: { ann: { password: ann-secret, role: any } }
  roles: { any: { publish: ["#"] } }`;
  const before = await runGateway(yaml);
  for (const id of ['a', 'b']) await (await device(before, lasting(id))).leave();
  await before.stop();
  const gateway = await runGateway(yaml, { directory: before.directory });
  const answer = async (options) => {
    const { connack } = await device(gateway, options);
    return connack.reasonCode ?? connack.returnCode;
  };
  expect(await answer(lasting('c'))).toBe(0x97);
  expect(await answer({ protocolVersion: 4, clientId: 'c', clean: false })).toBe(3);
  expect(reached(gateway, 'sessions')).toMatchObject({ client: 'c', value: 3, limit: 2 });
  const ann = lasting('d', 60, { username: 'ann', password: 'ann-secret' });
  for (const options of [ann, lasting('a'), lasting('a', 60, { clean: true }), {}, { clientId: 'b' }, lasting('c')])
    expect(await answer(options)).toBe(0);
});

test("one client's filters may together be 1 KiB for each subscription that it is allowed", async () => {
  const wire = await device(await runGateway('limits: { subscriptions: 4 }'));
  const [a, b] = ['a'.repeat(3000), 'b'.repeat(3000)];
  expect(await wire.subscribe([a, b, a, 'c'])).toEqual([1, 0x97, 1, 1]);
  await wire.unsubscribe(a);
  expect(await wire.subscribe(b)).toEqual([1]);
});

test.each([
  ['offlineMessages: 2', 'connected'],
  ['offlineBytes: 2500', 'connected'],
  ['offlineMessages: 2', 'away'],
])('with %s, a shared subscription passes over a full member that is %s', async (limit, state) => {
  const gateway = await runGateway(`limits: { ${limit} }`);
  const publisher = await device(gateway);
  const full = await subscriber(gateway, '$share/g/t', { ...lasting('full'), acks: false });
  for (let n = 0; n < 2; n++) await publisher.publish('t', Buffer.alloc(1000));
  const other = await subscriber(gateway, '$share/g/t', lasting('other'));
  if (state === 'away') await Promise.all([full.leave(), other.leave()]);
  for (let n = 0; n < 2; n++) await publisher.publish('t', Buffer.alloc(1000));
  expect(await queued(gateway, 'causeway.rejected')).toEqual([]);
  const taker = state === 'away' ? await device(gateway, lasting('other')) : other;
  await expect.poll(() => taker.messages.length).toBe(2);
});

/** A device with a will that has sent `packets` faster than its rate of 2 a second, has left, and is connecting again. */
async function returning(packets) {
  const clock = manualClock();
  const gateway = await runGateway('limits: { publishRate: 2 }', { clock });
  const listener = await subscriber(gateway, 't');
  const first = await device(gateway, { clientId: 'fast', will: { topic: 't', payload: 'will' } });
  first.send(...packets, { cmd: 'disconnect' });
  await first.vanish();
  const second = openWire(gateway);
  second.send(connectPacket({ clientId: 'fast' }));
  await device(gateway);
  const pass = async (ms) => {
    await listener.settle();
    clock.advance(ms);
    await listener.settle();
    return listener.texts();
  };
  return { gateway, second, pass };
}

test('a slowed device that leaves and returns loses no QoS 0 publish, has no will sent, and stays slowed', async () => {
  const { second, pass } = await returning(numbered(4, 't', { qos: 0 }));
  expect(await pass(500)).toEqual(counting(3));
  expect(await pass(500)).toEqual(counting(4));
  await second.next('connack');
  await second.publish('t', '4', { qos: 0 });
  expect(await pass(499)).toEqual(counting(4));
  expect(await pass(1)).toEqual(counting(5));
});

test('the wait of a returning device does not count against its time to log in', async () => {
  const { gateway, second, pass } = await returning(numbered(70, 't', { qos: 0 }));
  for (let count = 2; count < 70; count++) await pass(500);
  expect(await second.next('connack')).toMatchObject({ reasonCode: 0 });
  expect(await pass(0)).toEqual(counting(70));
  expect(reached(gateway, 'loginMs')).toBeUndefined();
});

test('of the connections of a returning device, only the newest waits', async () => {
  const { gateway, second, pass } = await returning(numbered(3, 't', { qos: 0 }));
  const third = device(gateway, { clientId: 'fast' });
  await expect.poll(() => second.inbox).toMatchObject([{ cmd: 'connack', reasonCode: 0x88 }]);
  expect(await pass(500)).toEqual(counting(3));
  expect((await third).connack.reasonCode).toBe(0);
});

test.each([
  [2, 0],
  [3, 500],
])('after %i publishes of QoS 0, its return does not wait for those that it has to repeat', async (count, ms) => {
  const { second, pass } = await returning([...numbered(count, 't', { qos: 0 }), ...numbered(9, 't')]);
  await pass(ms);
  await second.next('connack');
  expect(await pass(5000)).toEqual([...counting(count), 'will']);
});

test('a slowed device that sends a long burst and closes loses none of it, and is sent nothing unasked', async () => {
  const clock = manualClock();
  const gateway = await runGateway('limits: { publishRate: 100 }', { clock });
  const listener = await subscriber(gateway, 't', { qos: 0 });
  const wire = await device(gateway, { keepalive: 1, will: { topic: 't', payload: 'will' } });
  wire.send(...numbered(400, 't', { qos: 0, payload: Buffer.alloc(1000) }), { cmd: 'disconnect' });
  wire.socket.end(() => wire.socket.destroy());
  for (let step = 0; step < 40; step++) {
    await listener.settle();
    clock.advance(100);
  }
  await listener.settle();
  expect([listener.messages.length, listener.texts().includes('will'), wire.inbox]).toEqual([400, false, []]);
});

test('a step of the system clock neither stops a slowed device nor cuts a healthy one', async () => {
  const clock = manualClock();
  let stepMs = 0;
  const gateway = await runGateway('limits: { publishRate: 1 }', {
    clock: { ...clock, wall: () => clock.now() + stepMs },
  });
  const wire = await device(gateway, { keepalive: 10 });
  for (stepMs of [0, -3_600_000, 30 * 86_400_000]) {
    clock.advance(1000);
    expect(await wire.publish('t', 'x')).toBe(0x10);
  }
});

test.each([1, 2])('a device past its share of causeway.rejected is held back alone, at QoS %i', async (qos) => {
  const clock = manualClock();
  const yaml = `limits: { rejectedBytes: 100KiB }\nrules: [{ topic: "#", routingKey: "\${payload.key}" }]\n${ALL}`;
  const gateway = await runGateway(yaml, { clock });
  const will = { topic: 'will', payload: '{"key":"will"}' };
  const [broken, healthy] = [await device(gateway, { keepalive: 3, will }), await device(gateway)];
  const acknowledged = () => broken.inbox.filter(({ cmd }) => cmd.match(/puback|pubrec/)).length;
  const pass = async (steps) => {
    for (let step = 0; step < steps; step++) await healthy.settle().then(() => clock.advance(250));
    await healthy.settle();
  };
  broken.send(...numbered(20, 't', { qos, payload: 'x'.repeat(2000) }), { cmd: 'pingreq' });
  await pass(5);
  await broken.next('pingresp');
  const held = acknowledged();
  expect([held > 0 && held < 20, await healthy.publish('t', '{"key":"fine"}')]).toEqual([true, 0]);

  expect(await queued(gateway, 'causeway.rejected')).toHaveLength(held);
  await pass(2);
  await expect.poll(acknowledged).toBeGreaterThan(held);
  broken.socket.destroy();
  await pass(8);
  expect((await queued(gateway, 'all')).map(({ fields }) => fields.routingKey)).toEqual(['fine', 'will']);
});
