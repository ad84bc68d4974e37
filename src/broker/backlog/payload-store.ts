// A large message or payload is stored once, as a blob, however many queues or sessions hold it:
//
//   KeySpace.blob,          blob id u48, chunk u16    -> a piece of its bytes
//   KeySpace.blobReference, blob id u48, record key   -> nothing: that page or row points here
//   KeySpace.blobSuspect,   blob id u48               -> nothing: a reference has gone, and it may have been the last
//
// References are keys rather than a count, so that releasing one twice, as after a crash, does no harm.

import { type Batch, type Changes, KeySpace, type Storage, type StorageWriter } from '../storage.js';
import { MAX_PAGE_BYTES } from './page.js';
import { unlessDamaged } from './unless-damaged.js';

const NOTHING = Buffer.alloc(0);
const MAX_ID = 2 ** 48 - 1;
const CHECKS_PER_COMMIT = 256;

/** A blob with a reference that is not on disk yet. */
interface Pending {
  /** Its bytes, until they are on disk. */
  parts: readonly Buffer[] | undefined;
  /** While it has `parts`: how many chunks and references have been written. */
  chunks: number;
  references: number;
  /** Calls of `reserve` that have yet to be followed up. */
  reserved: number;
}

export class PayloadStore implements StorageWriter {
  readonly #storage: Storage;
  readonly #ids = new WeakMap<object, number>();
  readonly #pending = new Map<number, Pending>();
  readonly #suspects = new Set<number>();
  /** Suspects with a release that is not committed yet: what is on disk cannot clear them. */
  readonly #released = new Set<number>();
  /** Their deletion is not committed yet. */
  readonly #deleted = new Set<number>();
  /** Those who share a blob tend to read it one after another. */
  #lastRead: { id: number; bytes: WeakRef<Buffer> } | undefined;
  #lastId: number;

  constructor(storage: Storage) {
    this.#storage = storage;
    const suspects = storage.keys({ ...between(KeySpace.blobSuspect, 0, MAX_ID), limit: Infinity });
    for (const suspect of suspects) this.#suspect(idOf(suspect));
    const { start, end } = between(KeySpace.blob, 0, MAX_ID);
    const [last] = storage.keys({ start: end, end: start, limit: 1, reverse: true });
    this.#lastId = Math.max(idOf(last), idOf(suspects.at(-1)));
  }

  /**
   * Returns the id under which these bytes can be read from now on. All who pass the same `source` share one blob.
   * `hold` or `cancel` must follow.
   */
  reserve(source: object, parts: readonly Buffer[]): number {
    let id = this.#ids.get(source) ?? 0;
    let pending = this.#pending.get(id);
    if (!pending) {
      const isStored = id > 0 && !this.#deleted.has(id) && this.#hasKeys(KeySpace.blob, id) === true;
      if (!isStored) id = ++this.#lastId;
      pending = { parts: isStored ? undefined : parts, chunks: 0, references: 0, reserved: 0 };
      this.#ids.set(source, id);
      this.#pending.set(id, pending);
    }
    pending.reserved++;
    return id;
  }

  cancel(id: number): void {
    (this.#pending.get(id) as Pending).reserved--;
  }

  /** Notes that the record at `holder` points to a blob, which is stored if need be. Pass on `committed`. */
  hold(batch: Batch, id: number, holder: Buffer): void {
    const pending = this.#pending.get(id) as Pending;
    for (const part of (pending.chunks === 0 && pending.parts) || []) {
      for (let start = 0; start < part.length; start += MAX_PAGE_BYTES) {
        batch.put(chunkKey(id, pending.chunks++), part.subarray(start, start + MAX_PAGE_BYTES));
      }
    }
    pending.reserved--;
    pending.references++;
    batch.put(key(KeySpace.blobReference, id, holder), NOTHING);
  }

  /** Call it after deleting the record at `holder`. */
  release(changes: Changes, id: number, holder: Buffer): void {
    const pending = this.#pending.get(id);
    if (!pending?.parts) {
      changes.put(key(KeySpace.blobSuspect, id), NOTHING);
      this.#suspect(id);
    } else if (--pending.references === 0) {
      while (pending.chunks > 0) changes.delete(chunkKey(id, --pending.chunks));
    }
    changes.delete(key(KeySpace.blobReference, id, holder));
  }

  /** It is empty if the blob is missing. */
  read(id: number): Buffer {
    const known = this.#lastRead?.id === id ? this.#lastRead.bytes.deref() : undefined;
    if (known) return known;
    const chunks = this.#pending.get(id)?.parts ?? this.#chunkKeys(id).map((at) => this.#storage.get(at) as Buffer);
    const bytes = Buffer.concat(chunks);
    this.#lastRead = { id, bytes: new WeakRef(bytes) };
    return bytes;
  }

  write({ reclaiming }: Batch): void {
    let checks = 0;
    for (const id of this.#suspects) {
      if (++checks > CHECKS_PER_COMMIT) break;
      const isHeld = this.#hasKeys(KeySpace.blobReference, id) !== false;
      if (this.#pending.has(id) || (isHeld && this.#released.has(id))) continue;
      if (!isHeld) {
        for (const chunk of unlessDamaged(() => this.#chunkKeys(id)) ?? []) reclaiming.delete(chunk);
        this.#deleted.add(id);
      }
      reclaiming.delete(key(KeySpace.blobSuspect, id));
      this.#suspects.delete(id);
    }
    if (this.#suspects.size > 0) this.#storage.enlistProgress(this);
  }

  committed(): void {
    for (const [id, pending] of this.#pending) {
      if (pending.reserved === 0) this.#pending.delete(id);
      if (pending.reserved === 0 || pending.chunks > 0) pending.parts = undefined;
    }
    this.#released.clear();
    this.#deleted.clear();
  }

  /** `undefined` if damage hides the answer. */
  #hasKeys(space: number, id: number): boolean | undefined {
    return unlessDamaged(() => this.#storage.keys({ ...between(space, id, id + 1), limit: 1 }).length > 0);
  }

  #suspect(id: number): void {
    this.#suspects.add(id);
    this.#released.add(id);
    this.#storage.enlistProgress(this);
  }

  #chunkKeys(id: number): Buffer[] {
    return this.#storage.keys({ ...between(KeySpace.blob, id, id + 1), limit: Infinity });
  }
}

function key(space: number, id: number, rest: Uint8Array = NOTHING): Buffer {
  const bytes = Buffer.alloc(7 + rest.length, space);
  bytes.set(rest, bytes.writeUIntBE(id, 1, 6));
  return bytes;
}

function chunkKey(id: number, chunk: number): Buffer {
  return key(KeySpace.blob, id, Uint8Array.of(chunk >> 8, chunk));
}

function between(space: number, fromId: number, toId: number): { start: Buffer; end: Buffer } {
  return { start: key(space, fromId), end: key(space, toId) };
}

function idOf(blobKey: Buffer | undefined): number {
  return blobKey?.readUIntBE(1, 6) ?? 0;
}
