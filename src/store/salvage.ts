// Reads an lmdb file without lmdb, trusting nothing but each record's checksum. The offsets are those of MDB_page and
// MDB_node in lmdb's mdb.c, on a 64-bit machine.
//
// lmdb never overwrites a page in use: a change writes a new copy, and the old one stays until its place is needed.
// So what the index no longer leads to is looked for in every page of the file, and the latest copy is taken.

import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { isIntact } from './checksum.js';
import { Meta, newestMeta, PageLayout, word } from './meta-pages.js';

const USUAL_PAGE_BYTES = 4096;
const MAGIC = 0xbeefc0de;
const BEFORE_ALL = Buffer.alloc(0);
const AFTER_ALL = Buffer.of(0xff);

/** The keys from `start`, up to but not including `end`. */
interface Range {
  readonly start: Buffer;
  readonly end: Buffer;
}

type StoredRecord = readonly [key: Buffer, value: Buffer];

export class Salvage {
  /** Keys whose value fails its checksum, in every copy. */
  lostKeys: Buffer[] = [];
  /** How many parts of the index cannot be read. */
  unreadableParts = 0;
  /** How many records were found without the index. They may be out of date, or deleted since. */
  strays = 0;
  readonly #file: number;
  readonly #fileBytes: number;
  /** The keys that the index does not lead to, which `#search` looks for. */
  readonly #holes: Range[] = [];
  /** The hole that the walk is in, the last key that it has found, and how many. */
  #hole: { readonly start: Buffer; end: Buffer } | undefined;
  #lastKey: Buffer = BEFORE_ALL;
  #indexed = 0;
  #pageBytes = USUAL_PAGE_BYTES;

  constructor(path: string) {
    this.#file = openSync(path, 'r');
    this.#fileBytes = fstatSync(this.#file).size;
  }

