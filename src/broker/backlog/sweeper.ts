import type { Batch, Storage, StorageWriter } from '../storage.js';
import { Kind, kindOf, recordKey, sequenceOf } from './lane-keys.js';
import { Page } from './page.js';
import type { PayloadStore } from './payload-store.js';
import { unlessDamaged } from './unless-damaged.js';

const KEYS_PER_COMMIT = 1000;

/** Records of one lane that are already gone as far as any reader can tell. */
export interface Discarded {
  readonly lane: Buffer;
  readonly from: number;
  readonly to: number;
  /** The lane's queue is deleted, so its marks go too. */
  readonly isWholeLane: boolean;
}

/** Deletes purged records a few at a time, so that purging millions stalls no one. */
export class Sweeper implements StorageWriter {
  readonly #storage: Storage;
  readonly #payloads: PayloadStore;
  /** Each with the key to go on from. */
  readonly #ranges = new Map<Discarded, Buffer>();

  constructor(storage: Storage, payloads: PayloadStore) {
    this.#storage = storage;
    this.#payloads = payloads;
  }

  /** The range's `discarded` record must be written already. */
  add(range: Discarded): void {
    this.#ranges.set(range, recordKey(range.lane, range.from, Kind.page));
    this.#storage.enlistProgress(this);
  }

  write({ reclaiming }: Batch): void {
    let limit = KEYS_PER_COMMIT;
    for (const [range, start] of this.#ranges) {
      const end = recordKey(range.lane, range.to, Kind.discarded);
      const keys = unlessDamaged(() => this.#storage.keys({ start, end, limit })) ?? [];
      for (const key of keys) {
        const pointer = kindOf(key) === Kind.pointer && unlessDamaged(() => this.#storage.get(key));
        // The blob goes first: this page is never read again, and must stay until nothing else leads to the blob.
        if (pointer) this.#payloads.release(reclaiming, Page.stored(sequenceOf(key), pointer, true).blobId, key);
        reclaiming.delete(key);
      }
      if (keys.length === limit) {
        this.#ranges.set(range, Buffer.concat([keys.at(-1) as Buffer, Buffer.of(0)]));
        break;
      }
      reclaiming.delete(recordKey(range.lane, range.from, Kind.discarded));
      if (range.isWholeLane) reclaiming.delete(range.lane);
      this.#ranges.delete(range);
      limit -= keys.length + 1;
      if (limit <= 0) break;
    }
    if (this.#ranges.size > 0) this.#storage.enlistProgress(this);
  }
}
