import { expect, test } from 'vitest';
import { Clock } from '../../../src/monitor/clock.js';
import { Scheduler } from '../../../src/monitor/scheduler.js';
import { manualClock } from '../../support/clock.js';
import { seededRandom } from '../../support/seeded-random.js';

const nextTurn = () => new Promise(setImmediate);

function open() {
  const time = { ...manualClock(0), stepMs: 1_000_000, wall: () => time.now() + time.stepMs };
  return { time, clock: new Clock(time, new Scheduler(setImmediate)) };
}

test('timers fire in order of time and then of setting, except those that are cancelled', () => {
  const { time, clock } = open();
  const random = seededRandom(1);
  const fired = [];
  const timers = Array.from({ length: 900 }, (_, id) => {
    const delayMs = 1 + random.below(100);
    return { id, delayMs, cancel: clock.after(delayMs, () => fired.push(id)) };
  });
  const kept = timers.filter(({ cancel }) => random.chance(0.6) || cancel());
  for (let ms = 0; ms < 100; ms += 5) time.advance(5);
  expect(fired).toEqual(kept.sort((a, b) => a.delayMs - b.delayMs).map(({ id }) => id));
});

test("a turn's moment lasts for that turn", async () => {
  const { time, clock } = open();
  const first = clock.turn;
  time.advance(5);
  expect(clock.turn).toEqual(first);
  await nextTurn();
  expect(clock.turn).toEqual({ now: first.now + 5, wall: first.wall + 5 });
});

test('a wave of timers is spread over turns', async () => {
  const { time, clock } = open();
  let fired = 0;
  for (let count = 0; count < 2500; count++) clock.after(1, () => fired++);
  time.advance(1);
  expect(fired).toBe(1000);
  await nextTurn();
  await nextTurn();
  expect(fired).toBe(2500);
});

test.each([-3_600_000, 30 * 86_400_000])('a step of %i ms moves timestamps, and no deadline', (stepMs) => {
  const { time, clock } = open();
  const [before, fired] = [clock.now(), []];
  clock.after(10, () => fired.push(clock.now() - before));
  time.stepMs += stepMs;
  time.advance(9);
  time.advance(1);
  expect(fired).toEqual([10]);
  expect(clock.toWall(before)).toBe(before + stepMs);
});

test.each([
  ['counts the time spent down', 940_000, 65_000],
  ['never runs backwards', 2_000_000, 5000],
])('after a restart, time %s', (_, wall, expected) => {
  const { clock } = open();
  clock.continueFrom({ now: 5000, wall });
  expect(clock.now()).toBe(expected);
});