  /** A key may come twice, and then the later value counts. */
  *records(): Generator<StoredRecord> {
    try {
      const { meta, isNewest } = this.#findMeta();
      const whole = { start: BEFORE_ALL, end: AFTER_ALL };
      if (meta) yield* this.#walk(word(meta, Meta.mainRoot), whole, []);
      else this.#holes.push(whole);
      // A page that understates how many keys it has looks sound, so the missing ones may be anywhere.
      if (meta && this.unreadableParts === 0 && this.#indexed < word(meta, Meta.mainEntries)) {
        this.#holes.push(whole);
        this.unreadableParts++;
      }
      if (!isNewest) this.unreadableParts++;
      const newerThan = isNewest || !meta ? Infinity : word(meta, Meta.transaction);
      if (this.#holes.length > 0 || !isNewest) yield* this.#search(newerThan);
    } finally {
      closeSync(this.#file);
    }
  }

  readonly #read = (position: number, length: number): Buffer => {
    if (!(position >= 0 && position + length <= this.#fileBytes)) throw new RangeError('it lies outside the file');
    const bytes = Buffer.allocUnsafe(length);
    readSync(this.#file, bytes, 0, length, position);
    return bytes;
  };

  #findMeta(): { meta: Buffer | undefined; isNewest: boolean } {
    const places = [0, USUAL_PAGE_BYTES, 16_384, 65_536];
    const metas = places.flatMap((position) => attempt(() => this.#read(position, Meta.bytes)) ?? []).filter(isMeta);
    const [meta] = metas.sort((a, b) => word(b, Meta.transaction) - word(a, Meta.transaction));
    this.#pageBytes = meta?.readUInt32LE(Meta.pageSize) ?? USUAL_PAGE_BYTES;
    return { meta, isNewest: metas.length > 1 && attempt(() => newestMeta(this.#read)) !== undefined };
  }

  *#walk(number: number, range: Range, above: readonly number[]): Generator<StoredRecord> {
    const page = above.includes(number) ? undefined : attempt(() => this.#page(number));
    const children = page?.kind === PageLayout.branch ? attempt(() => childrenOf(page.nodes, range)) : undefined;
    if (children) for (const child of children) yield* this.#walk(child.number, child, [...above, number]);
    else if (page?.kind === PageLayout.leaf) yield* this.#leaf(page.nodes, range);
    else this.#openHole();
  }

  *#leaf(nodes: readonly Buffer[], range: Range): Generator<StoredRecord> {
    const keys = nodes.map((node) => attempt(() => keyOf(node)) ?? BEFORE_ALL);
    if (!keys.every((key, slot) => holds(range, key) && key.compare(keys[slot - 1] ?? BEFORE_ALL) > 0)) {
      this.#openHole();
      return;
    }
    if (this.#hole) this.#hole.end = keys[0] as Buffer;
    this.#hole = undefined;
    this.#lastKey = keys.at(-1) as Buffer;
    this.#indexed += keys.length;
    for (const [slot, key] of keys.entries()) {
      const record = this.#record(nodes[slot] as Buffer);
      if (record) yield record;
      else {
        this.lostKeys.push(key);
        this.#holes.push({ start: key, end: Buffer.concat([key, Buffer.of(0)]) });
      }
    }
  }

  /** It reaches from one sound leaf to the next. The keys in a branch cannot bound it: they may be what is damaged. */
  #openHole(): void {
    if (this.#hole) return;
    this.#hole = { start: this.#lastKey, end: AFTER_ALL };
    this.#holes.push(this.#hole);
    this.unreadableParts++;
  }

  /** Goes through every page for the latest copy of each key in a hole, or written after that transaction. */
  *#search(newerThan: number): Generator<StoredRecord> {
    const latest = new Map<string, { transaction: number; number: number; slot: number }>();
    for (let number = 2; (number + 1) * this.#pageBytes <= this.#fileBytes; number++) {
      const page = attempt(() => this.#page(number));
      if (page?.kind !== PageLayout.leaf) continue;
      const { transaction, nodes } = page;
      for (const [slot, node] of nodes.entries()) {
        const key = attempt(() => keyOf(node));
        if (!key || !(transaction > newerThan || this.#holes.some((hole) => holds(hole, key)))) continue;
        const name = key.toString('latin1');
        const isLater = transaction > (latest.get(name)?.transaction ?? -Infinity);
        if (isLater && this.#record(node)) latest.set(name, { transaction, number, slot });
      }
    }
    this.strays = latest.size;
    this.lostKeys = this.lostKeys.filter((key) => !latest.has(key.toString('latin1')));
    for (const { number, slot } of latest.values())
      yield this.#record(this.#page(number)?.nodes[slot] as Buffer) as StoredRecord;
  }

  #page(number: number): { kind: number; transaction: number; nodes: Buffer[] } | undefined {
    const page = this.#read(number * this.#pageBytes, this.#pageBytes);
    const count = page.readUInt16LE(PageLayout.slotBytes) >> 1;
    if (word(page, 0) !== number || count === 0) return undefined;
    const nodeAt = (_: unknown, slot: number): Buffer =>
      page.subarray(PageLayout.headerBytes + page.readUInt16LE(PageLayout.headerBytes + slot * 2));
    const kind = page.readUInt16LE(PageLayout.flags) & (PageLayout.branch | PageLayout.leaf);
    return {
      kind,
      transaction: word(page, PageLayout.transaction),
      nodes: kind ? Array.from({ length: count }, nodeAt) : [],
    };
  }

  #record(node: Buffer): StoredRecord | undefined {
    return attempt(() => {
      const key = keyOf(node);
      const size = node.readUInt32LE(0);
      const data = node.subarray(8 + key.length);
      const isBig = node.readUInt16LE(4) === PageLayout.bigData;
      const value = isBig
        ? this.#read(word(data, 0) * this.#pageBytes + PageLayout.headerBytes, size)
        : data.subarray(0, size);
      return isIntact(key, value) ? ([key, value] as const) : undefined;
    });
  }
}

function isMeta(page: Buffer): boolean {
  const pageBytes = page.readUInt32LE(Meta.pageSize);
  return (
    page.readUInt32LE(PageLayout.headerBytes) === MAGIC && pageBytes >= 512 && Number.isInteger(Math.log2(pageBytes))
  );
}

function keyOf(node: Buffer): Buffer {
  return node.subarray(8, 8 + node.readUInt16LE(6));
}

function holds({ start, end }: Range, key: Buffer): boolean {
  return key.length > 0 && key.compare(start) >= 0 && key.compare(end) < 0;
}

/** Each node but the first has the lowest key of its child. Returns nothing if they are out of order. */
function childrenOf(nodes: readonly Buffer[], range: Range): (Range & { number: number })[] | undefined {
  const bounds = [range.start, ...nodes.slice(1).map(keyOf), range.end];
  const children = nodes.map((node, index) => {
    return { number: node.readUIntLE(0, 6), start: bounds[index] as Buffer, end: bounds[index + 1] as Buffer };
  });
  return children.every(({ start, end }) => start.compare(end) < 0) ? children : undefined;
}

/** Any number in a damaged page may point anywhere, and a failing disk may refuse the read. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
