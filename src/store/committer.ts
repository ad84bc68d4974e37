import { randomBytes } from 'node:crypto';
import { DamagedError } from '../broker/storage.js';
import type { Monitor } from '../monitor/monitor.js';
import { type Change, sizeOf, withoutSuperseded } from './change-list.js';
import type { Disk } from './disk.js';
import { endOfOvertaking, FORMAT_VERSION, type Header, headerChange, overtaken, withoutOvertaken } from './header.js';
import { Journal, replay } from './journal.js';
import { Overlay } from './overlay.js';

/** lmdb reports each failure on standard error, so a commit with no better chance than the last waits, ever longer. */
const BLIND_RETRY_MS = { first: 150, most: 5000 };

/**
 * Gets changes onto the disk. A commit is appended to the journal, which takes one flush, and checkpoints move the
 * journal into the database in the background. A commit that the journal cannot take rides on a checkpoint instead.
 * What a full disk refuses is kept, and goes with a later checkpoint.
 */
export class Committer {
  /** What reads see: the database and the journal. */
  readonly records: Overlay;
  /** The journal takes nothing until a checkpoint has succeeded: at the start, and after any failure. */
  needsCheckpoint = true;
  readonly #disk: Disk;
  readonly #monitor: Monitor;
  readonly #journal: Journal;
  /** As the database has it. */
  #header: Header;
  /** Resolves to whether every record so far is flushed. */
  #flushed = Promise.resolve(true);
  #flushedCommit = 0;
  #background: Promise<void> | undefined;
  #unstored: Change[] = [];
  /** Changes that went into the database ahead of a checkpoint. */
  readonly #reclaimed = new WeakSet<Change>();
  #failure: { at: number; waitMs: number; freeBytes: number; changes: number } | undefined;

  /** @throws DamagedError */
  constructor(disk: Disk, header: Header, monitor: Monitor) {
    this.#disk = disk;
    this.#header = header;
    this.#monitor = monitor;
    this.records = new Overlay(disk.database);
    this.#recover();
    const bytes = this.#allocate(header.journal?.bytes ?? disk.journal.preferredBytes);
    this.#journal = new Journal(disk.journal, randomBytes(8), bytes);
    // After a kill, what was just read may be in the system's cache only.
    if (!this.records.isEmpty && bytes > 0) this.#flushed = disk.journal.flush().then((failure) => !failure);
  }

  /** The last checkpoint failed. */
  get isBehind(): boolean {
    return this.#failure !== undefined;
  }

  get isJournalHalfFull(): boolean {
    return (this.#journal.end - this.#journal.start) * 2 > this.#journal.bytes;
  }

  /**
   * Appends to the journal, and reads see the changes at once. Resolves to whether they, and all before them, are
   * flushed; if not, a checkpoint is needed. Returns nothing if the journal cannot take them.
   */
  append(changes: readonly Change[]): Promise<boolean> | undefined {
    if (this.needsCheckpoint) return undefined;
    if (changes.length === 0) return this.#flushed;
    try {
      if (!this.#journal.append(changes, this.#flushedCommit)) return undefined;
    } catch (error) {
      this.#distrustJournal(error as Error);
      return undefined;
    }
    const { commit } = this.#journal;
    const earlier = this.#flushed;
    this.#flushed = this.#disk.journal.flush().then(async (failure) => {
      if (failure) this.#distrustJournal(failure);
      const isFlushed = (await earlier) && !failure;
      if (isFlushed) this.#flushedCommit = commit;
      return isFlushed;
    });
    this.records.add(changes);
    return this.#flushed;
  }

