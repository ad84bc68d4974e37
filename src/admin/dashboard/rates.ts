/** A rate rests on this many events where it can, so a slow counter is averaged over longer than a fast one. */
const ENOUGH_EVENTS = 10;
const MAX_SPAN_MS = 5 * 60_000;
/** One step alone says nothing of when the next is due, so it shows for this long. */
const LONE_STEP_MS = 15_000;

interface Reading {
  readonly at: number;
  readonly count: number;
}

/** The recent past of one counter that only grows. */
class Counter {
  readonly #first: Reading;
  #previous: Reading | undefined;
  #latest: Reading;
  /** The readings at which it had grown, oldest first. */
  #steps: Reading[] = [];

  constructor(first: Reading) {
    this.#first = this.#latest = first;
  }

  /** Returns `false` if it has started again. */
  add(reading: Reading): boolean {
    if (reading.count < this.#latest.count) return false;
    if (reading.count > this.#latest.count) {
      const recent = this.#steps.slice(-ENOUGH_EVENTS).filter(({ at }) => at >= reading.at - MAX_SPAN_MS);
      this.#steps = [...recent, reading];
    }
    [this.#previous, this.#latest] = [this.#latest, reading];
    return true;
  }

  get lastRate(): number {
    return this.#previous ? between(this.#previous, this.#latest) : Number.NaN;
  }

  get idleMs(): number {
    return this.#latest.at - (this.#steps.at(-1)?.at ?? -Infinity);
  }

  /** Whole periods are measured, from one step to another, so a device that sends every 7 s gives 0.14 all along. */
  get rate(): number {
    const steps = this.#steps;
    const last = steps.at(-1);
    if (!last || !this.#previous || this.idleMs > MAX_SPAN_MS) return this.lastRate;
    if (steps.length === 1) {
      const isFew = last.count - this.#first.count < ENOUGH_EVENTS;
      return isFew && this.idleMs < LONE_STEP_MS ? between(this.#first, this.#latest) : this.lastRate;
    }
    const from = steps.findLastIndex(({ count }) => last.count - count >= ENOUGH_EVENTS);
    const window = steps.slice(Math.max(from, 0));
    const longestGapMs = Math.max(...window.map(({ at }, index) => at - (window[index - 1]?.at ?? at)));
    // The next step is overdue, so the traffic has stopped.
    if (this.idleMs > 1.5 * longestGapMs - 0.75 * (this.#latest.at - this.#previous.at) && this.idleMs > 0) return 0;
    return between(window[0] as Reading, last);
  }
}

function between(from: Reading, to: Reading): number {
  return to.at > from.at ? ((to.count - from.count) * 1000) / (to.at - from.at) : 0;
}

/** Turns counters into rates per second, which are `NaN` until a counter has been read twice. The commands use it too. */
export class Rates {
  #counters = new Map<string, Counter>();

  /** A counter that is left out is forgotten. */
  add(at: number, counts: Iterable<readonly [string, number]>): void {
    const earlier = this.#counters;
    this.#counters = new Map();
    for (const [name, count] of counts) {
      const known = earlier.get(name);
      this.#counters.set(name, known?.add({ at, count }) ? known : new Counter({ at, count }));
    }
  }

  of(name: string): number {
    return this.#counters.get(name)?.rate ?? Number.NaN;
  }

  /** Between the last two readings only. */
  last(name: string): number {
    return this.#counters.get(name)?.lastRate ?? Number.NaN;
  }

  /** How long ago it last grew. */
  idleMs(name: string): number {
    return this.#counters.get(name)?.idleMs ?? Infinity;
  }
}
