import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Monitor } from '../monitor/monitor.js';
import { Ballast } from './ballast.js';
import { ChangeList } from './change-list.js';
import { asStoreError, prepareDirectory, STORE_FILE, writeWhole } from './data-directory.js';
import { Database } from './database.js';
import { FORMAT_VERSION, type Header, putHeader, readHeader } from './header.js';
import { inspect } from './inspection.js';
import { lockDirectory } from './lock.js';
import { Store } from './store.js';
import { RESTORE_ADVICE, StoreError } from './store-error.js';

/** A start must not take longer with a larger backlog. Records that this leaves out are checked as they are read. */
const INSPECTION_MS = 400;

export interface OpenStore {
  readonly store: Store;
  /** Chosen when the store is created, and unique to it. */
  readonly id: string;
  /** Commits what is pending, and marks the stop as clean. */
  close(): Promise<void>;
}

/** Where a store keeps its records. */
export interface Disk {
  readonly database: Database;
  readonly ballast: Ballast;
}

/** Opens a store that is not in a data directory, such as one on a simulated disk, or creates it. */
export async function openStoreOn(disk: Disk, monitor: Monitor): Promise<OpenStore> {
  const failure = readHeader(disk.database) ? undefined : await commitHeader(disk.database, newHeader());
  if (failure) throw failure;
  return start(disk, monitor, async () => {});
}

/**
 * Opens the store in a data directory, or creates it.
 * @throws StoreError if it is in use, damaged, or of a newer format.
 */
export async function openStore(directory: string, monitor: Monitor): Promise<OpenStore> {
  let unlock: (() => Promise<void>) | undefined;
  try {
    prepareDirectory(directory);
    unlock = await lockDirectory(directory);
    const path = join(directory, STORE_FILE);
    if (existsSync(path)) await inspect(path, INSPECTION_MS);
    // lmdb makes this file when it opens a store, so there has been one.
    else if (existsSync(`${path}-lock`)) throw new StoreError(`the store ${path} is missing. ${RESTORE_ADVICE}`);
    else await writeWhole(path, create);
    return await start({ database: new Database(path), ballast: new Ballast(`${path}-ballast`) }, monitor, unlock);
  } catch (error) {
    await unlock?.();
    throw asStoreError(directory, error);
  }
}

async function create(path: string): Promise<void> {
  const database = new Database(path);
  const failure = await commitHeader(database, newHeader());
  await database.close();
  if (failure) throw failure;
}

function newHeader(): Header {
  return { version: FORMAT_VERSION, isOpen: false, id: randomBytes(8).toString('hex') };
}

async function start({ database, ballast }: Disk, monitor: Monitor, unlock: () => Promise<void>): Promise<OpenStore> {
  const header = readHeader(database) as Header;
  const store = new Store(database, ballast, monitor, header.isOpen);
  // On a full disk this waits its turn like any change: the gateway must start, so that consumers can make room.
  store.enlist({ write: ({ reclaiming }) => putHeader(reclaiming, { ...header, isOpen: true }), committed() {} }, 0);
  await new Promise((resolve) => store.whenDurable(resolve));
  return {
    store,
    id: header.id,
    async close() {
      if (await store.finish()) await commitHeader(database, { ...header, isOpen: false });
      await database.close();
      await unlock();
    },
  };
}

function commitHeader(database: Database, header: Header): Promise<Error | undefined> {
  const changes = new ChangeList();
  putHeader(changes, header);
  return database.commit(changes.take());
}
