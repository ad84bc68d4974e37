import { setImmediate as turn } from 'node:timers/promises';
import { generate } from 'mqtt-packet';
import { expect, onTestFinished, test } from 'vitest';
import { manualClock } from '../../support/clock.js';
import { message } from '../../support/core.js';
import { openServer } from '../../support/mqtt-core.js';
import { connectPacket, lasting } from '../../support/mqtt-wire.js';
import { SimulatedDisk } from '../../support/simulated-disk.js';

const bytes = (...packets) => Buffer.concat(packets.map((packet) => generate(packet, { protocolVersion: 5 })));
const publish = (qos, messageId = qos) => ({ cmd: 'publish', topic: 't', payload: 'x', qos, messageId });
const SUBSCRIBE = { cmd: 'subscribe', messageId: 9, subscriptions: [{ topic: 't', qos: 2 }] };

async function turns() {
  for (let count = 0; count < 20; count++) await turn();
}

async function joined({ connect }, options = {}, ...packets) {
  const client = connect();
  client.push(bytes(connectPacket(options), ...packets));
  await expect.poll(() => client.inbox.length).toBe(1 + packets.length);
  client.inbox.length = 0;
  return client;
}

/** Keeps the news of commits back, until the function that it returns gives their outcome. */
function holdCommits(store) {
  const waiting = [];
  store.whenDurable = store.whenSafe = (done) => waiting.push(done);
  onTestFinished(() => delete store.whenDurable && delete store.whenSafe && undefined);
  return async (stored) => {
    for (const done of waiting.splice(0)) done(stored);
    await turns();
  };
}

test('nothing is acknowledged, and no QoS 2 message is delivered, before its commit', async () => {
  const core = await openServer();
  const [client, listener] = [await joined(core, lasting('a')), await joined(core, {}, SUBSCRIBE)];
  const commit = holdCommits(core.store);
  const newcomer = core.connect();
  newcomer.push(bytes(connectPacket(lasting('b'))));
  client.push(bytes(publish(1), publish(2), { cmd: 'pubrel', messageId: 2 }, SUBSCRIBE));
  await turns();
  expect([client.inbox, newcomer.inbox, listener.inbox.map(({ qos }) => qos)]).toEqual([[], [], [1]]);
  await commit(true);
  expect(client.commands()).toEqual(['puback', 'pubrec', 'pubcomp', 'suback']);
  expect([newcomer.commands(), listener.inbox.map(({ qos }) => qos)]).toEqual([['connack'], [1, 2]]);
});

test('a failed commit closes the connections that wait for it, unacknowledged, and nothing else', async () => {
  const core = await openServer();
  const clients = [await joined(core), await joined(core, lasting('a')), core.connect(), await joined(core)];
  const commit = holdCommits(core.store);
  for (const [n, packet] of [publish(1), SUBSCRIBE, connectPacket(lasting('b')), { cmd: 'pingreq' }].entries()) {
    clients[n].push(bytes(packet));
  }
  await turns();
  await commit(false);
  const heard = clients.map(({ inbox }) => inbox.map(({ cmd, reasonCode }) => [cmd, reasonCode]));
  expect(heard).toEqual([
    [['disconnect', 0x89]],
    [['disconnect', 0x89]],
    [['connack', 0x88]],
    [['pingresp', undefined]],
  ]);
});

test('while the store is behind, pings are answered and a waiting publisher is not dropped', async () => {
  const clock = manualClock();
  const core = await openServer({}, { clock });
  const client = await joined(core, { keepalive: 1 });
  core.press('busy');
  client.push(bytes({ cmd: 'pingreq' }, publish(1)));
  await turns();
  clock.advance(60_000);
  await turns();
  expect([client.commands(), core.accepted]).toEqual([['pingresp'], []]);
  core.press('none');
  await expect.poll(client.commands).toEqual(['pingresp', 'puback']);
});

