import { describe, expect, test, vi } from 'vitest';
import { requeue } from '../../../src/broker/delivery.js';
import { queueOptions } from '../../../src/broker/queue-options.js';
import { UnreadableError } from '../../../src/broker/storage.js';
import { manualClock } from '../../support/clock.js';
import { message, openCore, takeAll } from '../../support/core.js';

async function queueWith(given = {}) {
  const clock = manualClock();
  const core = await openCore({ q: given }, { clock });
  const queue = core.queue('q');
  const put = (letters, properties = {}) => [...letters].map((letter) => queue.enqueue(message(letter, properties)));
  return { ...core, clock, queue, put };
}

function consumerOf(queue, { credit = Infinity, ...options } = {}) {
  const consumer = {
    ...options,
    credit,
    got: '',
    deliveries: [],
    isCancelled: false,
    ready: () => consumer.credit > 0,
    deliver(delivery) {
      consumer.credit--;
      consumer.got += delivery.message.body;
      consumer.deliveries.push(delivery);
    },
    cancelled() {
      consumer.isCancelled = true;
    },
  };
  queue.subscribe(consumer);
  queue.resume(consumer);
  return consumer;
}

describe('priorities', () => {
  test('the most urgent goes first, in order of arrival, and the maximum caps a priority', async () => {
    const { queue, put, durable } = await queueWith({ 'x-max-priority': 5 });
    put('a');
    put('bc', { priority: 5 });
    await durable();
    put('d', { priority: 2 });
    put('e', { priority: 200 });
    expect(takeAll(queue).join('')).toBe('bceda');
  });

  test('a requeued message goes behind a more urgent one', async () => {
    const { queue, put } = await queueWith({ 'x-max-priority': 5 });
    put('ab');
    const first = queue.get();
    put('U', { priority: 1 });
    requeue([first]);
    expect(takeAll(queue)).toEqual(['U', 'a*', 'b']);
  });

  test('a full queue drops the oldest of its least urgent messages, even the new one', async () => {
    const { queue, put } = await queueWith({ 'x-max-priority': 5, 'x-max-length': 3 });
    put('U', { priority: 5 });
    put('abc', { priority: 1 });
    put('z');
    expect(takeAll(queue).join('')).toBe('Ubc');
    expect(queue.counts.maxlen).toBe(2);
  });
});

describe('limits', () => {
  test('unacknowledged messages do not count, until they come back', async () => {
    const { queue, put } = await queueWith({ 'x-max-length': 2 });
    put('a');
    const taken = queue.get();
    put('bc');
    expect(queue.depth).toBe(2);
    requeue([taken]);
    expect(takeAll(queue).join('')).toBe('bc');
  });

  test('reject-publish refuses what would pass either limit', async () => {
    const { queue, put } = await queueWith({
      'x-max-length': 3,
      'x-max-length-bytes': 4,
      'x-overflow': 'reject-publish',
    });
    expect(put(['aa', 'bbb', 'c', '', ''])).toEqual([true, false, true, true, false]);
    expect(takeAll(queue)).toEqual(['aa', 'c', '']);
  });

  test('lowering a limit discards nothing, and the queue stops growing', async () => {
    const { broker, queue, put } = await queueWith();
    put('abcd');
    broker.topology.setQueue({ ...queue.spec, arguments: new Map([['x-max-length', 1]]) });
    expect(queue.depth).toBe(4);
    put('e');
    expect(takeAll(queue).join('')).toBe('bcde');
  });

  test.each([{ 'x-max-length': -1 }, { 'x-overflow': 'spill' }, { 'x-queue-type': 'stream' }, { 'x-expires': 0 }])(
    'the argument %j is refused by name',
    (given) => {
      expect(() => queueOptions({ name: 'q', arguments: new Map(Object.entries(given)) })).toThrow(
        `invalid arg '${Object.keys(given)[0]}'`,
      );
    },
  );
});

