import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { DamagedError } from '../../../src/broker/storage.js';
import { Tagged } from '../../../src/message/field-value.js';
import { Message } from '../../../src/message/message.js';
import { Backoff } from '../../../src/monitor/backoff.js';
import { ConfirmWindow, WINDOW_MESSAGES } from '../../../src/upstream/confirm-window.js';
import { PREFETCH } from '../../../src/upstream/fetcher.js';
import { planFor } from '../../../src/upstream/plan.js';
import { Upstream } from '../../../src/upstream/upstream.js';
import { amqpConnection } from '../../support/clients.js';
import { manualClock } from '../../support/clock.js';
import { openCore, takeAll } from '../../support/core.js';
import { runGateway } from '../../support/gateway.js';
import { expectDepth, publishAll } from '../../support/upstream.js';

/** A broker with no listeners, whose downlink queue `inbox` takes all of the upstream's `amq.fanout`. */
async function linked({ table = {}, clock = undefined } = {}) {
  const far = await runGateway();
  const core = await openCore({ 'causeway.replies': {} }, { clock });
  const queues = [{ name: 'inbox', durable: true, autoDelete: false, arguments: new Map(Object.entries(table)) }];
  const bindings = [
    { source: 'amq.fanout', destinationKind: 'queue', destination: 'inbox', key: '', arguments: new Map() },
  ];
  const plan = planFor(
    { exchanges: [], queues, bindings },
    ['inbox'],
    { urls: [far.url('amqp')], heartbeatMs: 9000 },
    's',
  );
  core.broker.topology.apply(plan.local);
  const upstream = new Upstream(core.broker);
  upstream.configure(plan);
  onTestFinished(() => upstream.close());
  const remote = await amqpConnection(far.url('amqp'));
  await expectDepth(remote, 'inbox', 0);
  const publish = (properties) =>
    core.broker.publish(
      core.broker.router.exchange('amq.fanout'),
      Message.of('amq.fanout', '', properties, Buffer.of()),
    );
  return { far, remote, upstream, plan, publish, inbox: core.queue('inbox'), core };
}

test('timestamps, decimals and awkward names survive the way up and down, and binary ids as base64', async () => {
  const { publish, inbox } = await linked();
  const headers = new Map([
    ['__proto__', 'kept'],
    ['at', Tagged.timestamp(1_700_000_000)],
    ['price', new Tagged('D', Buffer.of(2, 0xff, 0xff, 0xff, 0xfe))],
    ['nested', new Map([['!', ['a', 1.5, null, true, Buffer.of(0xff), 2 ** 40]]])],
  ]);
  const properties = { headers, correlationId: Buffer.of(0xff, 1), messageId: Buffer.of(0xfe), type: 't', appId: 'a' };
  publish(properties);
  await expect.poll(() => inbox.depth).toBe(1);
  expect(inbox.get().message.properties).toMatchObject({
    ...properties,
    correlationId: 'causeway-base64:/wE=',
    messageId: 'causeway-base64:/g==',
  });
});

test('only a window of a downlink queue comes down, and the rest follows in order', async () => {
  const { far, remote, inbox, upstream } = await linked();
  const sent = Array.from({ length: 4 * PREFETCH }, (_, index) => String(index));
  await publishAll(
    far.url('amqp'),
    sent.map((body) => ['', 'inbox', body]),
  );
  await expectDepth(remote, 'inbox', 2 * PREFETCH);
  expect(inbox.depth).toBe(PREFETCH);
  const taken = [];
  await expect.poll(() => taken.push(...takeAll(inbox))).toBe(sent.length);
  expect(taken).toEqual(sent);
  expect(upstream.status()).toMatchObject({ state: 'connected', problems: [], counts: { fetched: sent.length } });
});

test("the time that a command waited upstream counts against its queue's time to live", async () => {
  const clock = manualClock();
  const { far, inbox } = await linked({ table: { 'x-message-ttl': 60_000 }, clock });
  await publishAll(far.url('amqp'), [['', 'inbox', '', { headers: { timestamp_in_ms: clock.now() - 45_000 } }]]);
  await expect.poll(() => inbox.depth).toBe(1);
  expect(inbox.get().expiresAt).toBe(clock.now() + 15_000);
});