test('a client that sends without ever reading is closed at the output limit', async () => {
  const core = await openServer();
  const { monitor } = core.broker;
  monitor.limits = { ...monitor.limits, outputBytes: 1024 };
  const client = await joined(core);
  // The answers to one chunk cannot be read before it ends.
  client.push(Buffer.alloc(2000, Buffer.of(0xc0, 0)));
  await client.closed;
  expect([client.inbox.at(-1).reasonCode, monitor.limitHits.get('outputBytes')]).toEqual([0x97, 1]);
});

test('with an upstream, a request names the reply queue and its token is the correlation id', async () => {
  const core = await openServer({}, { replyQueue: 'causeway.replies.gateway-1' });
  const client = await joined(core, {}, SUBSCRIBE);
  const correlationData = Buffer.of(0xff, 0);
  client.push(bytes({ ...publish(0), topic: 'ask', properties: { responseTopic: 't', correlationData } }));
  await expect.poll(() => core.accepted[0]?.reply.replyTo).toBe('causeway.replies.gateway-1');
  const { replyTo, correlationId } = core.accepted[0].reply;
  core.broker.enqueue([core.queue('causeway.replies')], message('answer').with({ correlationId }, '', replyTo));
  await expect.poll(() => client.inbox).toMatchObject([{ topic: 't', properties: { correlationData } }]);
});

test('a QoS 2 publish also waits for its commit on the way to a subscriber of a lower QoS', async () => {
  const core = await openServer();
  const at = (qos) => joined(core, {}, { ...SUBSCRIBE, subscriptions: [{ topic: 't', qos }] });
  const [client, ...listeners] = [await joined(core), await at(0), await at(1)];
  const heard = () => listeners.map(({ inbox }) => inbox.map(({ qos }) => qos));
  const commit = holdCommits(core.store);
  client.push(bytes(publish(2)));
  await turns();
  expect(heard()).toEqual([[], []]);
  await commit(true);
  expect(heard()).toEqual([[0], [1]]);
});

test('a connection that is refused for a failed commit leaves no will', async () => {
  const core = await openServer();
  const commit = holdCommits(core.store);
  const client = core.connect();
  client.push(bytes(connectPacket({ will: { topic: 'gone', payload: 'x' } })));
  await turns();
  await commit(false);
  expect([client.inbox[0].reasonCode, core.accepted]).toEqual([0x88, []]);
});

test('while commits fail, a stored session is resumed and may repeat its subscription', async () => {
  const core = await openServer();
  await joined(core, lasting('a'), SUBSCRIBE);
  const commit = holdCommits(core.store);
  const client = core.connect();
  client.push(bytes(connectPacket(lasting('a')), SUBSCRIBE));
  for (let count = 0; count < 2; count++) await turns().then(() => commit(false));
  expect(client.inbox).toMatchObject([{ sessionPresent: true, reasonCode: 0 }, { granted: [2] }]);
});

test('on a disk that another program has filled, a returning subscriber drains its session and makes room', async () => {
  const disk = new SimulatedDisk();
  const core = await openServer({}, { disk });
  const away = await joined(core, lasting('a'), SUBSCRIBE);
  away.push(bytes({ cmd: 'disconnect' }));
  await away.closed;
  await joined(core, {}, ...[1, 2, 3].map((id) => ({ ...publish(1, id), payload: Buffer.alloc(200_000) })));
  const usedBytes = () => disk.records.reduce((sum, [, value]) => sum + value.length, 0);
  await expect.poll(usedBytes, { timeout: 4000 }).toBeGreaterThan(600_000);
  disk.fill();
  const client = core.connect();
  client.push(bytes(connectPacket(lasting('a'))));
  await expect.poll(client.commands).toEqual(['connack', 'publish', 'publish', 'publish']);
  client.push(bytes(...client.inbox.slice(1).map(({ messageId }) => ({ cmd: 'puback', messageId }))));
  await expect.poll(usedBytes, { timeout: 4000 }).toBeLessThan(100_000);
});
