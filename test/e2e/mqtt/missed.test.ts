import { expect, test } from 'vitest';
import { api } from '../../support/admin.js';
import { amqpChannel, bodies } from '../../support/clients.js';
import { manualClock } from '../../support/clock.js';
import { runGateway } from '../../support/gateway.js';
import { ALL, counting, device, lasting, numbered, queued, subscriber } from '../../support/mqtt-wire.js';

const COMMANDS = `
queues: { out: { bindings: [{ exchange: amq.fanout }] } }
downlink: [{ queue: out }]
`;

const replay = (gateway, options = {}) => api(gateway, 'replay', { queue: 'rejected', ...options });

async function backend(gateway) {
  const channel = await amqpChannel(gateway.url('amqp'));
  return {
    send(key, text, options = {}) {
      channel.publish('amq.fanout', key, Buffer.from(text), options);
      return channel.waitForConfirms();
    },
    rejected: async () => (await channel.checkQueue('causeway.rejected')).messageCount,
  };
}

async function burst(gateway, count, topic = 't') {
  const sender = await device(gateway);
  sender.send(...numbered(count, topic));
  await sender.next('puback', count);
}

test('a full session costs no second copy of what a queue took, and its client is told once', async () => {
  const first = await runGateway(`${ALL}limits: { offlineMessages: 2 }`);
  await (await subscriber(first, '#', lasting('laptop'))).leave();
  await burst(first, 5);
  expect(await queued(first, 'causeway.rejected')).toEqual([]);
  await first.stop();

  const gateway = await runGateway(ALL, { directory: first.directory });
  const laptop = await device(gateway, lasting('laptop'));
  expect(laptop.connack.properties.userProperties).toEqual({ 'causeway-missed': '3' });
  await laptop.received('0', '1');
  await laptop.leave();
  expect((await device(gateway, lasting('laptop'))).connack.properties.userProperties).toBeUndefined();
});

test('an MQTT 3.1.1 client can subscribe to the count of what it missed', async () => {
  const gateway = await runGateway(`${ALL}limits: { offlineMessages: 1 }`);
  const old = { clientId: 'laptop', clean: false, protocolVersion: 4 };
  await (await subscriber(gateway, 't', old)).leave();
  await burst(gateway, 3);
  await (await subscriber(gateway, '$SYS/causeway/missed', old)).received('0', '{"missed":2}');
});

test('what only a full session wanted is set aside, and replayed to that session alone', async () => {
  const gateway = await runGateway('limits: { offlineMessages: 1 }');
  await (await subscriber(gateway, 't', lasting('laptop'))).leave();
  await burst(gateway, 2);
  const other = await subscriber(gateway, 't');
  expect(await replay(gateway)).toMatchObject({ replayed: 0, failed: 1 });
  const laptop = await device(gateway, lasting('laptop'));
  await laptop.received('0');
  await laptop.settle();
  expect(await replay(gateway)).toMatchObject({ replayed: 1, failed: 0 });
  await laptop.received('0', '1');
  await other.settle();
  expect(other.texts()).toEqual([]);
});

test("a session's bound counts properties", async () => {
  const gateway = await runGateway(`${ALL}limits: { offlineBytes: 10KiB }`);
  await (await subscriber(gateway, 't', lasting('laptop'))).leave();
  const sender = await device(gateway);
  await sender.publish('t', 'large', { properties: { userProperties: { padding: 'x'.repeat(50_000) } } });
  await sender.publish('t', 'small');
  await (await device(gateway, lasting('laptop'))).received('small');
});

test('a command that expired in the sessions of some devices is replayed to those alone', async () => {
  const clock = manualClock();
  const gateway = await runGateway(COMMANDS, { clock });
  const { send, rejected } = await backend(gateway);
  const online = await subscriber(gateway, 'cmd');
  for (const id of ['a', 'b', 'c']) await (await subscriber(gateway, 'cmd', lasting(id))).leave();
  await send('cmd', 'unlock', { expiration: 1000 });
  await online.received('unlock');
  clock.advance(2000);
  await expect.poll(rejected).toBe(3);
  expect(await replay(gateway)).toMatchObject({ replayed: 0, expired: 3 });
  expect(await replay(gateway, { includeExpired: true })).toMatchObject({ replayed: 3, failed: 0 });
  for (const id of ['a', 'b', 'c']) await (await device(gateway, lasting(id))).received('unlock');
  await online.settle();
  expect(online.texts()).toEqual(['unlock']);
});

