import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { requeue } from '../../../../src/broker/delivery.js';
import { manualClock } from '../../../support/clock.js';
import { message, openCore, takeAll } from '../../../support/core.js';

const RUNS = Number(process.env.FUZZ_RUNS ?? 2);

const operation = fc.oneof(
  {
    weight: 6,
    arbitrary: fc.record({
      kind: fc.constant('publish'),
      priority: fc.nat(2),
      count: fc.constantFrom(1, 1, 3, 700),
      size: fc.constantFrom(0, 100, 100, 9000, 70_000),
    }),
  },
  { weight: 6, arbitrary: fc.record({ kind: fc.constant('get'), count: fc.constantFrom(1, 2, 5, 600) }) },
  {
    weight: 6,
    arbitrary: fc.record({ kind: fc.constantFrom('ack', 'ack', 'requeue'), every: fc.integer({ min: 1, max: 3 }) }),
  },
  { weight: 6, arbitrary: fc.record({ kind: fc.constantFrom('commit', 'turn') }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('purge') }) },
);

describe('a backlog', () => {
  it(
    'agrees with a list through publishes, acks, requeues, purges, restarts and crashes',
    async () => {
      const queues = { q: { 'x-max-priority': 2 } };
      const life = fc.record({
        operations: fc.array(operation, { minLength: 150, maxLength: 200 }),
        crashes: fc.boolean(),
      });
      const byTurn = (a, b) => b.priority - a.priority || a.id - b.id;
      const property = fc.asyncProperty(fc.array(life, { minLength: 3, maxLength: 3 }), async (lives) => {
        let core = await openCore(queues);
        const emptyKeys = await core.durable().then(() => core.keys().length);
        let ready = [];
        let out = [];
        let lastId = 0;
        const get = (queue) => {
          const expected = ready.shift();
          const delivery = queue.get();
          const body = delivery.message.body.toString();
          if (body !== expected.body || delivery.redelivered !== expected.redelivered) {
            expect([body.trim(), delivery.redelivered]).toEqual([expected.body.trim(), expected.redelivered]);
            expect(body).toBe(expected.body);
          }
          out.push({ ...expected, redelivered: true, delivery });
        };

        for (const { operations, crashes } of lives) {
          const queue = core.queue('q');
          for (const step of operations) {
            const chosen = out.filter((_, index) => index % step.every === 0);
            if (step.kind === 'publish') {
              for (let n = step.size > 100 ? Math.min(step.count, 9) : step.count; n > 0; n--) {
                const entry = {
                  id: ++lastId,
                  priority: step.priority,
                  body: `${lastId}`.padEnd(step.size),
                  redelivered: false,
                };
                queue.enqueue(message(entry.body, { priority: step.priority }));
                ready.push(entry);
              }
            }
            if (step.kind === 'get') for (let n = Math.min(step.count, ready.length); n > 0; n--) get(queue);
            if (step.kind === 'ack') for (const { delivery } of chosen) delivery.ack();
            if (step.kind === 'requeue') {
              requeue(chosen.map(({ delivery }) => delivery));
              ready.push(...chosen);
            }
            if (step.kind === 'purge') expect(queue.purge()).toBe(ready.splice(0).length);
            if (step.kind === 'commit') await core.durable();
            if (step.kind === 'turn') {
              // Leaves a commit in flight while the next operations run.
              core.durable();
              await new Promise(setImmediate);
            }
            if (step.every) out = out.filter((_, index) => index % step.every !== 0);
            ready.sort(byTurn);
            for (const offset of ready.length > 0 ? [0, ready.length >> 1, ready.length - 1] : []) {
              const [place] = queue.backlog.places(offset);
              expect([`${place.read().body}` === ready[offset].body, queue.backlog.offsetOf(place)]).toEqual([
                true,
                offset,
              ]);
            }
            expect([queue.depth, queue.backlog.bytes]).toEqual([
              ready.length,
              ready.reduce((sum, { body }) => sum + body.length, 0),
            ]);
          }
          const directory = crashes ? await core.crashImage() : core.directory;
          await core.close();
          core = await openCore(queues, { directory });
          ready = [...ready, ...out.splice(0)]
            .map((entry) => ({ ...entry, redelivered: entry.redelivered || crashes }))
            .sort(byTurn);
        }

        expect([...core.queue('q').backlog.browse()].length).toBe(ready.length);
        while (ready.length > 0) get(core.queue('q'));
        for (const { delivery } of out) delivery.ack();
        // All that stays is the marks of the three lanes.
        await expect.poll(() => core.keys().length).toBeLessThanOrEqual(emptyKeys + 3);
        await core.close();
      });
      await fc.assert(property, { seed: 7, numRuns: RUNS, endOnFailure: true });
    },
    15_000 * RUNS,
  );

  it('stores a large message once for all its queues, and deletes it with the last of them', async () => {
    const names = Array.from({ length: 20 }, (_, n) => `q${n}`);
    const core = await openCore(Object.fromEntries(names.map((name) => [name, {}])));
    const body = 'x'.repeat(2 ** 20);
    const blobKeys = () => core.keys().filter((key) => key[0] >= 3).length;
    core.broker.enqueue(names.map(core.queue), message(body));
    await core.durable();
    await expect.poll(() => core.store.space.fileBytes).toBeGreaterThan(2 ** 20);
    expect(core.store.space.fileBytes).toBeLessThan(2 * 2 ** 20);

    core.queue('q1').purge();
    core.broker.topology.deleteQueue(core.queue('q2'));
    for (const name of names.slice(3)) expect(takeAll(core.queue(name))).toEqual([body]);
    // Its head, the chunks of its body, and the one reference.
    await expect.poll(blobKeys).toBe(1 + 17 + 1);
    expect(takeAll(core.queue('q0'))).toEqual([body]);
    await expect.poll(blobKeys).toBe(0);
  });

  it('does not deliver a held message, or one behind it, before its commit', async () => {
    const core = await openCore({ q: {} });
    const queue = core.queue('q');
    queue.enqueue(message('plain'));
    queue.enqueue(message('held'), 1, true);
    queue.enqueue(message('behind'));
    expect(takeAll(queue)).toEqual(['plain']);
    await core.durable();
    expect(takeAll(queue)).toEqual(['held', 'behind']);
  });

  it('keeps times to live counting across a crash, and moves what expires in one commit', async () => {
    const clock = manualClock();
    const queues = { q: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'dead' }, dead: {} };
    const first = await openCore(queues, { clock });
    first.queue('q').enqueue(message('short', { expiration: '1000' }));
    first.queue('q').enqueue(message('long', { expiration: '5000' }));
    const directory = await first.crashImage();
    await first.close();

    clock.advance(1000);
    const second = await openCore(queues, { directory, clock });
    await expect.poll(() => second.queue('dead').depth).toBe(1);
    const third = await openCore(queues, { directory: await second.crashImage(), clock });
    expect([takeAll(third.queue('q')), takeAll(third.queue('dead'))]).toEqual([['long*'], ['short*']]);
  });

  it('drops the messages of a queue that is not durable at the next start', async () => {
    const first = await openCore();
    await first.durable();
    const emptyKeys = first.keys().length;
    const queue = first.broker.topology.setQueue({
      name: 't',
      durable: false,
      autoDelete: false,
      arguments: new Map(),
    });
    for (let n = 0; n < 3000; n++) queue.enqueue(message('x'.repeat(100)));
    const second = await openCore({}, { directory: await first.crashImage() });
    expect(second.broker.router.queues.has('t')).toBe(false);
    await expect.poll(() => second.keys().length).toBe(emptyKeys);
  });

  it('reuses disk space under sustained traffic, with one old message unacknowledged', async () => {
    const core = await openCore({ q: {} });
    const queue = core.queue('q');
    queue.enqueue(message('old'));
    const old = queue.get();
    for (let round = 0; round < 150; round++) {
      for (let n = 0; n < 200 + ((round * 37) % 300); n++) queue.enqueue(message('x'.repeat(1000)));
      await core.durable();
      takeAll(queue);
    }
    expect(old.message.body.toString()).toBe('old');
    // About 50 MiB has passed through.
    expect(core.store.space.fileBytes).toBeLessThan(6 * 2 ** 20);
  });
});
