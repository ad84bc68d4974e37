import { describe, expect, it } from 'vitest';
import { Table } from '../../../src/broker/table.js';
import { Monitor } from '../../../src/monitor/monitor.js';
import { openStoreOn } from '../../../src/store/open-store.js';
import { randomFor } from '../../simulation/machine/random.js';
import { VirtualTime } from '../../simulation/machine/time.js';
import { message, openCore, takeAll } from '../../support/core.js';
import { SimulatedDisk } from '../../support/simulated-disk.js';

const SILENT = { debug() {}, info() {}, warn() {}, error() {} };
const keyOf = (number) => Buffer.of(9, number);

/** Random commits on a disk that fails, fills and loses its power, held against a list of every state so far. */
async function survivePowerCuts(seed, time) {
  const random = randomFor(`${seed}`);
  const clock = {
    now: () => time.now,
    at: (when, action) => time.at(when, action),
    soon: (action) => time.after(0, action),
  };
  const disk = new SimulatedDisk({ clock, random: random.fraction });
  disk.flushMs = () => random.pick([0.1, 2, 2, 9]);
  let states = [new Map()];
  let acknowledged = 0;
  const contents = (store, range = { start: keyOf(0), end: keyOf(255), limit: Infinity }) =>
    store.keys(range).map((key) => [key[1], store.get(key).toString()]);
  const sorted = (state) => [...state].sort(([a], [b]) => a - b);

  for (let run = 0; run < 5; run++) {
    const opening = openStoreOn(disk.mount(), new Monitor(SILENT, undefined, clock));
    if (run > 0 && random.chance(0.25)) {
      await time.sleep(random.fraction() * 4);
      disk.cutPower();
      continue;
    }
    const { store } = await opening;
    const found = JSON.stringify(contents(store));
    const state = states.slice(acknowledged).find((candidate) => JSON.stringify(sorted(candidate)) === found);
    expect(state, `seed ${seed}: the store is one of the states since the last acknowledgement`).toBeDefined();
    [states, acknowledged] = [[state], 0];

    const history = states;
    for (let step = random.below(60); step > 0; step--) {
      const next = new Map(history.at(-1));
      const changes = Array.from({ length: random.between(1, 4) }, () => {
        const value = `${run}.${step}`.padEnd(random.pick([0, 0, 900, 3000, random.chance(0.1) ? 40_000 : 0]), '.');
        return [random.below(24), random.chance(0.35) ? undefined : value];
      });
      for (const [key, value] of changes) value ? next.set(key, value) : next.delete(key);
      const write = (batch) => {
        for (const [key, value] of changes)
          value ? batch.put(keyOf(key), Buffer.from(value)) : batch.delete(keyOf(key));
      };
      const index = history.push(next) - 1;
      store.enlist({ write }, 0);
      const stored = new Promise((resolve) => store.whenDurable(resolve)).then((isStored) => {
        if (isStored) acknowledged = index;
        return isStored;
      });
      if (random.chance(0.05)) disk.isFailing = true;
      await time.sleep(random.fraction() * 2);
      if (random.chance(0.5)) disk.isFailing = false;
      if (!random.chance(0.15) || !(await stored)) continue;

      const [from, to, limit, reverse] = [random.below(26), random.below(26), random.between(1, 6), random.chance(0.5)];
      const inRange = sorted(next).filter(([key]) => (reverse ? key <= from && key > to : key >= from && key < to));
      const range = { start: keyOf(from), end: keyOf(to), limit, reverse };
      expect(contents(store, range), `seed ${seed}`).toEqual((reverse ? inRange.reverse() : inRange).slice(0, limit));
    }
    disk[random.pick(['kill', 'cutPower', 'cutPower'])]();
    disk.isFailing = false;
  }
}

