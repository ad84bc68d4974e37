import { totalmem } from 'node:os';
import { getHeapStatistics } from 'node:v8';
import type { Clock } from './clock.js';
import type { LimitName, Limits } from './limits.js';
import type { Scheduler } from './scheduler.js';

/** Of a container's memory, the rest is for the runtime, the store's pages and garbage that awaits collection. */
const CONTAINER_SHARE = 0.6;

/** What an idle connection with its session takes, with room for TLS. */
const CONNECTION_BYTES = 4096;

/** Evictions go on until this share of the budget is in use, so that the holders are not ranked in every turn. */
const SHARE_AFTER_EVICTION = 0.9;

/** Something that keeps bytes in memory for one client. */
export interface MemoryHolder {
  /** For the log. */
  readonly name: string;
  /** Must free what it holds before it returns, by dropping it or by closing the connection. */
  evict(): void;
}

interface Surroundings {
  readonly limits: Limits;
  readonly clock: Clock;
  readonly scheduler: Scheduler;
  limitReached(name: LimitName, client: string, value: number, limit: number): void;
}

/**
 * The process's memory, in quarters: one for the bytes that wait for clients or from them, one for offline sessions,
 * one for connections, and one for all else. When the first is overdrawn, the slowest clients are evicted.
 */
export class MemoryBudget {
  /** What waits for all clients together. */
  usedBytes = 0;
  /** The heap that offline sessions may fill. */
  readonly sessionBytes: number;
  /** The heap that the keys of rules may fill: half of the last quarter. */
  readonly ruleBytes: number;
  readonly maxConnections: number;
  readonly #quarter: number;
  readonly #monitor: Surroundings;
  readonly #accounts = new Map<MemoryHolder, { bytes: number; freedAt: number }>();
  /** How often each shared allocation is held. */
  readonly #shared = new Map<ArrayBufferLike, number>();
  #isEvicting = false;

  constructor(monitor: Surroundings) {
    const machineBytes = Math.min(process.constrainedMemory() || Infinity, totalmem());
    this.#quarter = Math.floor(Math.min(getHeapStatistics().heap_size_limit, machineBytes * CONTAINER_SHARE) / 4);
    this.#monitor = monitor;
    this.sessionBytes = this.#quarter;
    this.ruleBytes = this.#quarter / 2;
    this.maxConnections = Math.floor(this.#quarter / CONNECTION_BYTES);
  }

  /** Unless it is set, there is always room for the largest message to come in and go out. */
  get limitBytes(): number {
    const { memoryBytes, messageBytes } = this.#monitor.limits;
    return memoryBytes === Infinity ? Math.max(this.#quarter, 2 * messageBytes) : memoryBytes;
  }

  /** Whether buffering that can be done without should stop. */
  get isTight(): boolean {
    return this.usedBytes > this.limitBytes / 2;
  }

  /** Charges `bytes`, and also the allocation behind `shared`, which counts once however many hold it. */
  take(holder: MemoryHolder, bytes: number, shared?: Uint8Array): void {
    const account = this.#accounts.get(holder) ?? { bytes: 0, freedAt: this.#monitor.clock.now() };
    this.#accounts.set(holder, account);
    account.bytes += bytes + (shared?.length ?? 0);
    this.usedBytes += bytes + (shared ? this.#count(shared.buffer, 1) : 0);
    if (this.#isEvicting || this.usedBytes <= this.limitBytes) return;
    this.#isEvicting = true;
    this.#monitor.scheduler.soon(() => this.#evict());
  }

  /** Undoes `take`. */
  free(holder: MemoryHolder, bytes: number, shared?: Uint8Array): void {
    this.usedBytes -= bytes + (shared ? this.#count(shared.buffer, -1) : 0);
    const account = this.#accounts.get(holder);
    if (!account) return;
    account.bytes -= bytes + (shared?.length ?? 0);
    if (account.bytes > 0) account.freedAt = this.#monitor.clock.now();
    else this.#accounts.delete(holder);
  }

  /** For a holder that knows only how much it has, which was `before`. Returns `after`. */
  resize(holder: MemoryHolder, before: number, after: number): number {
    if (after > before) this.take(holder, after - before);
    else if (after < before) this.free(holder, before - after);
    return after;
  }

  /** Returns the allocation's size if this is its first holder or its last, and otherwise 0. */
  #count(allocation: ArrayBufferLike, change: 1 | -1): number {
    const before = this.#shared.get(allocation) ?? 0;
    if (before + change > 0) this.#shared.set(allocation, before + change);
    else this.#shared.delete(allocation);
    return before === 0 || before + change === 0 ? allocation.byteLength : 0;
  }

  /** The slowest is the one that has held the most for the longest without freeing any. */
  #evict(): void {
    const { limitBytes } = this;
    const now = this.#monitor.clock.now();
    const ranked = Array.from(this.usedBytes > limitBytes ? this.#accounts : [], ([holder, { bytes, freedAt }]) => ({
      holder,
      slowness: bytes * (1 + now - freedAt),
    })).sort((a, b) => b.slowness - a.slowness);
    this.#isEvicting = false;
    for (const { holder } of ranked) {
      if (this.usedBytes <= limitBytes * SHARE_AFTER_EVICTION) return;
      if (!this.#accounts.has(holder)) continue;
      this.#monitor.limitReached('memoryBytes', holder.name, this.usedBytes, limitBytes);
      holder.evict();
    }
  }
}
