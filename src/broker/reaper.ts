import type { Cancel } from '../monitor/clock.js';
import type { Monitor } from '../monitor/monitor.js';
import { costOf } from '../monitor/scheduler.js';
import type { Backlog } from './backlog/backlog.js';
import { type Entry, isHeld, type Lane } from './backlog/lane.js';
import type { QueueOptions } from './queue-options.js';

/** So many dead letters of one cause are made in its own turn, so that a queue is usually within its limits at once. */
const DEAD_LETTERS_AT_ONCE = 1000;

/** The part of `Queue` that a reaper needs. */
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
 * A message that is held until its commit stays until consumers have been offered it. `expire` and `trim` read
 * messages, and so may throw `DamagedError`.
 */
export class Reaper {
  /** Some message may have a deadline. */
  hasDeadlines = false;
  readonly #queue: Queue;
  readonly #monitor: Monitor;
  readonly #removeHead: (lane: Lane, reason: 'expired' | 'maxlen') => void;
  readonly #onDue: () => void;
  #dueAt = Infinity;
  #cancelTimer: Cancel | undefined;
  #heldSince = Infinity;
  /** The bounds of a `trim` that stopped at a held message. */
  #trimAfterCommit: Bounds | undefined;
  /** The bounds of a `trim` that the scheduler paused. */
  #unfinishedTrim: Bounds | undefined;

  constructor(
    queue: Queue,
    monitor: Monitor,
    removeHead: (lane: Lane, reason: 'expired' | 'maxlen') => void,
    onDue: () => void,
  ) {
    this.#queue = queue;
    this.#monitor = monitor;
    this.#removeHead = removeHead;
    this.#onDue = onDue;
  }

  /** The time to judge deadlines by. Without any, the clock is not read. */
  now(): number {
    return this.hasDeadlines ? this.#monitor.clock.now() : 0;
  }

  /** Messages expire only at the head of a lane, as in RabbitMQ. Returns `false` if some remain for a later turn. */
  expire(now: number): boolean {
    if (!this.hasDeadlines) return true;
    let isFirst = true;
    for (const lane of this.#queue.backlog.lanes) {
      while (lane.depth > 0) {
        const head = lane.head();
        const expiresAt = head.page.expiresAt(head.index);
        if (this.#isHeldForConsumers(head)) {
          // With a time to live of 0, the deadline may be a tick before the page's creation.
          this.#heldSince = Math.min(this.#heldSince, head.page.createdAt, expiresAt);
          break;
        }
        if (expiresAt > now) {
          this.wakeAt(expiresAt);
          break;
        }
        if (!this.#admit(head, isFirst)) return false;
        isFirst = false;
        this.#removeHead(lane, 'expired');
      }
    }
    return true;
  }

  /**
   * Drops the oldest of the least urgent messages until the queue is within its limits. A queue that was over them
   * already, because they were lowered, only has to keep from growing. The scheduler paces the dead letters of
   * messages that came back, and the many that one large message can cause: see `takeUnfinishedTrim`.
   */
  trim(depthBefore: number, bytesBefore: number, isReturn: boolean): void {
    const { options, backlog } = this.#queue;
    if (options.overflow !== 'drop-head') return;
    const maxDepth = Math.max(options.maxLength, Math.min(depthBefore, this.#trimAfterCommit?.maxDepth ?? Infinity));
    const maxBytes = Math.max(options.maxBytes, Math.min(bytesBefore, this.#trimAfterCommit?.maxBytes ?? Infinity));
    this.#trimAfterCommit = undefined;
    for (let dropped = 0; backlog.depth > maxDepth || backlog.bytes > maxBytes; dropped++) {
      const lane = backlog.lanes.findLast(({ depth }) => depth > 0) as Lane;
      if (this.#isHeldForConsumers(lane.head())) {
        this.#trimAfterCommit = { maxDepth, maxBytes };
        return;
      }
      const isPaced = this.#queue.passesDeadOn && (isReturn || dropped >= DEAD_LETTERS_AT_ONCE);
      if (isPaced && !this.admitDeadLetter(lane.head(), dropped)) {
        this.#unfinishedTrim ??= { maxDepth, maxBytes };
        return;
      }
      this.#removeHead(lane, 'maxlen');
    }
  }

  /** Whether one more dead letter may be made now, after `count` others. If not, the queue is called back when it may. */
  admitDeadLetter(entry: Entry, count: number): boolean {
    return this.#admit(entry, count < DEAD_LETTERS_AT_ONCE, true);
  }

  /** The bounds that a paused `trim` has yet to reach. */
  takeUnfinishedTrim(): Bounds | undefined {
    const bounds = this.#unfinishedTrim;
    this.#unfinishedTrim = undefined;
    return bounds;
  }

  /** When the oldest held message that `expire` left arrived, or `Infinity`. Call it after their commit. */
  takeHeldSince(): number {
    const since = this.#heldSince;
    this.#heldSince = Infinity;
    return since;
  }

  /** Has `onDue` called no later than `time`. */
  wakeAt(time: number): void {
    if (!this.hasDeadlines || time >= this.#dueAt) return;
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
  #admit({ bodySize }: Entry, isAmongFirst: boolean, isPassedOn = this.#queue.passesDeadOn): boolean {
    const { scheduler } = this.#monitor;
    const work = isPassedOn ? 'move' : 'send';
    if (!isAmongFirst || scheduler.pauseReason(work) !== 'turn spent') {
      return scheduler.admit(work, this.#onDue, costOf(bodySize));
    }
    scheduler.charge(work, costOf(bodySize));
    return true;
  }

  #isHeldForConsumers(head: Entry): boolean {
    return isHeld(head) && this.#queue.consumerCount > 0;
  }
}
