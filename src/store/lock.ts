// Node has no file locks, but lmdb's table of readers is kept by them: it lists each live process that holds a read
// transaction, and forgets one that dies. So the lock is a read transaction on an empty database of its own.

import { existsSync, realpathSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { open, type RootDatabase } from 'lmdb';
import { LOCK_FILE, PRIVATE_FILE } from './data-directory.js';
import { roomAt } from './file-system.js';
import { StoreError } from './store-error.js';

/** Ample for lmdb's tables of readers. It maps them into memory, so on a full disk making one kills the process. */
const READER_TABLES_BYTES = 64 * 1024;

/** File locks belong to a process, so they cannot keep two gateways in one process apart. */
const heldHere = new Set<string>();

/**
 * Takes the directory for this gateway alone, and returns the way to give it up. A crash gives it up too.
 * @throws StoreError
 */
export async function lockDirectory(directory: string): Promise<() => Promise<void>> {
  const path = join(realpathSync(directory), LOCK_FILE);
  const inUse = (holder: string): StoreError =>
    new StoreError(`${directory} is in use by ${holder}: stop it first, or choose another dataDir`);
  if (heldHere.has(path)) throw inUse('another gateway in this process');
  if (roomAt(directory).availableBytes < READER_TABLES_BYTES && !existsSync(`${path}-lock`))
    throw new Error('the disk is full');

  const database = openLock(path);
  let reading: { done(): void };
  try {
    reading = database.useReadTransaction();
  } catch {
    // The slot for our process id is taken: by a process with the same id in another container.
    await database.close();
    throw inUse('another process');
  }
  heldHere.add(path);
  const unlock = async (): Promise<void> => {
    reading.done();
    await database.close();
    heldHere.delete(path);
  };

  const readers = database.readerList().match(/^ *\d+/gm) ?? [];
  const other = readers.map(Number).find((pid) => pid !== process.pid);
  if (other === undefined) return unlock;
  await unlock();
  throw inUse(`process ${other}`);
}

function openLock(path: string): RootDatabase {
  const options = { path, overlappingSync: false, ...PRIVATE_FILE };
  try {
    return open(options);
  } catch {
    // A crash while it was being created leaves it unreadable. The readers are in another file, so it can go.
    rmSync(path, { force: true });
    return open(options);
  }
}
