import { createHash } from 'node:crypto';
import { isLoss, orLoss } from './backlog/unless-damaged.js';
import { type Batch, KeySpace, type Storage, type StorageWriter } from './storage.js';

const MAX_KEY_BYTES = 1024;

/** UTF-8 never holds this byte, so it sorts after every key that shares a prefix. */
const AFTER_TEXT = Buffer.of(0xff);
const NEXT = Buffer.of(0);

/** A row's bytes, or what makes them when they are needed. */
type Value = Buffer | (() => Buffer);

export interface Row {
  /** Pass it as `after` to go on from this row. */
  readonly position: Buffer;
  /** Cut short and hashed past 1 KiB: a value whose key may be that long should hold the key too. */
  readonly key: string;
  readonly value: Buffer;
}

/** A named, durable map of strings to bytes, ordered by key. Its changes join the store's next commit. */
export class Table implements StorageWriter {
  readonly #storage: Storage;
  readonly #prefix: Buffer;
  readonly #isVital: boolean;
  readonly #unwritten = new Map<string, Value | null>();
  /** Those of the unwritten changes that came through `reclaim`. */
  readonly #reclaiming = new Set<string>();
  readonly #unflushed = new Map<string, readonly [key: string, value: Buffer | null]>();

  /**
   * A damaged row is deleted by the read that finds it, or it would fail every later backup. With `isVital` it stays,
   * and is an error in `rows` too, since to go on without it would lose more than that row.
   */
  constructor(storage: Storage, name: string, { isVital = false } = {}) {
    this.#isVital = isVital;
    this.#storage = storage;
    this.#prefix = Buffer.concat([Buffer.of(KeySpace.table), Buffer.from(name), NEXT]);
  }

  /** Sees changes that are not yet committed. */
  get(key: string): Buffer | undefined {
    return this.#read(shorten(key));
  }

  /** Whether the row has a change that is not yet on the disk. */
  isChanging(key: string): boolean {
    return this.#unwritten.has(shorten(key)) || this.#unflushed.has(shorten(key));
  }

  /** Bytes must not change afterwards. A function suits a row that changes many times before one commit. */
  put(key: string, value: Value): void {
    this.#change(shorten(key), value);
  }

  delete(key: string): void {
    this.#change(shorten(key), null);
  }

  /** Deletes a row, or puts a `smaller` value in it, even when the disk is too full for the rest of the commit. */
  reclaim(key: string, smaller: Buffer | null = null): void {
    this.#change(shorten(key), smaller, true);
  }

  /**
   * The rows whose keys start with `prefix`, read a few at a time, so that it is safe to pause between them.
   * Values are current and deleted rows are left out, but a new key appears only once it is committed.
   * A damaged row, which the store reports, is left out too, unless the table is vital.
   */
  *rows(prefix = '', after?: Buffer): Generator<Row> {
    const end = Buffer.concat([this.#encode(prefix), AFTER_TEXT]);
    let start = after ? Buffer.concat([after, NEXT]) : this.#encode(prefix);
    for (let limit = 16; ; limit = Math.min(limit * 2, 512)) {
      const positions = this.#storage.keys({ start, end, limit });
      for (const position of positions) {
        const key = position.toString(undefined, this.#prefix.length);
        const value = this.#isVital ? this.#read(key) : orLoss(() => this.#read(key));
        if (value instanceof Buffer) yield { position, key, value };
      }
      if (positions.length < limit) return;
      start = Buffer.concat([positions.at(-1) as Buffer, NEXT]);
    }
  }

  write(batch: Batch): void {
    if (this.#unwritten.size === 0) return;
    const changes = Array.from(this.#unwritten, ([key, value]) => [key, bytesOf(value)] as const);
    this.#unwritten.clear();
    for (const change of changes) {
      const [key, value] = change;
      const target = this.#reclaiming.has(key) ? batch.reclaiming : batch;
      if (value) target.put(this.#encode(key), value);
      else target.delete(this.#encode(key));
      this.#unflushed.set(key, change);
    }
    this.#reclaiming.clear();
    batch.afterFlush(() => {
      for (const change of changes) if (this.#unflushed.get(change[0]) === change) this.#unflushed.delete(change[0]);
    });
  }

  #change(key: string, value: Value | null, reclaims = false): void {
    this.#unwritten.set(key, value);
    if (reclaims) this.#reclaiming.add(key);
    else this.#reclaiming.delete(key);
    this.#storage.enlist(this, key.length + (value instanceof Buffer ? value.length : 0));
  }

  #read(key: string): Buffer | undefined {
    const changed = this.#unwritten.has(key) ? this.#unwritten.get(key) : this.#unflushed.get(key)?.[1];
    if (changed !== undefined) return bytesOf(changed) ?? undefined;
    try {
      return this.#storage.get(this.#encode(key));
    } catch (error) {
      if (isLoss(error) && !this.#isVital) this.#change(key, null, true);
      throw error;
    }
  }

  #encode(key: string): Buffer {
    const bytes = Buffer.allocUnsafe(this.#prefix.length + Buffer.byteLength(key));
    bytes.write(key, this.#prefix.copy(bytes));
    return bytes;
  }
}

/** Compares two keys in the order of a table's rows. */
export function compareKeys(a: string, b: string): number {
  return Buffer.compare(Buffer.from(shorten(a)), Buffer.from(shorten(b)));
}

function bytesOf(value: Value | null): Buffer | null {
  return typeof value === 'function' ? value() : value;
}

function shorten(key: string): string {
  if (key.length * 3 <= MAX_KEY_BYTES || Buffer.byteLength(key) <= MAX_KEY_BYTES) return key;
  return Buffer.from(key).toString(undefined, 0, MAX_KEY_BYTES) + createHash('sha256').update(key).digest('base64url');
}