test('a command that went stale on the way is not given to a consumer that is waiting', async () => {
  const clock = manualClock();
  const { far, inbox } = await linked({ clock });
  const delivered = [];
  const consumer = { ready: () => true, deliver: ({ message }) => delivered.push(`${message.body}`), cancelled() {} };
  inbox.subscribe(consumer);
  inbox.resume(consumer);
  await publishAll(far.url('amqp'), [
    ['', 'inbox', 'stale', { expiration: 60_000, headers: { timestamp_in_ms: clock.now() - 61_000 } }],
    ['', 'inbox', 'fresh', { expiration: 60_000 }],
  ]);
  await expect.poll(() => delivered).toContain('fresh');
  expect([delivered, inbox.counts.expired]).toEqual([['fresh'], 1]);
});

test.each([
  ['counts from the end of its second', 45, 16_000],
  ['is ignored where the upstream would have expired it', 3600, 60_000],
  ['is ignored where it lies ahead', -3600, 60_000],
])("a command's timestamp %s", async (_, ageSeconds, leftMs) => {
  const clock = manualClock();
  clock.advance(1000 - (clock.now() % 1000));
  const { far, inbox } = await linked({ clock });
  const timestamp = clock.now() / 1000 - ageSeconds;
  await publishAll(far.url('amqp'), [['', 'inbox', '', { expiration: 60_000, timestamp }]]);
  await expect.poll(() => inbox.depth).toBe(1);
  expect(inbox.get().expiresAt).toBe(clock.now() + leftMs);
});

test('a command whose headers are nested too deeply is parked, and the next one comes down', async () => {
  const { far, inbox, core } = await linked();
  core.broker.monitor.limits = { ...core.broker.monitor.limits, nesting: 2 };
  await publishAll(far.url('amqp'), [
    ['', 'inbox', 'deep', { headers: { a: [[[]]] } }],
    ['', 'inbox', 'flat'],
  ]);
  await expect.poll(() => takeAll(inbox)).toEqual(['flat']);
  expect(takeAll(core.queue('causeway.rejected'))).toEqual(['deep']);
});

test("damage to the link's own records holds up no message", async () => {
  const { upstream, plan, publish, inbox, core } = await linked();
  publish({});
  await expect.poll(() => inbox.depth).toBe(1);
  await core.durable();
  const get = core.store.get.bind(core.store);
  const damaged = new Set();
  core.store.get = (key) => {
    const [table] = /upstream-routes|upstream-bindings/.exec(key) ?? [];
    if (!table) return get(key);
    damaged.add(table);
    throw new DamagedError('checksum');
  };
  upstream.configure(plan);
  publish({});
  await expect.poll(() => inbox.depth).toBe(2);
  expect([damaged.size, upstream.status().counts.reconnects]).toEqual([2, 0]);
});

test('a place in the confirm window is free only once the store has committed', async () => {
  const { store, durable } = await openCore();
  const onRoom = vi.fn();
  const window = new ConfirmWindow(store, onRoom);
  for (let count = 0; count < WINDOW_MESSAGES; count++) window.enter(1);
  await nextTurn();
  onRoom.mockClear();
  window.leave(1);
  await Promise.resolve();
  expect([window.hasRoom, onRoom.mock.calls.length]).toEqual([false, 0]);
  await durable();
  expect([window.hasRoom, onRoom.mock.calls.length]).toEqual([true, 1]);
});

test('the back-off grows, and never passes five seconds', () => {
  const delays = [];
  const backoff = new Backoff({ after: (delayMs) => void delays.push(delayMs) });
  for (let count = 0; count < 30; count++) backoff.retry(() => {});
  expect(delays[0]).toBeLessThanOrEqual(100);
  expect(delays.at(-1)).toBeGreaterThanOrEqual(2500);
  expect(Math.max(...delays)).toBeLessThanOrEqual(5000);
});
