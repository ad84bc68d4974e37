import type { Clock } from '../monitor/clock.js';

const POLL_MS = 20;

/** Waits until `count` reaches 0, or has not fallen for `maxStallMs`. Resolves to what is left. */
export async function awaitDrain(clock: Clock, count: () => number, maxStallMs: number): Promise<number> {
  for (let least = Infinity, until = 0, left = count(); left > 0; left = count()) {
    if (left < least) [least, until] = [left, clock.now() + maxStallMs];
    else if (clock.now() >= until) return left;
    await clock.sleep(POLL_MS);
  }
  return 0;
}
