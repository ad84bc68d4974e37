import type { Scheduler } from './scheduler.js';
import type { Cancel, TimeSource } from './time-source.js';

export type { Cancel };

/** The same moment by both of a clock's times. */
export interface Moment {
  readonly now: number;
  readonly wall: number;
}

interface Timer {
  readonly time: number;
  /** Timers of equal time fire in the order in which they were set. */
  readonly order: number;
  readonly action: () => void;
  /** Its place in the heap, or -1 once it has fired or was cancelled. */
  index: number;
}

/**
 * The gateway's one clock and all its timers. `now` is for durations and deadlines: it begins at the wall time, and
 * from then on no step of the system's clock moves it. `wall` is only for timestamps that people and peers see.
 */
export class Clock {
  readonly #source: TimeSource;
  readonly #scheduler: Scheduler;
  /** A binary heap, earliest first. The source has one timer, for `#armedAt`. */
  readonly #timers: Timer[] = [];
  #offset: number;
  #lastOrder = 0;
  #armedAt = Infinity;
  #disarm: Cancel | undefined;
  #turn: Moment | undefined;

  constructor(source: TimeSource, scheduler: Scheduler) {
    this.#source = source;
    this.#scheduler = scheduler;
    this.#offset = source.wall ? source.wall() - source.now() : 0;
  }

  /** In whole milliseconds. */
  now(): number {
    return Math.floor(this.precise());
  }

  /** `now` with its fraction, for measuring what takes less than a millisecond. */
  precise(): number {
    return this.#source.now() + this.#offset;
  }

  wall(): number {
    return this.#source.wall ? this.#source.wall() : this.#source.now();
  }

  /** A moment of this turn of the event loop. It serves what is stamped on each message, where a read would cost. */
  get turn(): Moment {
    if (!this.#turn) {
      this.#turn = { now: this.now(), wall: this.wall() };
      this.#scheduler.soon(this.#endTurn);
    }
    return this.#turn;
  }

  /** The wall time of a moment that `now` gave. */
  toWall(time: number): number {
    return time + this.wall() - this.now();
  }

  /** Goes on from a moment of an earlier run, so that stored deadlines hold. The wall tells how long ago that was. */
  continueFrom({ now, wall }: Moment): void {
    const shift = now + Math.max(this.wall() - wall, 0) - this.precise();
    this.#offset += shift;
    this.#armedAt += shift;
    for (const timer of this.#timers) Object.assign(timer, { time: timer.time + shift });
  }

  /** Calls `action` once `now()` has reached `time`, and never synchronously. */
  at(time: number, action: () => void): Cancel {
    const timer = { time, order: ++this.#lastOrder, action, index: this.#timers.length };
    this.#timers.push(timer);
    this.#sift(timer);
    this.#arm();
    return () => this.#remove(timer);
  }

  after(delayMs: number, action: () => void): Cancel {
    return this.at(this.now() + delayMs, action);
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }

  readonly #endTurn = (): void => {
    this.#turn = undefined;
  };

  #arm(): void {
    const time = Math.ceil(this.#timers[0]?.time ?? Infinity);
    if (time >= this.#armedAt) return;
    this.#disarm?.();
    this.#armedAt = time;
    this.#disarm = this.#source.at(time - this.#offset, this.#fire);
  }

  /** Any number of timers may be due at once, so they share the turn's budget with all other work. */
  readonly #fire = (): void => {
    const now = this.now();
    const lastOrder = this.#lastOrder;
    this.#armedAt = -Infinity;
    let isPaused = false;
    try {
      for (
        let timer = this.#timers[0];
        timer && timer.time <= now && timer.order <= lastOrder;
        timer = this.#timers[0]
      ) {
        isPaused = !this.#scheduler.admit('send', this.#fire);
        if (isPaused) return;
        this.#remove(timer);
        timer.action();
      }
    } finally {
      if (!isPaused) {
        this.#armedAt = Infinity;
        this.#arm();
      }
    }
  };

  #remove(timer: Timer): void {
    if (timer.index < 0) return;
    const last = this.#timers.pop() as Timer;
    if (last !== timer) {
      last.index = timer.index;
      this.#sift(last);
    }
    timer.index = -1;
  }

  /** Moves a timer up or down from its index to its place. */
  #sift(timer: Timer): void {
    const timers = this.#timers;
    const swapWith = (other: Timer): void => {
      timers[timer.index] = other;
      [timer.index, other.index] = [other.index, timer.index];
    };
    for (;;) {
      const parent = timer.index > 0 ? timers[(timer.index - 1) >> 1] : undefined;
      const left = timers[2 * timer.index + 1];
      const right = timers[2 * timer.index + 2];
      const child = left && right && isEarlier(right, left) ? right : left;
      if (parent && isEarlier(timer, parent)) swapWith(parent);
      else if (child && isEarlier(child, timer)) swapWith(child);
      else break;
    }
    timers[timer.index] = timer;
  }
}

function isEarlier(a: Timer, b: Timer): boolean {
  return a.time < b.time || (a.time === b.time && a.order < b.order);
}
