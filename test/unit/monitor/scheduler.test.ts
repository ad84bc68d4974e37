import { expect, test } from 'vitest';
import { Scheduler } from '../../../src/monitor/scheduler.js';

function open() {
  const [ends, commits, watchers] = [[], [], []];
  const scheduler = new Scheduler((action) => ends.push(action));
  const disk = {
    pressure: 'none',
    totalBytes: 0,
    watch: (watcher) => watchers.push(watcher),
    whenDurable: (done) => commits.push(done),
  };
  scheduler.follow(disk);
  const endTurn = () => {
    for (const action of ends.splice(0)) action();
  };
  return {
    scheduler,
    disk,
    endTurn,
    commit: (stored) => commits.shift()(stored),
    press(pressure) {
      disk.pressure = pressure;
      for (const watcher of watchers) watcher();
      endTurn();
    },
    /** Work that never runs out. */
    endless(work) {
      const worker = { done: 0 };
      const go = () => {
        while (scheduler.admit(work, go)) worker.done++;
      };
      go();
      return worker;
    },
  };
}

test('those who wait get turns in order, and ingest cannot starve output', () => {
  const { endless, endTurn } = open();
  const workers = [endless('ingest'), endless('ingest'), endless('send')];
  endTurn();
  endTurn();
  expect(workers.map(({ done }) => done)).toEqual([800, 400, 3000]);
});

test('large publishes spend a turn by their bytes', () => {
  const { scheduler, disk } = open();
  scheduler.charge('ingest', 1);
  expect(scheduler.pauseReason('ingest')).toBeUndefined();
  disk.totalBytes += 1024 * 1024;
  expect(scheduler.pauseReason('ingest')).toBe('turn spent');
});

test('a full disk stops ingest, slows moves to its commits, and leaves output alone', () => {
  const { scheduler, endless, endTurn, press, commit } = open();
  const workers = ['ingest', 'move', 'send'].map(endless);
  const done = () => workers.map((worker) => worker.done);
  press('full');
  expect(done()).toEqual([400, 1000, 2000]);
  expect(scheduler.pauseReason('ingest')).toBe('disk full');
  commit(false);
  endTurn();
  commit(true);
  expect(done()).toEqual([400, 1101, 3000]);
  press('none');
  expect(done()).toEqual([800, 2101, 4000]);
});

test('a long job goes on over several turns, and resolves to its result', async () => {
  const { scheduler, endTurn } = open();
  let steps = 0;
  function* job() {
    while (++steps < 30) yield 100;
    return 'done';
  }
  const result = scheduler.run('send', job());
  expect(steps).toBe(10);
  endTurn();
  endTurn();
  expect(await result).toBe('done');
});
