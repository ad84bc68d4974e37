import type { Storage } from '../../broker/storage.js';
import { Table } from '../../broker/table.js';
import type { Monitor } from '../../monitor/monitor.js';
import { readOrSkip } from './read-or-skip.js';

/** Stored counts by name. A count of 0 takes no room. */
export class Counters {
  readonly #monitor: Monitor;
  readonly #table: Table;

  constructor(storage: Storage, monitor: Monitor, name: string) {
    this.#monitor = monitor;
    this.#table = new Table(storage, name);
  }

  get(name: string): number {
    return Number(readOrSkip(this.#monitor, () => this.#table.get(name)) ?? 0);
  }

  /** Returns the new count. */
  add(name: string, change: number): number {
    const count = this.get(name) + change;
    if (count > 0) this.#table.put(name, Buffer.from(String(count)));
    else this.#table.delete(name);
    return count;
  }
}
