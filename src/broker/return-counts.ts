// Rows of the table `retries.<queue id>`. A consumer may give back all that it holds at once, so a row is for a block
// of consecutive messages, and lists those of them that have come back:
//
//   key = level/first sequence number      value = (place in the block u8, times returned u32, due again f64)*

import { ByteReader } from '../message/byte-reader.js';
import { ByteWriter } from '../message/byte-writer.js';
import { type Entry, type Lane, type Position, sequenceOf } from './backlog/lane.js';
import { unlessDamaged } from './backlog/unless-damaged.js';
import type { Table } from './table.js';

const BLOCK_SIZE = 64;
const LEVELS = 256;
const BYTES_EACH = 13;

/** A message that has come back from a consumer. */
export interface Returned {
  readonly lane: Lane;
  readonly entry: Entry;
  readonly count: number;
  readonly dueAt: number;
  /** `out`: with a consumer again, or on its way to becoming a dead letter. */
  state: 'delayed' | 'waiting' | 'out';
}

export interface StoredCount extends Position {
  readonly count: number;
  readonly dueAt: number;
}

class Block {
  /** By place in the block. */
  readonly returned = new Map<number, Returned>();
  /** The table will ask for its row. */
  isChanged = false;

  constructor(readonly key: string) {}

  encode(): Buffer {
    this.isChanged = false;
    const out = new ByteWriter(this.returned.size * BYTES_EACH);
    for (const [place, { count, dueAt }] of this.returned) {
      out.u8(place);
      out.u32(count);
      out.f64(dueAt);
    }
    return out.take();
  }
}

/** The messages of one queue that have come back, in memory and in the store. */
export class ReturnCounts {
  /** Unset for a queue that does not outlive a restart. */
  readonly #table: Table | undefined;
  readonly #blocks = new Map<number, Block>();

  constructor(table: Table | undefined) {
    this.#table = table;
  }

  /** Takes what an earlier run stored out of the table. What is `set` again in this turn stays stored. */
  takeStored(): StoredCount[] {
    const stored: StoredCount[] = [];
    for (const { key, value } of unlessDamaged(() => [...(this.#table?.rows() ?? [])]) ?? []) {
      const [level, first] = key.split('/').map(Number) as [number, number];
      const row = new ByteReader(value);
      for (let left = value.length; left > 0; left -= BYTES_EACH) {
        stored.push({ level, sequence: first + row.u8(), count: row.u32(), dueAt: row.f64() });
      }
      this.#table?.delete(key);
    }
    return stored;
  }

  get(lane: Lane, entry: Entry): Returned | undefined {
    return this.#blocks.get(blockOf(lane, entry))?.returned.get(placeOf(entry));
  }

  *all(): Generator<Returned> {
    for (const block of this.#blocks.values()) yield* block.returned.values();
  }

  set(returned: Returned): void {
    const { lane, entry } = returned;
    let block = this.#blocks.get(blockOf(lane, entry));
    if (!block) {
      block = new Block(`${lane.level}/${sequenceOf(entry) - placeOf(entry)}`);
      this.#blocks.set(blockOf(lane, entry), block);
    }
    block.returned.set(placeOf(entry), returned);
    this.#store(block);
  }

  delete(lane: Lane, entry: Entry): void {
    const block = this.#blocks.get(blockOf(lane, entry));
    if (!block?.returned.delete(placeOf(entry))) return;
    if (block.returned.size > 0) {
      this.#store(block);
      return;
    }
    this.#blocks.delete(blockOf(lane, entry));
    this.#table?.delete(block.key);
  }

  clear(): void {
    for (const { key } of this.#blocks.values()) this.#table?.delete(key);
    this.#blocks.clear();
  }

  #store(block: Block): void {
    if (block.isChanged) return;
    block.isChanged = true;
    this.#table?.put(block.key, () => block.encode());
  }
}

function blockOf({ level }: Lane, entry: Entry): number {
  return Math.floor(sequenceOf(entry) / BLOCK_SIZE) * LEVELS + level;
}

function placeOf(entry: Entry): number {
  return sequenceOf(entry) % BLOCK_SIZE;
}
