import type { Batch, Storage, StorageWriter } from '../../broker/storage.js';
import { Table } from '../../broker/table.js';

/** About how much one row adds to a commit. */
const ROW_BYTES = 64;

/** State that lives in memory and is copied to the store. */
export interface SnapshotSource {
  readonly key: string;
  /** Its present state, or `undefined` to remove its row. */
  snapshot(): Buffer | undefined;
}

/** A table of states that change many times between commits. Each is encoded once per commit, when that begins. */
export class Snapshots implements StorageWriter {
  readonly #storage: Storage;
  readonly #table: Table;
  readonly #changed = new Set<SnapshotSource>();

  constructor(storage: Storage, name: string) {
    this.#storage = storage;
    this.#table = new Table(storage, name);
  }

  /** For the start, before anything has changed. */
  rows(): Iterable<{ readonly key: string; readonly value: Buffer }> {
    return this.#table.rows();
  }

  changed(source: SnapshotSource): void {
    if (this.#changed.has(source)) return;
    this.#changed.add(source);
    this.#storage.enlist(this, ROW_BYTES);
  }

  write(batch: Batch): void {
    for (const source of this.#changed) {
      const value = source.snapshot();
      if (value) this.#table.put(source.key, value);
      else this.#table.delete(source.key);
    }
    this.#changed.clear();
    this.#table.write(batch);
  }
}
