import type { ByteWriter } from '../message/byte-writer.js';
import type { Pressure } from '../monitor/scheduler.js';

export type { Pressure };

/** The first byte of every key in the store. */
export const KeySpace = { meta: 0, table: 1, lane: 2, blob: 3, blobReference: 4, blobSuspect: 5 } as const;

/** A stored value is missing or fails its checksum. */
export class DamagedError extends Error {
  /** What it holds now. Any byte of it may be wrong. */
  bytes: Buffer | undefined;
}

/** The store cannot find its way to a value, which may be whole. So nothing may be given up for lost. */
export class UnreadableError extends DamagedError {}

export interface Changes {
  /** `value` is the bytes, or a function that writes them at once. */
  put(key: Buffer, value: Uint8Array | ((out: ByteWriter) => void)): void;
  delete(key: Buffer): void;
}

/** One commit in the making. Its own changes are stored all together or not at all. */
export interface Batch extends Changes {
  /**
   * For changes that free space and do not depend on the others. When the disk is too full for the whole batch,
   * these are stored ahead of it, in order.
   */
  readonly reclaiming: Changes;
  /** Calls `action` once this commit and all before it are on the disk, however many attempts that takes. */
  afterFlush(action: () => void): void;
}

/** Something with changes to store. It is asked for them as late as possible, so that it can pack them. */
export interface StorageWriter {
  /** Reads see all earlier commits during this call, unless one failed. Then it may come again before `committed`. */
  write(batch: Batch): void;
  /** Reads see everything passed to `write` so far. It may not be flushed yet: see `Batch.afterFlush`. */
  committed?(): void;
  /** It has messages to write that no consumer is about to finish, so it is no use to wait with the commit. */
  readonly isBacklogged?: boolean;
}

/** Keeps a publisher's acknowledgement waiting for the flush of one message, until it is released. */
export interface Claim {
  /** The message has left its queue for good, so nobody needs it on the disk. Call it once at most. */
  release(): void;
}

export interface KeyRange {
  /** Inclusive. It is the higher key when `reverse` is set. */
  readonly start: Buffer;
  /** Exclusive. */
  readonly end: Buffer;
  readonly limit: number;
  readonly reverse?: boolean;
}

/**
 * The one ordered, durable key-value store, as everything but `store/` sees it. All that changes in one
 * synchronous run of code goes into one commit. Reads see committed data only.
 */
export interface Storage {
  /** The previous run ended without closing the store. */
  readonly recovered: boolean;
  readonly pressure: Pressure;
  /** The size of the file system that holds it. */
  readonly diskBytes: number;
  /** @throws DamagedError */
  get(key: Buffer): Buffer | undefined;
  keys(range: KeyRange): Buffer[];
  /** Has `writer` asked for its changes at the next commit. `bytes` is about how much they have just grown. */
  enlist(writer: StorageWriter, bytes: number): void;
  /** Like `enlist`, for one message that enters a queue. */
  enlistMessage(writer: StorageWriter, bytes: number): Claim;
  /** So many of the bytes enlisted since the last commit began will not be written after all. */
  withdraw(bytes: number): void;
  /** Like `enlist`, for a change whose loss in a crash only repeats a delivery or a sweep. `whenSafe` does not wait for it. */
  enlistProgress(writer: StorageWriter): void;
  /**
   * Calls back, in order and never synchronously, once every change made so far is fsynced, or with `false` if the
   * commit failed. The changes of a failed commit are kept and tried again.
   */
  whenDurable(done: (stored: boolean) => void): void;
  /**
   * For acknowledging a publish. Like `whenDurable`, and in the same line, but it does not wait for the flush of a
   * message whose claim is released.
   */
  whenSafe(done: (stored: boolean) => void): void;
  /** Calls `listener` whenever `pressure` changes. */
  watch(listener: () => void): void;
}