describe('expiry', () => {
  test('the shorter of the two times to live counts, to the millisecond', async () => {
    const { queue, put, clock } = await queueWith({ 'x-message-ttl': 1000 });
    put('a', { expiration: '100' });
    put('b', { expiration: '5000' });
    const depths = [99, 1, 899, 1].map((step) => clock.advance(step) ?? queue.depth);
    expect(depths).toEqual([2, 1, 1, 0]);
  });

  test('a message that expired behind another is never delivered', async () => {
    const { queue, put, clock } = await queueWith();
    put('a');
    put('b', { expiration: '10' });
    put('c');
    clock.advance(10);
    expect(consumerOf(queue).got).toBe('ac');
  });

  test('a message keeps its deadline while it is out with a consumer', async () => {
    const { queue, put, clock } = await queueWith({ 'x-message-ttl': 100 });
    put('a');
    const taken = queue.get();
    clock.advance(100);
    requeue([taken]);
    expect([queue.depth, queue.counts.expired]).toEqual([0, 1]);
  });

  test('with a time to live of 0, only a waiting consumer gets the message', async () => {
    const { queue, put } = await queueWith({ 'x-message-ttl': 0 });
    const consumer = consumerOf(queue, { credit: 1 });
    put('ab');
    expect(consumer.got).toBe('a');
    expect(takeAll(queue)).toEqual([]);
  });

  test('a large backlog expires in slices', async () => {
    const { queue, put, clock } = await queueWith({ 'x-message-ttl': 100 });
    put('m'.repeat(2500));
    clock.advance(100);
    expect(queue.depth).toBeGreaterThan(0);
    await expect.poll(() => queue.depth).toBe(0);
  });

  test('many queues share the slices, and publishing to them does not speed expiry into a stall', async () => {
    const clock = manualClock();
    const names = Array.from({ length: 20 }, (_, n) => `q${n}`);
    const core = await openCore(Object.fromEntries(names.map((name) => [name, { 'x-message-ttl': 100 }])), { clock });
    const queues = names.map(core.queue);
    const expired = () => queues.reduce((sum, { counts }) => sum + counts.expired, 0);
    for (let n = 0; n < 1000; n++) core.broker.enqueue(queues, message('old'));
    clock.advance(100);
    expect(expired()).toBeLessThan(2000);
    const before = expired();
    core.broker.enqueue(queues.slice(10), message('new'));
    expect(expired()).toBe(before + 10);
    await expect.poll(expired).toBe(20_000);
    expect(queues.flatMap(takeAll)).toEqual(Array(10).fill('new'));
  });

  test('deadlines keep counting across a restart', async () => {
    const { put, clock, close, directory } = await queueWith();
    put('a', { expiration: '100' });
    put('b', { expiration: '300' });
    await close();
    clock.advance(200);
    const queue = (await openCore({}, { clock, directory })).queue('q');
    await expect.poll(() => queue.depth).toBe(1);
    clock.advance(100);
    expect(queue.depth).toBe(0);
  });

  test('x-expires counts from the last use, and not while there is a consumer', async () => {
    const { queue, put, clock } = await queueWith({ 'x-expires': 100 });
    const consumer = consumerOf(queue);
    clock.advance(500);
    queue.unsubscribe(consumer);
    clock.advance(99);
    queue.get();
    clock.advance(99);
    put('a');
    expect(queue.isDeleted).toBe(false);
    clock.advance(1);
    expect(queue.isDeleted).toBe(true);
  });
});

