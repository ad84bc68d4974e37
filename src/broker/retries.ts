import type { Cancel } from '../monitor/clock.js';
import type { Monitor } from '../monitor/monitor.js';
import type { Backlog } from './backlog/backlog.js';
import { type Entry, type Lane, sequenceOf } from './backlog/lane.js';
import { unlessDamaged } from './backlog/unless-damaged.js';
import { ReturnCounts, type Returned } from './return-counts.js';
import type { Storage } from './storage.js';
import { Table } from './table.js';

/** The messages that are due again at one moment. */
interface Delay {
  readonly returned: Returned[];
  readonly cancel: Cancel;
}

/**
 * How often the messages of one queue have come back, and those that wait out a delay. A delayed message stays in its
 * page, taken from the backlog as a delivery is, so that those behind it flow.
 */
export class Retries {
  /** Messages that wait out their delay. */
  delayed = 0;
  readonly #monitor: Monitor;
  readonly #backlog: Backlog;
  readonly #counts: ReturnCounts;
  /** Called when a delay is over. It must call `release`. */
  readonly #onDue: () => void;
  /** By when they end. */
  readonly #delays = new Map<number, Delay>();
  #due: Returned[][] = [];

  constructor(monitor: Monitor, storage: Storage | undefined, backlog: Backlog, onDue: () => void) {
    this.#monitor = monitor;
    this.#backlog = backlog;
    this.#counts = new ReturnCounts(storage && new Table(storage, `retries.${backlog.id}`));
    this.#onDue = onDue;
  }

  /** Loads the stored counts and delays, and returns whether there were any. */
  recover(): boolean {
    const stored = this.#counts.takeStored();
    const now = this.#monitor.clock.now();
    for (const lane of this.#backlog.lanes) {
      const own = stored.filter(({ level }) => level === lane.level);
      const bySequence = new Map(own.map((count) => [count.sequence, count]));
      const last = own.reduce((highest, { sequence }) => Math.max(highest, sequence), -1);
      // They have all been delivered, so they are at the front.
      const taken: Entry[] = [];
      unlessDamaged(() => {
        while (lane.depth > 0 && sequenceOf(lane.head()) <= last) taken.push(this.#backlog.take(lane));
      });
      for (const entry of taken.reverse()) {
        const known = bySequence.get(sequenceOf(entry));
        if (known) this.restore(lane, entry, known.count, known.dueAt, now);
        else this.#backlog.restore(lane, entry);
      }
    }
    return stored.length > 0;
  }

  countOf(lane: Lane, entry: Entry): number {
    return this.#counts.get(lane, entry)?.count ?? 0;
  }

  /** Puts a taken entry back in its place in the backlog, at `dueAt` if that is still to come. */
  restore(lane: Lane, entry: Entry, count: number, dueAt: number, now: number): void {
    const returned: Returned = { lane, entry, count, dueAt, state: dueAt > now ? 'delayed' : 'waiting' };
    this.#counts.set(returned);
    if (returned.state === 'waiting') {
      this.#backlog.restore(lane, entry);
      return;
    }
    this.delayed++;
    (this.#delays.get(dueAt) ?? this.#beginDelay(dueAt)).returned.push(returned);
  }

  /** Puts back those whose delay is over. */
  release(): void {
    for (const due of this.#due.splice(0)) {
      this.delayed -= due.length;
      for (const returned of due) {
        returned.state = 'waiting';
        this.#backlog.restore(returned.lane, returned.entry);
      }
    }
  }

  setOut(lane: Lane, entry: Entry, isOut: boolean): void {
    const returned = this.#counts.get(lane, entry);
    if (returned) returned.state = isOut ? 'out' : 'waiting';
  }

  /** The message has left the queue. */
  forget(lane: Lane, entry: Entry): void {
    this.#counts.delete(lane, entry);
  }

  /** Drops the delayed messages, and the counts of those that a purge of the backlog drops. */
  purge(): void {
    this.stop();
    for (const { lane, entry, state } of this.#counts.all()) {
      if (state === 'delayed') lane.settle(entry, false);
      if (state !== 'out') this.forget(lane, entry);
    }
    this.delayed = 0;
  }

  stop(): void {
    for (const { cancel } of this.#delays.values()) cancel();
    this.#delays.clear();
    this.#due = [];
  }

  destroy(): void {
    this.stop();
    this.#counts.clear();
  }

  #beginDelay(dueAt: number): Delay {
    const { clock, scheduler } = this.#monitor;
    const returned: Returned[] = [];
    const cancel = clock.at(dueAt, () => {
      this.#delays.delete(dueAt);
      // A lane sorts what comes back, so those that are due together go back together.
      if (this.#due.push(returned) === 1) scheduler.soon(() => this.#due.length > 0 && this.#onDue());
    });
    const delay = { returned, cancel };
    this.#delays.set(dueAt, delay);
    return delay;
  }
}