describe('the journal', () => {
  it('keeps every acknowledged commit, and no part of any other, through failed flushes and power cuts', async () => {
    for (let seed = 0; seed < Number(process.env.FUZZ_RUNS ?? 40); seed++) {
      const time = new VirtualTime();
      let isOver = false;
      const work = survivePowerCuts(seed, time).finally(() => (isOver = true));
      await Promise.all([
        work,
        time.run(
          () => isOver,
          (error) => expect.unreachable(error.stack),
        ),
      ]);
    }
  });

  it('does not bring back what a full disk let go ahead of its checkpoint', async () => {
    const disk = new SimulatedDisk();
    const core = await openCore({ q: {} }, { disk });
    const queue = core.queue('q');
    for (const body of 'abc') {
      queue.enqueue(message(body));
      await core.durable();
    }
    const first = queue.get();
    await core.durable();
    disk.fill();
    disk.refuses = (changes) => changes.some(({ value }) => value?.includes('key'));
    await expect.poll(() => core.store.pressure).toBe('full');
    for (const delivery of [first, queue.get()]) delivery.ack();
    await core.durable();
    expect(takeAll((await openCore({ q: {} }, { disk: disk.copy() })).queue('q'))).toEqual(['c*']);
  });
});

describe('an acknowledgement before the flush', () => {
  async function withStalledDisk(prepare = (_core) => {}) {
    const disk = new SimulatedDisk();
    const core = await openCore(
      { a: {}, b: {}, c: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'b' } },
      { disk },
    );
    prepare(core);
    await core.durable();
    const release = disk.hold();
    const answers = [];
    const publish = async (body, names, more = () => {}) => {
      core.broker.enqueue(names.map(core.queue), message(body));
      more();
      core.store.whenSafe(() => answers.push(body));
      await expect.poll(() => disk.isFlushing, { interval: 1 }).toBe(true);
    };
    /** Resolves to those that came before the flush. */
    const early = async () => {
      await new Promise(setImmediate);
      const before = [...answers];
      release();
      await core.durable();
      expect(answers.length).toBeGreaterThan(0);
      return before;
    };
    return { ...core, publish, early };
  }

  it('comes once every queue is done with the message', async () => {
    const { publish, queue, early } = await withStalledDisk();
    await publish('1', ['a', 'b']);
    await publish('2', ['a', 'b']);
    takeAll(queue('a'));
    queue('b').get().ack();
    queue('b').get();
    expect(await early()).toEqual(['1']);
  });

  it('keeps its order', async () => {
    const { publish, queue, early } = await withStalledDisk();
    await publish('1', ['a']);
    await publish('2', ['b']);
    takeAll(queue('b'));
    expect(await early()).toEqual([]);
  });

  it('does not come for a message that became a dead letter', async () => {
    const { publish, queue, early } = await withStalledDisk();
    await publish('1', ['c']);
    queue('c').get().reject();
    expect(await early()).toEqual([]);
  });

  it('does not come for a publish that changed anything else', async () => {
    const { publish, queue, store, early } = await withStalledDisk();
    await publish('1', ['a'], () => new Table(store, 'state').put('key', Buffer.from('value')));
    takeAll(queue('a'));
    expect(await early()).toEqual([]);
  });

  it('leaves the disk alone when the consumer keeps up', async () => {
    const disk = new SimulatedDisk();
    const { store, queue, durable } = await openCore({ q: {} }, { disk });
    await durable();
    let flushes = 0;
    disk.flushMs = () => ++flushes;
    for (let n = 0; n < 5; n++) {
      queue('q').enqueue(message('m'));
      const safe = new Promise((resolve) => store.whenSafe(resolve));
      takeAll(queue('q'));
      await safe;
    }
    await durable();
    expect(flushes).toBe(0);
  });

  it('is not held up by what consumers have finished with, nor by the sweeping of large messages', async () => {
    const { publish, queue, store, early } = await withStalledDisk((core) => {
      core.queue('b').enqueue(message('x'.repeat(100_000)));
    });
    takeAll(queue('b'));
    await publish('1', ['a']);
    takeAll(queue('a'));
    for (let n = 0; n < 20; n++) {
      await publish(String(n).padEnd(2 ** 20), ['a']);
      takeAll(queue('a'));
    }
    expect(store.pressure).toBe('none');
    expect(await early()).toHaveLength(21);
  });
});
