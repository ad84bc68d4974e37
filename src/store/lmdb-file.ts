import { close, openSync, renameSync, statSync, truncateSync } from 'node:fs';
import { open as openFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { open, type RootDatabase } from 'lmdb';
import { type KeyRange, UnreadableError } from '../broker/storage.js';
import type { Change } from './change-list.js';
import { draftOf, PRIVATE_FILE, removeDraft } from './data-directory.js';
import type { Database, Space } from './disk.js';
import { flushDirectory, roomAt } from './file-system.js';

interface TreeStats {
  readonly treeBranchPageCount: number;
  readonly treeLeafPageCount: number;
  readonly overflowPages: number;
}

interface Stats extends TreeStats {
  readonly pageSize: number;
  readonly lastPageNumber: number;
  readonly entryCount: number;
  readonly free: TreeStats;
}

export class LmdbFile implements Database {
  readonly #path: string;
  #db: RootDatabase<Buffer, Buffer>;
  /** The file has been replaced, and a power cut could still bring the old one back. */
  #isNameUnflushed = false;

  constructor(path: string) {
    this.#path = path;
    this.#db = openLmdb(path);
  }

  get entryCount(): number {
    return (this.#db.getStats() as Stats).entryCount;
  }

  get(key: Buffer): Buffer | undefined {
    return reading(() => this.#db.getBinary(key));
  }

  keys(range: KeyRange): Buffer[] {
    return reading(() => [...this.#db.getKeys({ ...range })]);
  }

  /**
   * Every record that its key leads to, in order of key.
   * @throws DamagedError
   */
  *records(): Generator<[key: Buffer, value: Buffer]> {
    for (const key of this.#db.getKeys()) {
      const value = this.get(key);
      if (value) yield [key, value];
    }
  }

  async commit(changes: readonly Change[]): Promise<Error | undefined> {
    try {
      this.#flushName();
      await this.#db.batch(() => {
        for (const { key, value } of changes) {
          if (value) this.#db.put(key, value);
          else this.#db.remove(key);
        }
      });
      return undefined;
    } catch (error) {
      const { commitError } = error as { commitError?: Promise<never> };
      return commitError ? commitError.catch((cause: Error) => cause) : (error as Error);
    }
  }

  space(): Space {
    // A reader that was killed, such as an interrupted backup, keeps all freed pages from reuse until it is noticed.
    this.#db.readerCheck();
    const stats = this.#db.getStats() as Stats;
    const disk = roomAt(this.#path);
    const pages = stats.lastPageNumber + 1;
    const freePages = Math.max(pages - 2 - pagesOf(stats) - pagesOf(stats.free), 0);
    return { fileBytes: pages * stats.pageSize, freeBytes: freePages * stats.pageSize + disk.availableBytes, ...disk };
  }

  /** Writes a consistent copy without free pages to `path`, while other processes go on writing. */
  copyTo(path: string): Promise<void> {
    return this.#db.backup(path, true);
  }

  /** lmdb cannot cut its file short, so a copy takes its place. Both hold the same, so a crash may leave either. */
  async shrink(): Promise<void> {
    // Windows cannot replace a file that is open.
    if (process.platform === 'win32') return;
    const path = this.#path;
    const draft = draftOf(path);
    let unused: RootDatabase<Buffer, Buffer> | undefined;
    let oldFile: number | undefined;
    try {
      await this.copyTo(draft);
      const file = await openFile(draft, 'r+');
      await Promise.all([file.chmod(0o600), file.sync()]).finally(() => file.close());
      unused = openLmdb(draft);
      // The last close of a large deleted file takes long, so it is left to another thread.
      oldFile = openSync(path, 'r');
      // The table of readers belongs to one file, and a backup may be reading the old one.
      renameSync(`${draft}-lock`, `${path}-lock`);
      renameSync(draft, path);
      [this.#db, unused] = [unused, this.#db];
      this.#isNameUnflushed = true;
      this.#flushName();
    } finally {
      await unused?.close();
      if (oldFile !== undefined) close(oldFile, () => {});
      removeDraft(path);
    }
  }

  /** Leaves the file at its full size, so that a shorter one is known to be truncated. */
  async close(): Promise<void> {
    const { fileBytes } = this.space();
    await this.#db.close();
    if (statSync(this.#path).size < fileBytes) truncateSync(this.#path, fileBytes);
  }

  #flushName(): void {
    if (this.#isNameUnflushed) flushDirectory(dirname(this.#path));
    this.#isNameUnflushed = false;
  }
}

function openLmdb(path: string): RootDatabase<Buffer, Buffer> {
  // With overlapping syncs a commit would resolve before its fsync; with event-turn batching a full disk is fatal.
  const durable = { overlappingSync: false, eventTurnBatching: false };
  // lmdb knows a 32-bit machine by a name that ends in 32, and would map the whole file into the address space of this one.
  const mapping = process.arch === 'arm' ? { remapChunks: true } : {};
  return open({ path, encoding: 'binary', keyEncoding: 'binary', ...durable, ...mapping, ...PRIVATE_FILE });
}

function reading<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    // lmdb numbers its own errors, which come from an index that it cannot follow.
    if (typeof (error as { code?: unknown }).code !== 'number') throw error;
    throw new UnreadableError((error as Error).message);
  }
}

function pagesOf(tree: TreeStats): number {
  return tree.treeBranchPageCount + tree.treeLeafPageCount + tree.overflowPages;
}
