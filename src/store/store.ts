import type { Claim, KeyRange, Pressure, Storage, StorageWriter } from '../broker/storage.js';
import type { Monitor } from '../monitor/monitor.js';
import type { Cancel } from '../monitor/time-source.js';
import { ChangeList, sizeOf } from './change-list.js';
import { checksum, damageIn, isIntact } from './checksum.js';
import { Committer } from './committer.js';
import { ConsumerWait } from './consumer-wait.js';
import type { Disk, Space } from './disk.js';
import type { Header } from './header.js';
import { MAX_FLUSHES } from './journal.js';
import { Waiters } from './waiters.js';

/** Publishers wait while more than this is on its way to the disk. */
const MAX_PENDING_BYTES = 8 * 1024 * 1024;

/** Changes that no one waits for, such as consumers' acknowledgements, share a later commit rather than delay it. */
const UNAWAITED_DELAY_MS = 5;
const UNAWAITED_MAX_BYTES = MAX_PENDING_BYTES / 4;

/** On a fast disk, writing more than this twice costs more than a checkpoint's second flush. */
const FAST_DISK_JOURNAL_BYTES = 128 * 1024;

const MAX_DAMAGED_NAMES = 10_000;
const RETRY_DELAY_MS = 100;
const UPKEEP_MS = 250;
const CHECKPOINT_MS = 5000;

/** A file shrinks once it has been mostly free for a while. What it holds is copied, so that must be little. */
const SHRINK = { minFileBytes: 64 * 2 ** 20, maxUsedBytes: 96 * 2 ** 20, afterMs: 5000, retryMs: 600_000 };

/** Group commit: all that changes in a turn, or while the disk is busy, shares one flush. */
export class Store implements Storage {
  readonly recovered: boolean;
  pressure: Pressure = 'none';
  space: Space;
  /** About how many bytes it has been given since the start. */
  totalBytes = 0;
  /** Hears how long each commit took. */
  onCommit: ((seconds: number) => void) | undefined;
  readonly #disk: Disk;
  readonly #committer: Committer;
  readonly #monitor: Monitor;
  readonly #batch = new ChangeList();
  readonly #watchers: (() => void)[] = [];
  readonly #waiters = new Waiters();
  readonly #consumerWait: ConsumerWait;
  readonly #damaged = new Set<string>();
  #enlisted = new Set<StorageWriter>();
  /** Writers whose changes reads do not see yet. */
  readonly #unconfirmed = new Set<StorageWriter>();
  /** What is to follow the flush of each commit, oldest first. */
  readonly #afterFlush: { commit: number; actions: (() => void)[] }[] = [];
  #enlistedBytes = 0;
  #inFlightBytes = 0;
  #bytesSinceSpaceCheck = 0;
  #maxPendingBytes = MAX_PENDING_BYTES;
  #flushes = 0;
  #state: 'idle' | 'due' | 'checkpoint' | 'resting' | 'closed' = 'idle';
  /** The next commit has waited long enough. */
  #isOverdue = false;
  #cancelDelay: Cancel | undefined;
  #cancelUpkeep: Cancel | undefined;
  #checkpointAt = Infinity;
  #shrinkAt = Infinity;
  #shrinkRetryAt = 0;

  /** @throws DamagedError */
  constructor(disk: Disk, header: Header, monitor: Monitor) {
    this.recovered = header.isOpen;
    this.#disk = disk;
    this.#monitor = monitor;
    this.#committer = new Committer(disk, header, monitor);
    this.#consumerWait = new ConsumerWait(disk.time, this.#waiters, (wasInVain) => this.#schedule(wasInVain));
    this.space = disk.database.space();
    this.#keepUp();
  }

  get diskBytes(): number {
    return this.space.diskBytes;
  }

  /** How many records have failed their checksum since the start. */
  get damagedRecords(): number {
    return this.#damaged.size;
  }

