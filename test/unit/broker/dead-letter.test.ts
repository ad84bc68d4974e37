import { expect, test } from 'vitest';
import { requeue } from '../../../src/broker/delivery.js';
import { toJson } from '../../../src/message/field-value.js';
import { manualClock } from '../../support/clock.js';
import { message, openCore, takeAll } from '../../support/core.js';

const to = (queue) => ({ 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': queue });
const headersOf = (delivery) => toJson(delivery.message.properties.headers);
const deathsOf = (delivery) => headersOf(delivery)['x-death'].map(({ queue, reason, count }) => [queue, reason, count]);

test('a retry loop counts each death, newest first, and remembers the first', async () => {
  const clock = manualClock();
  const { queue, durable } = await openCore(
    { work: to('wait'), wait: { ...to('work'), 'x-message-ttl': 100 } },
    { clock },
  );
  queue('work').enqueue(message('a'));
  for (let round = 0; round < 3; round++) {
    queue('work').get().reject();
    clock.advance(100);
    await durable();
  }
  const last = queue('work').get();
  expect(deathsOf(last)).toEqual([
    ['wait', 'expired', 3],
    ['work', 'rejected', 3],
  ]);
  expect(headersOf(last)).toMatchObject({ 'x-first-death-reason': 'rejected', 'x-last-death-queue': 'wait' });
});

test('large messages expire no faster than their dead letters are stored', async () => {
  const clock = manualClock();
  const { queue, store, durable } = await openCore({ q: { ...to('dead'), 'x-message-ttl': 100 }, dead: {} }, { clock });
  for (let n = 0; n < 40; n++) queue('q').enqueue(message(Buffer.alloc(1 << 20)));
  await durable();
  const depths = [0];
  store.onCommit = () => depths.push(queue('dead').depth);
  clock.advance(100);
  expect(queue('dead').depth).toBeLessThan(10);
  await expect.poll(() => depths.at(-1), { timeout: 20_000 }).toBe(40);
  expect(Math.max(...depths.slice(1).map((depth, n) => depth - depths[n]))).toBeLessThan(16);
});

test('large messages that come back to a full queue overflow no faster than their dead letters are stored', async () => {
  const { queue, store, durable } = await openCore({ q: { ...to('dead'), 'x-max-length': 2 }, dead: {} });
  const deliveries = Array.from({ length: 40 }, (_, n) => {
    queue('q').enqueue(message(Buffer.alloc(1 << 20, n)));
    return queue('q').get();
  });
  await durable();
  const depths = [0];
  store.onCommit = () => depths.push(queue('dead').depth);
  requeue(deliveries);
  await expect.poll(() => depths.at(-1), { timeout: 20_000 }).toBe(38);
  expect(Math.max(...depths.slice(1).map((depth, n) => depth - depths[n]))).toBeLessThan(24);
  expect([...queue('q').backlog.browse()].map(({ body }) => body[0])).toEqual([38, 39]);
});

test('a large message pushes thousands of dead letters out over several turns, in order', async () => {
  const { queue } = await openCore({ q: { ...to('dead'), 'x-max-length-bytes': 12_000 }, dead: {} });
  const bodies = Array.from({ length: 3000 }, (_, n) => String(1000 + n));
  for (const body of [...bodies, 'x'.repeat(12_000)]) queue('q').enqueue(message(body));
  expect(queue('dead').depth).toBeLessThan(2500);
  await expect.poll(() => queue('q').depth).toBe(1);
  expect([...queue('dead').backlog.browse()].map(({ body }) => body.toString())).toEqual(bodies);
});

test('a cycle with no rejection in it ends, and is counted', async () => {
  const { queue, broker } = await openCore({
    a: { ...to('b'), 'x-max-length': 0 },
    b: { ...to('a'), 'x-max-length': 0 },
  });
  queue('a').enqueue(message('m'));
  expect([queue('a').counts.maxlen, queue('b').counts.maxlen]).toEqual([1, 1]);
  expect([...broker.monitor.drops.values()]).toEqual([1]);
});

test('a long chain of queues passes a message on, and records every death', async () => {
  const chain = Array.from({ length: 200 }, (_, at) => [`q${at}`, { ...to(`q${at + 1}`), 'x-max-length': 0 }]);
  const { queue, durable } = await openCore({ ...Object.fromEntries(chain), q200: {} });
  queue('q0').enqueue(message('m'));
  await durable();
  expect(deathsOf(queue('q200').get())).toHaveLength(200);
});

test('dead letters that multiply among full queues are cut short, and parked', async () => {
  const names = Array.from({ length: 14 }, (_, at) => `q${at}`);
  const full = { 'x-dead-letter-exchange': 'amq.fanout', 'x-max-length': 0 };
  const { broker, queue } = await openCore(Object.fromEntries(names.map((name) => [name, full])));
  for (const destination of names) {
    broker.topology.bind({
      source: 'amq.fanout',
      destinationKind: 'queue',
      destination,
      key: '',
      arguments: new Map(),
    });
  }
  queue('q0').enqueue(message('m'));
  const deaths = names.reduce((sum, name) => sum + queue(name).counts.maxlen, 0);
  expect(queue('causeway.rejected').depth).toBe(deaths - 10_001);
});

test('a dead letter that a client publishes again starts a new history, so it is not taken for a cycle', async () => {
  const passOn = (next) => ({ ...to(next), 'x-max-length': 0 });
  const { queue, durable } = await openCore({ retry: passOn('work'), work: to('dead'), dead: {} });
  const expired = new Map(Object.entries({ queue: 'work', reason: 'expired', count: 1 }));
  queue('retry').enqueue(message('m', { headers: new Map([['x-death', [expired]]]) }));
  await durable();
  expect(deathsOf(queue('work').get())).toEqual([['retry', 'maxlen', 1]]);
});

test('reject-publish-dlx refuses the new message and dead-letters it', async () => {
  const { queue, durable } = await openCore({
    q: { ...to('dead'), 'x-max-length': 1, 'x-overflow': 'reject-publish-dlx' },
    dead: {},
  });
  expect(['a', 'b'].map((body) => queue('q').enqueue(message(body)))).toEqual([true, false]);
  await durable();
  expect([takeAll(queue('q')), takeAll(queue('dead'))]).toEqual([['a'], ['b']]);
});

test('a message that comes back more often than the delivery limit allows is dead-lettered', async () => {
  const { queue, durable } = await openCore({
    q: { ...to('dead'), 'x-queue-type': 'quorum', 'x-delivery-limit': 2 },
    dead: {},
  });
  queue('q').enqueue(message('a'));
  const depths = [1, 2, 3].map(() => requeue([queue('q').get()], 'failed') ?? queue('q').depth);
  expect(depths).toEqual([1, 1, 0]);
  await durable();
  expect(deathsOf(queue('dead').get())).toEqual([['q', 'delivery_limit', 1]]);
});

test('a dead letter is not delivered before its move is stored', async () => {
  const { queue, durable } = await openCore({ q: to('dead'), dead: {} });
  queue('q').enqueue(message('a'));
  queue('q').get().reject();
  expect(takeAll(queue('dead'))).toEqual([]);
  await durable();
  expect(takeAll(queue('dead'))).toEqual(['a']);
});

test('after a crash, a dead letter is in exactly one of its two queues', async () => {
  const { queue, crashImage } = await openCore({ q: to('dead'), dead: {} });
  for (const body of 'abc') queue('q').enqueue(message(body));
  const [first] = [queue('q').get(), queue('q').get()];
  const before = await crashImage();
  first.reject();
  const after = await crashImage();
  const contents = async (directory) => {
    const core = await openCore({}, { directory });
    return ['q', 'dead'].map((name) => takeAll(core.queue(name)).join('').replaceAll('*', ''));
  };
  expect(await contents(before)).toEqual(['abc', '']);
  expect(await contents(after)).toEqual(['bc', 'a']);
});

test('a queue that parks its dead keeps what no dead-letter exchange takes, for good', async () => {
  const clock = manualClock();
  const { broker, queue, durable } = await openCore({ q: to('missing') }, { clock });
  broker.topology.setQueue({ ...queue('q').spec, isDownlink: true }).enqueue(message('a', { expiration: '5' }));
  clock.advance(5);
  clock.advance(1000);
  await durable();
  expect(headersOf(queue('causeway.rejected').get())).toEqual({ 'causeway-queue': 'q', 'causeway-reason': 'expired' });
});
