// Rows of the table `retries.<queue id>`, one for each message that has come back from a consumer:
//
//   key = level/sequence number      value = times returned/when it is due again

import type { Cancel } from '../monitor/clock.js';
import type { Monitor } from '../monitor/monitor.js';
import type { Backlog } from './backlog/backlog.js';
import { type Entry, type Lane, sequenceOf } from './backlog/lane.js';
import { unlessDamaged } from './backlog/unless-damaged.js';
import type { Storage } from './storage.js';
import { Table } from './table.js';

interface Returned {
  readonly lane: Lane;
  readonly entry: Entry;
  readonly count: number;
  /** It is with a consumer again, or on its way to becoming a dead letter. */
  isOut: boolean;
  cancelDelay: Cancel | undefined;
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
  /** Unset for a queue that does not outlive a restart. */
  readonly #table: Table | undefined;
  /** Called when a delay is over. It must call `release`. */
  readonly #onDue: () => void;
  readonly #returned = new Map<Entry, Returned>();
  #due: Returned[] = [];

  constructor(monitor: Monitor, storage: Storage | undefined, backlog: Backlog, onDue: () => void) {
    this.#monitor = monitor;
    this.#backlog = backlog;
    this.#table = storage && new Table(storage, `retries.${backlog.id}`);
    this.#onDue = onDue;
  }

  /** Loads the stored counts and delays, and returns whether there were any. */
  recover(): boolean {
    const stored = unlessDamaged(() => [...(this.#table?.rows() ?? [])]) ?? [];
    const rows = new Map(stored.map(({ key, value }) => [key, numbersIn(value.toString())]));
    const ends = new Map<number, number>();
    for (const [level, sequence] of stored.map(({ key }) => numbersIn(key))) {
      ends.set(level, Math.max(ends.get(level) ?? 0, sequence + 1));
    }
    for (const lane of this.#backlog.lanes) {
      // They have all been delivered, so they are at the front.
      const taken: Entry[] = [];
      unlessDamaged(() => {
        while (lane.depth > 0 && sequenceOf(lane.head()) < (ends.get(lane.level) ?? 0)) {
          taken.push(this.#backlog.take(lane));
        }
      });
      for (const entry of taken.reverse()) {
        const [count, dueAt] = rows.get(keyOf({ lane, entry })) ?? [0, 0];
        if (rows.delete(keyOf({ lane, entry }))) this.#track(lane, entry, count, dueAt);
        else this.#backlog.restore(lane, entry);
      }
    }
    for (const key of rows.keys()) this.#table?.delete(key);
    return this.#returned.size > 0;
  }

  countOf(entry: Entry): number {
    return this.#returned.get(entry)?.count ?? 0;
  }

  /** Puts a taken entry back in its place in the backlog, at `dueAt` if that is still to come. */
  restore(lane: Lane, entry: Entry, count: number, dueAt: number): void {
    this.#table?.put(keyOf({ lane, entry }), Buffer.from(`${count}/${dueAt}`));
    this.#track(lane, entry, count, dueAt);
  }

  /** Puts back those whose delay is over. */
  release(): void {
    const due = this.#due.splice(0).filter(({ entry }) => this.#returned.has(entry));
    this.delayed -= due.length;
    for (const returned of due) {
      returned.cancelDelay = undefined;
      this.#backlog.restore(returned.lane, returned.entry);
    }
  }

  setOut(entry: Entry, isOut: boolean): void {
    const returned = this.#returned.get(entry);
    if (returned) returned.isOut = isOut;
  }

  /** The message has left the queue. */
  forget(entry: Entry): void {
    const returned = this.#returned.get(entry);
    if (!returned) return;
    this.#returned.delete(entry);
    this.#table?.delete(keyOf(returned));
  }

  /** Drops the delayed messages, and the counts of those that a purge of the backlog drops. */
  purge(): void {
    for (const { lane, entry, isOut, cancelDelay } of this.#returned.values()) {
      cancelDelay?.();
      if (cancelDelay) lane.settle(entry, false);
      if (!isOut) this.forget(entry);
    }
    this.delayed = 0;
  }

  stop(): void {
    for (const { cancelDelay } of this.#returned.values()) cancelDelay?.();
    this.#due = [];
  }

  destroy(): void {
    this.stop();
    for (const entry of this.#returned.keys()) this.forget(entry);
  }

  #track(lane: Lane, entry: Entry, count: number, dueAt: number): void {
    const { clock, scheduler } = this.#monitor;
    const returned: Returned = { lane, entry, count, isOut: false, cancelDelay: undefined };
    this.#returned.set(entry, returned);
    if (dueAt <= clock.now()) {
      this.#backlog.restore(lane, entry);
      return;
    }
    this.delayed++;
    returned.cancelDelay = clock.at(dueAt, () => {
      // A lane sorts what comes back, so those that are due together go back together.
      if (this.#due.push(returned) === 1) scheduler.soon(() => this.#due.length > 0 && this.#onDue());
    });
  }
}

function numbersIn(text: string): [number, number] {
  return text.split('/').map(Number) as [number, number];
}

function keyOf({ lane, entry }: Pick<Returned, 'lane' | 'entry'>): string {
  return `${lane.level}/${sequenceOf(entry)}`;
}
