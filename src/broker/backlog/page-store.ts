import type { Clock } from '../../monitor/clock.js';
import { type Batch, type Changes, DamagedError, type Storage } from '../storage.js';
import { Kind, recordKey } from './lane-keys.js';
import { Page } from './page.js';
import type { PayloadStore } from './payload-store.js';
import { Sweeper } from './sweeper.js';

const CACHE_BYTES = 24 * 1024 * 1024;

/** About what a decoded message costs beside its bytes. */
const MESSAGE_OBJECT_BYTES = 96;

/** Reads and writes the pages of all lanes, and bounds how much of them is in memory at once. */
export class PageStore {
  readonly sweeper: Sweeper;
  readonly #payloads: PayloadStore;
  /** Oldest first. */
  readonly #cached = new Set<Page>();
  #cachedBytes = 0;

  constructor(
    readonly storage: Storage,
    readonly clock: Clock,
    payloads: PayloadStore,
  ) {
    this.#payloads = payloads;
    this.sweeper = new Sweeper(storage, this.#payloads);
  }

  /** The stored page that starts at `first`. With `decode`, its messages are loaded too, but never a blob. */
  open(lane: Buffer, first: number, decode: boolean): Page {
    const packed = this.storage.get(recordKey(lane, first, Kind.page));
    const value = packed ?? this.#value(recordKey(lane, first, Kind.pointer));
    const page = Page.stored(first, value, !packed);
    if (decode && packed) this.#decode(page, value);
    return page;
  }

  /** Brings in the messages of a page that has none in memory. */
  load(lane: Buffer, page: Page): void {
    this.#decode(page, this.#value(keyOf(lane, page)));
  }

  /** Lets go of a stored page's messages. */
  unload(page: Page): void {
    if (page.state !== 'stored') return;
    if (this.#cached.delete(page)) this.#cachedBytes -= weightOf(page);
    page.messages = undefined;
  }

  put(batch: Batch, lane: Buffer, page: Page): void {
    const key = keyOf(lane, page);
    const shared = page.isPointer && page.messages?.[0];
    if (shared) {
      page.blobId = this.#payloads.reserve(shared, [shared.head, shared.body]);
      this.#payloads.hold(batch, page.blobId, key);
    }
    batch.put(key, (out) => page.encode(out));
  }

  /** Records which of a written page's messages have left the queue, or deletes it when all have. */
  update(batch: Batch, lane: Buffer, page: Page): void {
    const changes: Changes = page.hasMoved ? batch : batch.reclaiming;
    if (page.live > 0) {
      const bits = (page.settled as Uint8Array).subarray(0, (page.count + 7) >> 3);
      changes.put(recordKey(lane, page.first, Kind.settled), bits);
      page.hasSettledRecord = true;
      return;
    }
    const key = keyOf(lane, page);
    changes.delete(key);
    if (page.hasSettledRecord) changes.delete(recordKey(lane, page.first, Kind.settled));
    if (page.isPointer) this.#payloads.release(changes, page.blobId, key);
  }

  /** Reads see everything passed to `put` and `update` so far. */
  committed(): void {
    this.#payloads.committed();
  }

  #value(key: Buffer): Buffer {
    const value = this.storage.get(key);
    if (!value) throw new DamagedError('a page of messages is missing');
    return value;
  }

  #decode(page: Page, value: Buffer): void {
    page.decode(value, page.isPointer ? this.#payloads.read(page.blobId) : undefined);
    this.#cachedBytes += weightOf(page);
    if (this.#cachedBytes > CACHE_BYTES) {
      for (const oldest of this.#cached) {
        this.unload(oldest);
        if (this.#cachedBytes <= CACHE_BYTES) break;
      }
    }
    this.#cached.add(page);
  }
}

function keyOf(lane: Buffer, page: Page): Buffer {
  return recordKey(lane, page.first, page.isPointer ? Kind.pointer : Kind.page);
}

function weightOf(page: Page): number {
  return page.size + page.count * MESSAGE_OBJECT_BYTES;
}