test('a retained publish that had no room is replayed into its slot, unless a newer one is there', async () => {
  const gateway = await runGateway('limits: { retained: 1 }');
  const sender = await device(gateway);
  for (const topic of ['a', 'b', 'c']) await sender.publish(topic, `old ${topic}`, { retain: true });
  gateway.reload('');
  await sender.publish('c', 'new c', { retain: true });
  expect(await replay(gateway)).toMatchObject({ replayed: 1, failed: 1 });
  await (await subscriber(gateway, '+')).received('old a', 'old b', 'new c');
});

test.each([
  ['clean', {}],
  ['persistent', lasting('stuck')],
])('what a %s member of a group leaves unacknowledged at its end goes to another', async (_, options) => {
  const gateway = await runGateway();
  const healthy = await subscriber(gateway, '$share/g/t');
  const stuck = await subscriber(gateway, '$share/g/t', { acks: false, ...options });
  await burst(gateway, 3000);
  await expect.poll(() => stuck.messages.length).toBeGreaterThan(1000);
  await stuck.leave({ properties: { sessionExpiryInterval: 0 } });
  await expect.poll(() => healthy.texts().toSorted(), { timeout: 5000 }).toEqual(counting(3000).toSorted());
});

test("what a group's last member leaves is set aside for the group", async () => {
  const gateway = await runGateway();
  const stuck = await subscriber(gateway, '$share/g/t', { acks: false });
  await burst(gateway, 2);
  await stuck.vanish();
  const [next, other] = [await subscriber(gateway, '$share/g/t'), await subscriber(gateway, 't')];
  expect(await replay(gateway)).toMatchObject({ replayed: 2 });
  await next.received('0', '1');
  await other.settle();
  expect(other.texts()).toEqual([]);
});

test('a QoS 2 message that a member may have taken is set aside, and goes to no other', async () => {
  const gateway = await runGateway();
  const stuck = await subscriber(gateway, '$share/g/t', { acks: false, qos: 2 });
  await (await device(gateway)).publish('t', 'once', { qos: 2 });
  await stuck.received('once');
  const healthy = await subscriber(gateway, '$share/g/t', { qos: 2 });
  await stuck.vanish();
  await healthy.settle();
  expect([healthy.texts(), bodies(await queued(gateway, 'causeway.rejected'))]).toEqual([[], ['once']]);
});

test('sessionExpiry ends the sessions that name no end of their own, from the reload that sets it', async () => {
  const clock = manualClock();
  const gateway = await runGateway('', { clock });
  const old = { clientId: 'old', clean: false, protocolVersion: 4 };
  for (const options of [old, lasting('week', 7 * 86_400)]) await (await device(gateway, options)).leave();
  gateway.reload('limits: { sessionExpiry: 1d }');
  const ids = async () => (await api(gateway, 'devices')).items.map(({ clientId }) => clientId);
  clock.advance(86_399_000);
  expect(await ids()).toEqual(['old', 'week']);
  clock.advance(1000);
  await expect.poll(ids).toEqual(['week']);
  clock.advance(6 * 86_400_000);
  await expect.poll(ids).toEqual([]);
});

test('commands for no one are refused once their share of causeway.rejected is full, and others flow', async () => {
  const gateway = await runGateway(`${COMMANDS}limits: { rejectedBytes: 100KB }`);
  const { send, rejected } = await backend(gateway);
  const wire = await subscriber(gateway, 'someone');
  await send('nobody', 'x'.repeat(20_000));
  await expect.poll(rejected).toBe(1);
  await expect(send('nobody', 'more')).rejects.toThrow('nacked');
  await send('someone', 'go');
  await wire.received('go');
  expect(await rejected()).toBe(1);
});