describe('consumers', () => {
  test('they take turns, and one that is not ready is passed over until it resumes', async () => {
    const { queue, put } = await queueWith();
    const [first, second] = [consumerOf(queue, { credit: 2 }), consumerOf(queue)];
    put('abcdef');
    first.credit = Infinity;
    queue.resume(first);
    put('gh');
    expect([first.got, second.got]).toEqual(['ach', 'bdefg']);
  });

  test('a lower priority gets only what the higher cannot take', async () => {
    const { queue, put } = await queueWith();
    const [low, high] = [consumerOf(queue), consumerOf(queue, { priority: 1, credit: 2 })];
    put('abc');
    expect([high.got, low.got]).toEqual(['ab', 'c']);
  });

  test('a single active consumer is followed by the next in order of arrival', async () => {
    const { queue, put } = await queueWith({ 'x-single-active-consumer': true });
    const all = [consumerOf(queue, { credit: 1 }), consumerOf(queue), consumerOf(queue)];
    put('abc');
    queue.unsubscribe(all[0]);
    expect(all.map(({ got }) => got)).toEqual(['a', 'bc', '']);
  });

  test('deleting the queue cancels them, and what they settle later is ignored', async () => {
    const { broker, queue, put } = await queueWith();
    const consumer = consumerOf(queue);
    put('ab');
    broker.topology.deleteQueue(queue);
    consumer.deliveries[0].reject();
    requeue(consumer.deliveries.slice(1));
    expect([consumer.isCancelled, consumer.got, queue.depth]).toEqual([true, 'ab', 0]);
  });

  test('a held message waits for its commit', async () => {
    const { broker, queue, durable } = await queueWith();
    const consumer = consumerOf(queue);
    broker.enqueue([queue], message('a'), true);
    expect(consumer.got).toBe('');
    await durable();
    expect(consumer.got).toBe('a');
  });

  test('a requeued message that can no longer be read stops the queue, and no consumer sees the error', async () => {
    const { queue, put, durable } = await queueWith();
    put('a');
    await durable();
    const taken = queue.get();
    vi.spyOn(taken.lane, 'message').mockImplementation(() => {
      throw new UnreadableError('index');
    });
    requeue([taken]);
    expect(consumerOf(queue).got).toBe('');
    expect([queue.isDamaged, queue.depth]).toEqual([true, 1]);
  });
});

describe.each([{ 'x-message-ttl': 0 }, { 'x-max-length': 0 }, { 'x-max-length-bytes': 0 }])(
  'held, with %o',
  (given) => {
    test.each([
      [Infinity, 'abcd'],
      [1, 'a'],
      [0, ''],
    ])('a consumer with a credit of %d gets "%s" once it is stored, and the rest goes', async (credit, expected) => {
      const { queue, clock, durable } = await queueWith(given);
      const consumer = consumerOf(queue, { credit });
      const hold = (letter) => queue.enqueue(message(letter), 1, true) && clock.advance(5);
      hold('a');
      hold('b');
      const firstCommit = durable();
      expect(consumer.got).toBe('');
      await new Promise(setImmediate);
      hold('c');
      queue.enqueue(message('d'));
      await firstCommit;
      clock.advance(5);
      await durable();
      expect([consumer.got, queue.depth]).toEqual([expected, 0]);
    });
  },
);

test('a held message with no time to live is delivered though the clock ticks while it is queued', async () => {
  const { queue, clock, durable } = await queueWith({ 'x-message-ttl': 0 });
  const consumer = consumerOf(queue);
  let now = clock.now();
  clock.now = () => now++;
  queue.enqueue(message('a'), 1, true);
  await durable();
  expect([consumer.got, queue.counts.expired]).toEqual(['a', 0]);
});

test('many consumers leave at once, and those that stay or come back take one turn each', async () => {
  const { queue, put } = await queueWith();
  const all = Array.from({ length: 60_000 }, () => consumerOf(queue));
  const startedAt = performance.now();
  for (const consumer of all.slice(0, -4)) queue.unsubscribe(consumer);
  expect(performance.now() - startedAt).toBeLessThan(2000);
  const few = all.slice(-4);
  queue.unsubscribe(few[0]);
  queue.subscribe(few[0]);
  queue.unsubscribe(few[1]);
  put('abcdef');
  expect(few.map(({ got }) => got)).toEqual(['cf', '', 'ad', 'be']);
});
