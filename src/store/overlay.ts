import type { KeyRange } from '../broker/storage.js';
import type { Change } from './change-list.js';
import type { Database } from './disk.js';

/** Up to this many new keys are put in their places one by one, rather than by sorting all. */
const FEW_KEYS = 32;

/** The changes that are only in the journal, laid over the database. The journal's size bounds them. */
export class Overlay {
  readonly #database: Database;
  /** By key, as Latin-1, which sorts as the bytes do. */
  readonly #changes = new Map<string, Change>();
  #sorted: string[] = [];
  #unsorted: string[] = [];

  constructor(database: Database) {
    this.#database = database;
  }

  get isEmpty(): boolean {
    return this.#changes.size === 0;
  }

  /** The last change to each key. */
  changes(): Change[] {
    return [...this.#changes.values()];
  }

  has(key: Buffer): boolean {
    return this.#changes.has(key.toString('latin1'));
  }

  add(changes: readonly Change[]): void {
    for (const change of changes) {
      const name = change.key.toString('latin1');
      const { size } = this.#changes;
      if (this.#changes.set(name, change).size > size) this.#unsorted.push(name);
    }
  }

  /** Forgets the changes that the database now holds, and keeps any that came after them. */
  remove(stored: readonly Change[]): void {
    if (stored.length === 0) return;
    const gone = new Set(stored);
    for (const [name, change] of this.#changes) if (gone.has(change)) this.#changes.delete(name);
    this.#sorted = [];
    this.#unsorted = [...this.#changes.keys()];
  }

  /** The caller's own copy, since the memory of a change is used again. */
  get(key: Buffer): Buffer | undefined {
    const change = this.isEmpty ? undefined : this.#changes.get(key.toString('latin1'));
    return change ? change.value && Buffer.from(change.value) : this.#database.get(key);
  }

  keys(range: KeyRange): Buffer[] {
    if (this.isEmpty) return this.#database.keys(range);
    const { limit, reverse = false } = range;
    const names = this.#sortedNames();
    const [start, end] = [range.start.toString('latin1'), range.end.toString('latin1')];
    const from = reverse ? rankOf(names, `${end}\0`) : rankOf(names, start);
    const to = reverse ? rankOf(names, `${start}\0`) : rankOf(names, end);
    if (from >= to) return this.#database.keys(range);

    const keys = this.#unchangedKeys(range);
    for (let step = 0, found = 0; step < to - from && found < limit; step++) {
      const name = names[reverse ? to - 1 - step : from + step] as string;
      if (!this.#changes.get(name)?.value) continue;
      keys.push(Buffer.from(name, 'latin1'));
      found++;
    }
    return keys.sort((a, b) => (reverse ? b.compare(a) : a.compare(b))).slice(0, limit);
  }

  /** At least `limit` of the database's keys that no change hides, if it has as many. */
  #unchangedKeys(range: KeyRange): Buffer[] {
    for (let limit = range.limit; ; limit *= 4) {
      const stored = this.#database.keys({ ...range, limit });
      const keys = stored.filter((key) => !this.has(key));
      if (keys.length >= range.limit || stored.length < limit) return keys;
    }
  }

  #sortedNames(): string[] {
    const added = this.#unsorted.splice(0);
    if (added.length > FEW_KEYS) this.#sorted = this.#sorted.concat(added).sort();
    else for (const name of added) this.#sorted.splice(rankOf(this.#sorted, name), 0, name);
    return this.#sorted;
  }
}

/** How many of the sorted names come before this one. */
function rankOf(names: readonly string[], name: string): number {
  let [low, high] = [0, names.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((names[middle] as string) < name) low = middle + 1;
    else high = middle;
  }
  return low;
}
