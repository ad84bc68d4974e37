import type { Cancel, TimeSource } from '../monitor/time-source.js';
import type { Waiters } from './waiters.js';

const MAX_WAIT_MS = 10;

/** All the waits between two commits. Consumers' acknowledgements have to be stored at some point too. */
const MAX_TOTAL_WAIT_MS = 50;

/** Publishes this far apart are sparse: a wait of `SPARSE_WAIT_MS` does not lower their rate. */
const SPARSE_MS = 4;
const SPARSE_WAIT_MS = 4;

/** After waits in vain, up to so many commits go without one. */
const MAX_SKIPS = 256;

const FAST_FLUSH_MS = 0.75;

/** The quickest flush counts as this much slower with each commit, so that a disk which slows down is noticed. */
const DRIFT_MS = 0.001;

/**
 * Decides whether a commit waits a moment for the consumers of its messages. If they acknowledge in time, nothing is
 * written at all, which spares the disk. It must not slow publishers, so unless they are sparse it waits no longer than
 * a commit takes, and ever more rarely while it waits in vain.
 */
export class ConsumerWait {
  /** The quickest flush of late. The others say little of the disk, since a busy process hears of them late. */
  #flushMs = Infinity;
  /** How long the last commit kept its publishers waiting. */
  #commitMs = 0;
  readonly #time: TimeSource;
  readonly #waiters: Waiters;
  readonly #onOver: (wasInVain: boolean) => void;
  #cancel: Cancel | undefined;
  #lastAskedAt = -Infinity;
  #giveUpAt = Infinity;
  /** The waiter for whom this wait began. */
  #waiter = 0;
  #areConsumersFaster = false;
  #skips = 0;
  #nextSkips = 0;

  constructor(time: TimeSource, waiters: Waiters, onOver: (wasInVain: boolean) => void) {
    this.#time = time;
    this.#waiters = waiters;
    this.#onOver = onOver;
  }

  get isDiskFast(): boolean {
    return this.#flushMs < FAST_FLUSH_MS;
  }

  /** `waiter` is the last one that had joined when the commit began. */
  committed(ms: number, waiter: number, wasOneFlush: boolean): void {
    this.#areConsumersFaster = this.#waiters.answered >= waiter;
    this.#commitMs = ms;
    if (wasOneFlush) this.#flushMs = Math.min(ms, this.#flushMs + DRIFT_MS);
  }

  /** Whether the commit that is due should wait. If so, `onOver` is called when the wait is over. */
  waits(): boolean {
    const now = this.#time.now();
    const isSparse = now - this.#lastAskedAt > SPARSE_MS;
    this.#lastAskedAt = now;
    if (this.#cancel) return true;
    const leastMs = isSparse ? SPARSE_WAIT_MS : Number(this.#areConsumersFaster);
    const waitMs = Math.min(Math.max(this.#commitMs, leastMs), MAX_WAIT_MS);
    if (waitMs < 1 || now >= this.#giveUpAt || this.#skips-- > 0) return false;
    this.#giveUpAt = Math.min(this.#giveUpAt, now + MAX_TOTAL_WAIT_MS);
    this.#waiter = this.#waiters.joined;
    this.#cancel = this.#time.at(now + waitMs, () => {
      const wasInVain = this.#waiters.answered < this.#waiter;
      this.#cancel = undefined;
      this.#skips = wasInVain ? this.#nextSkips : 0;
      this.#nextSkips = wasInVain ? Math.min(this.#nextSkips * 4 + 1, MAX_SKIPS) : this.#nextSkips >> 2;
      this.#onOver(wasInVain);
    });
    return true;
  }

  /** A commit begins. */
  end(): void {
    this.#cancel?.();
    this.#cancel = undefined;
    this.#giveUpAt = Infinity;
  }
}
