import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { DamagedError } from '../broker/storage.js';
import type { Monitor } from '../monitor/monitor.js';
import { systemTime } from '../monitor/time-source.js';
import { Ballast } from './ballast.js';
import {
  asStoreError,
  JOURNAL_FILE,
  keepDamaged,
  prepareDirectory,
  removeDraft,
  STORE_FILE,
  writeWhole,
} from './data-directory.js';
import type { Database, Disk } from './disk.js';
import { type Header, headerChange, newHeader, readHeader } from './header.js';
import { inspect } from './inspection.js';
import { PreallocatedFile } from './journal-file.js';
import { LmdbFile } from './lmdb-file.js';
import { lockDirectory } from './lock.js';
import { Store } from './store.js';
import { RESTORE_ADVICE, StoreError } from './store-error.js';

export type { Disk };

/** A start must not take longer with a larger backlog. Records that this leaves out are checked as they are read. */
const INSPECTION_MS = 400;

export interface OpenStore {
  readonly store: Store;
  /** Chosen when the store is created, and unique to it. */
  readonly id: string;
  /** Commits what is pending, and marks the stop as clean. */
  close(): Promise<void>;
}

/** Opens a store that is not in a data directory, such as one on a simulated disk, or creates it. */
export async function openStoreOn(disk: Disk, monitor: Monitor): Promise<OpenStore> {
  if (!readHeader(disk.database)) await initialize(disk.database);
  return start(disk, monitor, async () => {});
}

/**
 * Opens the store in a data directory, or creates it.
 * @throws StoreError if it is in use, damaged, or of a newer format.
 */
export async function openStore(directory: string, monitor: Monitor): Promise<OpenStore> {
  const path = join(directory, STORE_FILE);
  const journalPath = join(directory, JOURNAL_FILE);
  let unlock: (() => Promise<void>) | undefined;
  let database: Database | undefined;
  try {
    prepareDirectory(directory);
    unlock = await lockDirectory(directory);
    removeDraft(path);
    if (existsSync(path)) await inspect(path, { budgetMs: INSPECTION_MS });
    // These files are made when a store is opened, so there has been one.
    else if (existsSync(`${path}-lock`) || existsSync(journalPath)) {
      throw new StoreError(
        `the store ${path} is missing. Restore a backup, or move all files of its directory away to start empty`,
      );
    } else await writeWhole(path, create);
    database = new LmdbFile(path);
    const disk: Disk = {
      database,
      journal: new PreallocatedFile(journalPath),
      ballast: new Ballast(`${path}-ballast`),
      time: systemTime,
      keepDamaged: (name, bytes) => keepDamaged(directory, name, bytes),
    };
    return await start(disk, monitor, unlock);
  } catch (error) {
    await database?.close();
    await unlock?.();
    if (!(error instanceof DamagedError)) throw asStoreError(directory, error);
    throw new StoreError(`the store ${path} is damaged: ${error.message}. ${RESTORE_ADVICE}`);
  }
}

async function create(path: string): Promise<void> {
  const database = new LmdbFile(path);
  await initialize(database).finally(() => database.close());
}

async function initialize(database: Database): Promise<void> {
  const failure = await database.commit([headerChange(newHeader())]);
  if (failure) throw failure;
}

async function start(disk: Disk, monitor: Monitor, unlock: () => Promise<void>): Promise<OpenStore> {
  const header = readHeader(disk.database) as Header;
  const store = new Store(disk, header, monitor);
  // The first checkpoint marks the store as open. It may fail: the gateway must start, so that consumers can make room.
  await new Promise((resolve) => store.whenDurable(resolve));
  return { store, id: header.id, close: () => store.close().finally(unlock) };
}
