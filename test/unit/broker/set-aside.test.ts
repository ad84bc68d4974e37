import { expect, test } from 'vitest';
import { replay } from '../../../src/gateway/replay.js';
import { devicePublish, openUplink } from '../../support/uplink.js';

const REJECTED = 'causeway.rejected';
const UNROUTED = 'causeway.unrouted';
const FILE = `queues:
  all: { bindings: [{ exchange: amq.topic, key: good }] }
  small: { maxLength: 1, overflow: reject, bindings: [{ exchange: amq.topic, key: small }] }
rules: [{ topic: bad, when: payload.x }, { topic: "#" }]`;
const BODY = 'x'.repeat(1000);
const OTHER = { client: { id: 'other' } };

async function open(options) {
  const parts = await openUplink(FILE, options);
  const { monitor } = parts.broker;
  monitor.limits = { ...monitor.limits, rejectedBytes: 100_000 };
  return parts;
}

/** How many publishes are taken before one is held back. */
function fill(parts, topic, others) {
  let taken = 0;
  while (taken < 1000 && parts.publish(topic, BODY, others) !== 'held back') taken++;
  return taken;
}

test('a client is held back at its share, and only for what would be set aside', async () => {
  const parts = await open();
  const taken = fill(parts, 'bad');
  expect(taken).toBeGreaterThan(5);
  expect(taken).toBeLessThanOrEqual(10);
  expect(parts.peek(REJECTED)).toHaveLength(taken);
  expect([parts.publish('good', BODY), parts.publish('bad', BODY, OTHER)]).toEqual(['routed', 'rejected']);
  expect(parts.broker.setAside.fullShares).toEqual(['client fridge-1']);
  expect(parts.broker.monitor.limitHits.get('rejectedBytes')).toBe(1);
});

test('a full queue holds back the publishes that are bound for it, whoever sends them', async () => {
  const parts = await open();
  expect(fill(parts, 'small')).toBeLessThanOrEqual(11);
  expect(parts.publish('small', BODY, OTHER)).toBe('held back');
  expect([parts.publish('good', BODY), parts.publish('bad', BODY)]).toEqual(['routed', 'rejected']);
  parts.queue('small').purge();
  expect(parts.publish('small', BODY)).toBe('routed');
});

test('many clients together stop at the bound', async () => {
  const parts = await open();
  for (let n = 0; n < 30; n++) fill(parts, 'bad', { client: { id: `broken-${n}` } });
  expect(parts.broker.setAside.bytes).toBeGreaterThanOrEqual(100_000);
  expect(parts.broker.setAside.bytes).toBeLessThan(102_000);
  expect(parts.publish('good', BODY)).toBe('routed');
});

test.each([
  ['a consumer', (parts) => parts.queue(REJECTED).get().ack()],
  ['a purge', (parts) => parts.queue(REJECTED).purge()],
  ['a discard', (parts) => replay(parts, { queue: 'rejected', discard: true, limit: 1 })],
])('a share outlasts a restart and a replay that fails, and %s frees it', async (_, free) => {
  const first = await open();
  fill(first, 'bad');
  await first.durable();
  const parts = await open({ directory: await first.crashImage() });
  await replay(parts, { queue: 'rejected' });
  expect(parts.broker.setAside.bytes).toBe(first.broker.setAside.bytes);
  expect(parts.publish('bad', BODY)).toBe('held back');
  await free(parts);
  expect(parts.publish('bad', BODY)).toBe('rejected');
});

test('past its share, a publish that cannot wait counts as unrouted', async () => {
  const parts = await open();
  const taken = fill(parts, 'bad');
  parts.uplink.accept(devicePublish('bad', BODY, { qos: 0 }), false);
  expect([parts.peek(REJECTED).length, parts.peek(UNROUTED).length]).toEqual([taken, 1]);
});

test('the bound of causeway.unrouted counts properties', async () => {
  const parts = await open();
  const properties = { userProperties: { note: 'x'.repeat(50_000) } };
  for (let n = 0; n < 1500; n++) parts.publish('nowhere', String(n % 10), { properties });
  const sizes = [...parts.queue(UNROUTED).backlog.places()].map((place) => place.read().size);
  const total = sizes.reduce((sum, size) => sum + size);
  expect(total).toBeLessThanOrEqual(64 * 1024 * 1024);
  expect(total).toBeGreaterThan(63 * 1024 * 1024);
  expect(parts.queue(UNROUTED).counts.maxlen).toBe(1500 - sizes.length);
});