  /** Resolves to whether these changes, and all before them, are in the database. Append nothing meanwhile. */
  async checkpoint(fresh: Change[]): Promise<boolean> {
    const isJournalSound = await this.#flushed;
    await this.#background;
    const changes = this.#unstored.length > 0 ? withoutSuperseded([...this.#unstored, ...fresh]) : fresh;
    const isWorthTrying = this.#hasBetterChance(changes);
    if (isWorthTrying && (await this.#store(changes))) {
      this.#unstored = [];
      this.#flushed = Promise.resolve(true);
      this.needsCheckpoint = false;
      return true;
    }
    // A change that frees space may count on any that reads have seen, so those must be safe in the journal.
    if (!isJournalSound) this.#disk.ballast.giveUp();
    else if (isWorthTrying || fresh.some((change) => change.reclaims)) await this.#reclaim(changes);
    this.#unstored = changes.filter((change) => !this.#reclaimed.has(change));
    // With only changes that free space, all is stored, though the journal still waits for its checkpoint.
    return isJournalSound && this.#unstored.length === 0;
  }

  /** Does nothing while other work goes on in the background. It must not be called during a `checkpoint`. */
  checkpointInBackground(done: () => void): void {
    if (!this.records.isEmpty) this.#inBackground(() => this.#store([]), done);
  }

  /** Like `checkpointInBackground`. Meanwhile the journal takes the commits. */
  shrinkInBackground(done: () => void): void {
    const { database } = this.#disk;
    const complain = ({ message }: Error): void =>
      this.#monitor.log('warn', 'the store cannot give its free space back', { cause: message });
    this.#inBackground(() => database.shrink().catch(complain), done);
  }

  /** Marks the stop as clean, if the database holds everything. */
  async close(): Promise<void> {
    const { database, journal } = this.#disk;
    await this.#flushed;
    await this.#background;
    if (this.#unstored.length === 0) await this.#store([], false);
    journal.close();
    await database.close();
  }

  #recover(): void {
    const mark = this.#header.journal;
    if (!mark) return;
    const image = this.#disk.journal.read();
    if (image.length !== mark.bytes) throw new DamagedError(`its journal is ${image.length ? 'truncated' : 'missing'}`);
    const { changes, lostCommits, torn } = replay(mark, image);
    if (lostCommits > 0) throw new DamagedError(`${lostCommits} of the commits in its journal cannot be read`);
    this.records.add(withoutOvertaken(this.#disk.database, changes));
    if (!torn) return;
    const keptIn = this.#disk.keepDamaged(`journal-${mark.epoch.toString('hex')}`, torn);
    this.#monitor.log('warn', 'the last commit is incomplete, as after a power cut, and was left out', { keptIn });
  }

  /** The gateway must start on a full disk, so that consumers can make room. */
  #allocate(bytes: number): number {
    try {
      this.#disk.journal.allocate(bytes);
      return bytes;
    } catch (error) {
      const cause = (error as Error).message;
      this.#monitor.log('warn', 'the journal cannot be made, so commits are slower until the next start', { cause });
      return 0;
    }
  }

  /** A second flush would succeed without writing what the first one lost, so only a checkpoint can make up for it. */
  #distrustJournal({ message }: Error): void {
    this.needsCheckpoint = true;
    this.#monitor.log('warn', 'the journal cannot be written', { cause: message });
  }

  #inBackground(work: () => Promise<unknown>, done: () => void): void {
    if (this.#background || this.needsCheckpoint) return;
    this.#background = work().then(() => {
      this.#background = undefined;
      done();
    });
  }

  /** One commit of the database: all of the journal, and then `changes`. */
  async #store(changes: readonly Change[], isOpen = true): Promise<boolean> {
    const { database } = this.#disk;
    const { end, mark } = this.#journal;
    const journaled = this.records.changes();
    const header = { ...this.#header, version: FORMAT_VERSION, isOpen, journal: isOpen ? mark : undefined };
    const notes = this.needsCheckpoint ? endOfOvertaking(database) : [];
    const failure = await database.commit([...journaled, ...changes, ...notes, headerChange(header)]);
    if (failure) {
      const cause = failure.message.split(':')[0];
      this.#monitor.log('error', 'the store cannot be written, so nothing is acknowledged', { cause });
      const waitMs = this.#failure ? Math.min(this.#failure.waitMs * 2, BLIND_RETRY_MS.most) : BLIND_RETRY_MS.first;
      const { freeBytes } = database.space();
      this.#failure = { at: this.#disk.time.now(), waitMs, freeBytes, changes: changes.length };
      this.needsCheckpoint = true;
      return false;
    }
    this.#header = header;
    this.#failure = undefined;
    this.#journal.start = end;
    this.records.remove(journaled);
    return true;
  }

  #hasBetterChance(changes: readonly Change[]): boolean {
    const failure = this.#failure;
    if (!failure || this.#disk.time.now() - failure.at > failure.waitMs) return true;
    const { freeBytes } = this.#disk.database.space();
    const neededBytes = sizeOf(this.records.changes()) + sizeOf(changes);
    return freeBytes > neededBytes && (freeBytes > failure.freeBytes || changes.length < failure.changes);
  }

  /**
   * Stores what frees space ahead of the rest. The journal's deletes may go in any order, since a replay repeats
   * them. Even a delete needs a few free pages, so a batch that fails is halved.
   */
  async #reclaim(unstored: readonly Change[]): Promise<void> {
    const { database, ballast } = this.#disk;
    const deletes = this.records.changes().filter((change) => !change.value && !this.#reclaimed.has(change));
    const changes = [...deletes, ...unstored.filter((change) => change.reclaims)];
    const header = headerChange({ ...this.#header, version: FORMAT_VERSION, isOpen: true });
    for (let made = 0, size = changes.length; size > 0 && made < changes.length; ) {
      const part = changes.slice(made, made + size);
      const overtaking = part.filter(({ key }, index) => made + index >= deletes.length && this.records.has(key));
      if (await database.commit([...part, ...overtaking.map(({ key }) => overtaken(key)), header])) {
        if (!ballast.giveUp()) size >>= 1;
        continue;
      }
      this.records.add(overtaking);
      for (const change of part) this.#reclaimed.add(change);
      made += part.length;
    }
  }
}
