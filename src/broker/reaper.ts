import type { Cancel } from '../monitor/clock.js';
import type { Monitor } from '../monitor/monitor.js';
import { costOf } from '../monitor/scheduler.js';
import type { Backlog } from './backlog/backlog.js';
import { type Entry, isHeld, type Lane } from './backlog/lane.js';
import type { QueueOptions } from './queue-options.js';

interface Queue {
  readonly options: QueueOptions;
  readonly backlog: Backlog;
  readonly passesDeadOn: boolean;
  readonly consumerCount: number;
}

interface Bounds {
  readonly maxDepth: number;
  readonly maxBytes: number;
}

/**
 * Decides when a queue's waiting messages must go: at their deadlines, and when the queue is over its limits.
 * A held message does neither before consumers have had their chance at it. Reading one may throw `DamagedError`.
 */
export class Reaper {
  /** Some message may have a deadline. */
  isTiming = false;
  readonly #queue: Queue;
  readonly #monitor: Monitor;
  /** Removes the head of a lane. */
  readonly #bury: (lane: Lane, reason: 'expired' | 'maxlen') => void;
  readonly #onDue: () => void;
  #dueAt = Infinity;
  #cancelTimer: Cancel | undefined;
  #heldSince = Infinity;
  #deferred: Bounds | undefined;
  #owed: Bounds | undefined;

  constructor(
    queue: Queue,
    monitor: Monitor,
    bury: (lane: Lane, reason: 'expired' | 'maxlen') => void,
    onDue: () => void,
  ) {
    this.#queue = queue;
    this.#monitor = monitor;
    this.#bury = bury;
    this.#onDue = onDue;
  }

  /** The time to judge deadlines by. Reading the clock is spared where there are none. */
  now(): number {
    return this.isTiming ? this.#monitor.clock.now() : 0;
  }

  /** Messages expire only at the head of a lane, as in RabbitMQ. Returns `false` if some remain for a later turn. */
  expire(now: number): boolean {
    if (!this.isTiming) return true;
    let isFirst = true;
    for (const lane of this.#queue.backlog.lanes) {
      while (lane.depth > 0) {
        const head = lane.head();
        const expiresAt = head.page.expiresAt(head.index);
        if (this.#isAwaited(head)) {
          // The clock may have ticked between the deadline's reading of it and the page's.
          this.#heldSince = Math.min(this.#heldSince, head.page.createdAt, expiresAt);
          break;
        }
        if (expiresAt > now) {
          this.lookAgainAt(expiresAt);
          break;
        }
        if (!this.#admit(head, isFirst)) return false;
        isFirst = false;
        this.#bury(lane, 'expired');
      }
    }
    return true;
  }

  /**
   * Drops the oldest of the least urgent messages until the queue is within its limits. A queue that was over them
   * already, because they were lowered, only has to keep from growing. Any number of messages can come back at once,
   * so with `isReturn` their dead letters keep the pace of expiry, and `takeOwed` has the rest.
   */
  trim(depthBefore: number, bytesBefore: number, isReturn: boolean): void {
    const { options, backlog } = this.#queue;
    if (options.overflow !== 'drop-head') return;
    const maxDepth = Math.max(options.maxLength, Math.min(depthBefore, this.#deferred?.maxDepth ?? Infinity));
    const maxBytes = Math.max(options.maxBytes, Math.min(bytesBefore, this.#deferred?.maxBytes ?? Infinity));
    this.#deferred = undefined;
    while (backlog.depth > maxDepth || backlog.bytes > maxBytes) {
      const lane = backlog.lanes.findLast(({ depth }) => depth > 0) as Lane;
      if (this.#isAwaited(lane.head())) {
        this.#deferred = { maxDepth, maxBytes };
        return;
      }
      if (isReturn && !this.admitReturned(lane.head())) {
        this.#owed ??= { maxDepth, maxBytes };
        return;
      }
      this.#bury(lane, 'maxlen');
    }
  }

  /** Whether a message that came back may die now. If not, the queue is called back when it may. */
  admitReturned(entry: Entry, goesOn = this.#queue.passesDeadOn): boolean {
    return !goesOn || this.#admit(entry, true, goesOn);
  }

  /** The bounds that a `trim` has yet to reach. */
  takeOwed(): Bounds | undefined {
    const owed = this.#owed;
    this.#owed = undefined;
    return owed;
  }

  /** When the oldest held message that was spared arrived, or `Infinity`. Call it once they have been stored. */
  takeHeldSince(): number {
    const since = this.#heldSince;
    this.#heldSince = Infinity;
    return since;
  }

  /** Calls back no later than `time`. */
  lookAgainAt(time: number): void {
    if (!this.isTiming || time >= this.#dueAt) return;
    this.#cancelTimer?.();
    this.#dueAt = time;
    this.#cancelTimer = this.#monitor.clock.at(time, () => {
      this.#dueAt = Infinity;
      this.#onDue();
    });
  }

  stop(): void {
    this.#cancelTimer?.();
    this.#monitor.scheduler.cancel(this.#onDue);
  }

  /**
   * A queue's first death need not wait for a new turn, so that expiry keeps up with any rate of publishing. A dead
   * letter needs room in the store, so it does wait for the disk.
   */
  #admit({ bodySize }: Entry, isFirst: boolean, goesOn = this.#queue.passesDeadOn): boolean {
    const { scheduler } = this.#monitor;
    const work = goesOn ? 'move' : 'send';
    if (!isFirst || scheduler.pauseReason(work) !== 'turn spent') {
      return scheduler.admit(work, this.#onDue, costOf(bodySize));
    }
    scheduler.charge(work, costOf(bodySize));
    return true;
  }

  #isAwaited(head: Entry): boolean {
    return isHeld(head) && this.#queue.consumerCount > 0;
  }
}