  get(key: Buffer): Buffer | undefined {
    const value = this.#committer.records.get(key);
    if (!value || isIntact(key, value)) return value?.subarray(0, -4);
    const name = `${key.toString('hex', 0, 48)}-${checksum(key, value).toString(16)}`;
    if (this.#damaged.size < MAX_DAMAGED_NAMES && !this.#damaged.has(name)) {
      this.#damaged.add(name);
      this.#monitor.log('error', 'a stored record is damaged', {
        record: name,
        keptIn: this.#disk.keepDamaged(name, value),
      });
    }
    throw damageIn(key, value);
  }

  keys(range: KeyRange): Buffer[] {
    return this.#committer.records.keys(range);
  }

  enlist(writer: StorageWriter, bytes: number): void {
    this.#waiters.requireFlush();
    this.#enlist(writer, bytes);
  }

  enlistMessage(writer: StorageWriter, bytes: number): Claim {
    this.#enlist(writer, bytes);
    return this.#waiters.claim();
  }

  withdraw(bytes: number): void {
    this.#enlistedBytes -= bytes;
  }

  enlistProgress(writer: StorageWriter): void {
    this.#enlist(writer, 0);
  }

  whenDurable(done: (stored: boolean) => void): void {
    this.#waiters.requireFlush();
    this.whenSafe(done);
  }

  whenSafe(done: (stored: boolean) => void): void {
    this.#waiters.add(done);
    this.#schedule();
  }

  watch(listener: () => void): void {
    this.#watchers.push(listener);
  }

  /** Commits what is pending, and stops. */
  async close(): Promise<void> {
    this.#cancelUpkeep?.();
    // A later commit may have begun by the time that an earlier one is flushed.
    await new Promise<void>((resolve) => {
      const finish = (stored: boolean): void => {
        if (stored && (this.#flushes > 0 || this.#state === 'checkpoint')) {
          this.whenDurable(finish);
          return;
        }
        this.#state = 'closed';
        this.#cancelDelay?.();
        resolve();
      };
      this.whenDurable(finish);
    });
    await this.#committer.close();
  }

  #enlist(writer: StorageWriter, bytes: number): void {
    this.#enlisted.add(writer);
    this.#enlistedBytes += bytes;
    this.totalBytes += bytes;
    if (this.#enlistedBytes + this.#inFlightBytes > this.#maxPendingBytes) this.#setPressure();
    this.#schedule();
  }

  #schedule(isOverdue = false): void {
    this.#isOverdue ||= isOverdue;
    // On a fast disk, overlapping flushes only make more and smaller commits.
    if (this.#state !== 'idle' || this.#flushes >= (this.#consumerWait.isDiskFast ? 1 : MAX_FLUSHES)) return;
    if (this.#waiters.awaitsCommit || this.#isUrgent()) {
      this.#state = 'due';
      this.#monitor.scheduler.soon(this.#atEndOfTurn);
    } else {
      this.#delay();
    }
  }

  #isUrgent(): boolean {
    const isLarge =
      this.pressure === 'busy'
        ? this.#enlisted.size > 0
        : this.#enlistedBytes > UNAWAITED_MAX_BYTES && !this.#waiters.awaitsCommit;
    return this.#isOverdue || isLarge || this.#committer.needsCheckpoint;
  }

  #delay(): void {
    if (this.#enlisted.size === 0) return;
    this.#cancelDelay ??= this.#after(UNAWAITED_DELAY_MS, () => this.#schedule(true));
  }

  #endDelay(): void {
    this.#cancelDelay?.();
    this.#cancelDelay = undefined;
  }

  readonly #atEndOfTurn = (): void => {
    if (this.#state !== 'due') return;
    this.#state = 'idle';
    if (this.#isUrgent() || (this.#waiters.awaitsCommit && !this.#waitsForConsumers())) this.#commit();
    else if (this.#waiters.awaitsCommit) this.#endDelay();
    else this.#delay();
  };

  #waitsForConsumers(): boolean {
    if (this.#waiters.needsFlush) return false;
    for (const writer of this.#enlisted) if (writer.isBacklogged) return false;
    return this.#consumerWait.waits();
  }

  async #commit(): Promise<void> {
    const committer = this.#committer;
    const { time } = this.#disk;
    const writers = this.#enlisted;
    const bytes = this.#enlistedBytes;
    const commit = this.#waiters.beginCommit();
    const { joined } = this.#waiters;
    this.#state = 'checkpoint';
    this.#enlisted = new Set();
    this.#enlistedBytes = 0;
    this.#inFlightBytes += bytes;
    this.#isOverdue = false;
    this.#endDelay();
    this.#consumerWait.end();
    for (const writer of writers) {
      writer.write(this.#batch);
      this.#unconfirmed.add(writer);
    }
    const { changes, actions } = this.#batch.take();
    if (actions.length > 0) this.#afterFlush.push({ commit, actions });

    const startedAt = time.now();
    // Only a checkpoint frees space, so none is put off while space is short.
    const maxBytes = this.pressure === 'full' ? 0 : this.#consumerWait.isDiskFast ? FAST_DISK_JOURNAL_BYTES : Infinity;
    const flushed = changes.length > 0 && sizeOf(changes) >= maxBytes ? undefined : committer.append(changes);
    let stored: boolean;
    if (flushed) {
      this.#state = 'idle';
      this.#flushes++;
      this.#confirm();
      if (changes.length > 0) this.#checkpointAt = Math.min(this.#checkpointAt, startedAt + CHECKPOINT_MS);
      if (committer.isJournalHalfFull) this.#checkpoint();
      this.#schedule();
      stored = await flushed;
      this.#flushes--;
    } else {
      stored = await committer.checkpoint(changes);
      if (stored) this.#confirm();
      if (stored && committer.records.isEmpty) this.#batch.recycle();
      this.#rest(committer.isBehind);
    }

    if (stored && changes.length > 0) {
      const tookMs = time.now() - startedAt;
      this.#consumerWait.committed(tookMs, joined, flushed !== undefined);
      this.onCommit?.(tookMs / 1000);
    }
    this.#inFlightBytes -= bytes;
    this.#bytesSinceSpaceCheck += bytes;
    while (stored && (this.#afterFlush[0]?.commit ?? Infinity) <= commit) {
      for (const action of this.#afterFlush.shift()?.actions ?? []) action();
    }
    if (committer.isBehind || this.#bytesSinceSpaceCheck > this.#maxPendingBytes / 4) this.#checkSpace();
    else this.#setPressure();
    // After a failed flush, the checkpoint that follows gives the answer.
    if (stored || !flushed) this.#waiters.endCommit(commit, stored);
    this.#schedule();
  }

  #confirm(): void {
    for (const writer of this.#unconfirmed) writer.committed?.();
    this.#unconfirmed.clear();
  }

  #rest(hasFailed: boolean): void {
    this.#state = hasFailed ? 'resting' : 'idle';
    if (!hasFailed) return;
    this.#after(RETRY_DELAY_MS, () => {
      if (this.#state === 'resting') this.#commit();
    });
  }

  #checkpoint(): void {
    this.#checkpointAt = this.#committer.records.isEmpty ? Infinity : this.#disk.time.now() + CHECKPOINT_MS;
    this.#committer.checkpointInBackground(this.#afterBackground);
  }

  readonly #afterBackground = (): void => {
    if (this.#state === 'closed') return;
    this.#checkSpace();
    this.#schedule();
  };

  #keepUp(): void {
    this.#cancelUpkeep = this.#after(UPKEEP_MS, () => this.#keepUp());
    this.#checkSpace();
    if (this.#state === 'checkpoint') return;
    const now = this.#disk.time.now();
    if (now >= this.#checkpointAt || this.pressure === 'full') this.#checkpoint();

    const { fileBytes, freeBytes, availableBytes } = this.space;
    const usedBytes = fileBytes - (freeBytes - availableBytes);
    const isMostlyFree = fileBytes > SHRINK.minFileBytes && usedBytes < Math.min(fileBytes / 4, SHRINK.maxUsedBytes);
    const hasRoom = availableBytes > usedBytes * 2 + 2 ** 20;
    this.#shrinkAt = isMostlyFree && hasRoom ? Math.min(this.#shrinkAt, now + SHRINK.afterMs) : Infinity;
    if (now < Math.max(this.#shrinkAt, this.#shrinkRetryAt)) return;
    this.#committer.shrinkInBackground(() => {
      this.#afterBackground();
      this.#shrinkRetryAt = this.space.fileBytes < fileBytes ? 0 : now + SHRINK.retryMs;
    });
  }

  #after(delayMs: number, action: () => void): Cancel {
    const { time } = this.#disk;
    return time.at(time.now() + delayMs, action);
  }

  #checkSpace(): void {
    this.#bytesSinceSpaceCheck = 0;
    this.space = this.#disk.database.space();
    const spare = this.space.freeBytes - this.#reserveBytes();
    // What is on its way to the disk must fit well within what is left of it.
    this.#maxPendingBytes = Math.min(MAX_PENDING_BYTES, Math.max(spare / 4, this.#reserveBytes() / 8, 1));
    this.#setPressure();
    if (this.pressure === 'none' && this.space.availableBytes > this.#reserveBytes()) this.#disk.ballast.restore();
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
