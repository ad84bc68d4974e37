import type { KeyRange, Pressure, Storage, StorageWriter } from '../broker/storage.js';
import type { Monitor } from '../monitor/monitor.js';
import type { Ballast } from './ballast.js';
import { ChangeList } from './change-list.js';
import { Committer } from './committer.js';
import type { Database, Space } from './database.js';

/** Publishers wait while more than this is on its way to the disk. */
const MAX_PENDING_BYTES = 8 * 1024 * 1024;

/** Changes that no one waits for, such as consumers' acknowledgements, share a later commit rather than delay it. */
const UNAWAITED_DELAY_MS = 5;
const UNAWAITED_MAX_BYTES = MAX_PENDING_BYTES / 4;

const RETRY_DELAY_MS = 100;
const SPACE_CHECK_MS = 250;

/** Group commit: one commit is in flight, and the next one builds during its fsync. */
export class Store implements Storage {
  pressure: Pressure = 'none';
  space: Space;
  /** About how many bytes it has been given since the start. */
  totalBytes = 0;
  /** Hears how long each commit took. */
  onCommit: ((seconds: number) => void) | undefined;
  readonly #database: Database;
  readonly #ballast: Ballast;
  readonly #committer: Committer;
  readonly #monitor: Monitor;
  readonly #batch = new ChangeList();
  readonly #watchers: (() => void)[] = [];
  readonly #spaceTimer: NodeJS.Timeout;
  #enlisted = new Set<StorageWriter>();
  #waiters: ((stored: boolean) => void)[] = [];
  /** Writers whose changes are in the commit in flight, or in one that failed. */
  readonly #unconfirmed = new Set<StorageWriter>();
  #enlistedBytes = 0;
  #inFlightBytes = 0;
  #bytesSinceSpaceCheck = 0;
  #maxPendingBytes = MAX_PENDING_BYTES;
  #state: 'idle' | 'due' | 'committing' | 'resting' | 'closed' = 'idle';
  #timer: NodeJS.Timeout | undefined;

  constructor(
    database: Database,
    ballast: Ballast,
    monitor: Monitor,
    readonly recovered: boolean,
  ) {
    this.#database = database;
    this.#ballast = ballast;
    this.#committer = new Committer(database, ballast, monitor);
    this.#monitor = monitor;
    this.space = database.space();
    this.#spaceTimer = setInterval(() => this.#checkSpace(), SPACE_CHECK_MS).unref();
    this.#checkSpace();
  }

  get diskBytes(): number {
    return this.space.diskBytes;
  }

  get(key: Buffer): Buffer | undefined {
    return this.#database.get(key);
  }

  keys(range: KeyRange): Buffer[] {
    return this.#database.keys(range);
  }

  enlist(writer: StorageWriter, bytes: number): void {
    this.#enlisted.add(writer);
    this.#enlistedBytes += bytes;
    this.totalBytes += bytes;
    if (this.#enlistedBytes + this.#inFlightBytes > this.#maxPendingBytes) this.#setPressure();
    this.#schedule();
  }

  whenDurable(done: (stored: boolean) => void): void {
    this.#waiters.push(done);
    this.#schedule();
  }

  watch(listener: () => void): void {
    this.#watchers.push(listener);
  }

  /** Commits what is pending and stops. Resolves to whether everything is stored. */
  finish(): Promise<boolean> {
    clearInterval(this.#spaceTimer);
    return new Promise((resolve) => {
      this.whenDurable((stored) => {
        this.#state = 'closed';
        clearTimeout(this.#timer);
        resolve(stored);
      });
    });
  }

  #schedule(): void {
    if (this.#state !== 'idle') return;
    if (this.#waiters.length > 0 || this.#enlistedBytes > UNAWAITED_MAX_BYTES || this.pressure === 'busy') {
      this.#state = 'due';
      setImmediate(() => this.#commit());
    } else if (this.#enlisted.size > 0) {
      this.#timer ??= setTimeout(() => {
        this.#timer = undefined;
        if (this.#state === 'idle' && this.#enlisted.size > 0) this.#commit();
      }, UNAWAITED_DELAY_MS);
    }
  }

  async #commit(): Promise<void> {
    this.#state = 'committing';
    const waiters = this.#waiters;
    const writers = this.#enlisted;
    this.#waiters = [];
    this.#enlisted = new Set();
    this.#inFlightBytes = this.#enlistedBytes;
    this.#enlistedBytes = 0;
    for (const writer of writers) {
      writer.write(this.#batch);
      this.#unconfirmed.add(writer);
    }

    const changes = this.#batch.take();
    const startedAt = performance.now();
    const stored = await this.#committer.commit(changes);
    if (stored && changes.length > 0) this.onCommit?.((performance.now() - startedAt) / 1000);
    if (stored) this.#batch.recycle();
    this.#bytesSinceSpaceCheck += this.#inFlightBytes;
    this.#inFlightBytes = 0;
    if (stored) {
      for (const writer of this.#unconfirmed) writer.committed();
      this.#unconfirmed.clear();
    }
    if (!stored || this.#bytesSinceSpaceCheck > this.#maxPendingBytes / 4) this.#checkSpace();
    else this.#setPressure();
    for (const done of waiters) done(stored);

    if (this.#state !== 'committing') return;
    this.#state = stored ? 'idle' : 'resting';
    if (stored) this.#schedule();
    else setTimeout(() => this.#commit(), RETRY_DELAY_MS);
  }

  #checkSpace(): void {
    this.#bytesSinceSpaceCheck = 0;
    this.space = this.#database.space();
    const spare = this.space.freeBytes - this.#reserveBytes();
    // What is on its way to the disk must fit well within what is left of it.
    this.#maxPendingBytes = Math.min(MAX_PENDING_BYTES, Math.max(spare / 4, this.#reserveBytes() / 8, 1));
    this.#setPressure();
    if (this.pressure === 'none' && this.space.availableBytes > this.#reserveBytes()) this.#ballast.restore();
  }

  #reserveBytes(): number {
    return Math.min(this.#monitor.limits.diskReserveBytes, this.space.diskBytes / 10);
  }

  #setPressure(): void {
    const { freeBytes } = this.space;
    const reserveBytes = this.#reserveBytes();
    // A little more than the reserve must be free again, or publishers would stop and start with every message.
    const isShort = freeBytes < reserveBytes * (this.pressure === 'full' ? 1.125 : 1);
    const isBusy = this.#enlistedBytes + this.#inFlightBytes > this.#maxPendingBytes;
    const pressure = isShort || this.#committer.isBehind ? 'full' : isBusy ? 'busy' : 'none';
    if (pressure === this.pressure) return;
    if (isShort) this.#monitor.limitReached('diskReserveBytes', 'store', freeBytes, Math.round(reserveBytes));
    if (this.pressure === 'full') this.#monitor.log('info', 'the store has room again');
    this.pressure = pressure;
    for (const watcher of this.#watchers) watcher();
  }
}
