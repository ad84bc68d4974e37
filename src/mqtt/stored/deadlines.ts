import type { Storage } from '../../broker/storage.js';
import { Table } from '../../broker/table.js';
import type { Cancel } from '../../monitor/clock.js';
import type { Monitor } from '../../monitor/monitor.js';
import { readOrSkip } from './read-or-skip.js';

/** Taking a message out of the store and accounting for it costs about as much as so many publishes. */
const COST = 2;

/** Enough for any date, so that keys sort by time. */
const TIME_DIGITS = 16;

/** Any number of stored deadlines, with one timer and none of them in memory. */
export class Deadlines {
  readonly #storage: Storage;
  readonly #monitor: Monitor;
  readonly #table: Table;
  readonly #due: (name: string) => void;
  #wakesAt = Infinity;
  #cancel: Cancel | undefined;
  #isStopped = false;

  constructor(storage: Storage, monitor: Monitor, name: string, due: (name: string) => void) {
    this.#storage = storage;
    this.#monitor = monitor;
    this.#table = new Table(storage, name);
    this.#due = due;
    this.#wakeAt(0);
  }

  add(time: number, name: string): void {
    if (time === Infinity) return;
    this.#table.put(keyOf(time, name), Buffer.from(name));
    this.#wakeAt(time);
  }

  remove(time: number, name: string): void {
    if (time !== Infinity) this.#table.delete(keyOf(time, name));
  }

  stop(): void {
    this.#isStopped = true;
    this.#cancel?.();
  }

  #wakeAt(time: number): void {
    if (time >= this.#wakesAt || this.#isStopped) return;
    this.#cancel?.();
    this.#wakesAt = time;
    this.#cancel = this.#monitor.clock.at(time, () => {
      this.#wakesAt = Infinity;
      // A table lists only committed keys.
      this.#storage.whenDurable((stored) => {
        if (this.#isStopped) return;
        if (stored) readOrSkip(this.#monitor, () => this.#run());
        else this.#wakeAt(0);
      });
    });
  }

  #run(): void {
    const { clock, scheduler } = this.#monitor;
    const now = clock.now();
    for (const { key, value } of this.#table.rows()) {
      const time = Number(key.slice(0, TIME_DIGITS));
      if (time > now || scheduler.pauseReason('move')) {
        this.#wakeAt(time);
        return;
      }
      scheduler.charge('move', COST);
      this.#table.delete(key);
      this.#due(value.toString());
    }
  }
}

function keyOf(time: number, name: string): string {
  return String(Math.ceil(time)).padStart(TIME_DIGITS, '0') + name;
}
