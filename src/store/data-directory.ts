import {
  chmodSync,
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { flushDirectory, flushFile } from './file-system.js';
import { StoreError } from './store-error.js';

export const STORE_FILE = 'causeway.mdb';
export const JOURNAL_FILE = `${STORE_FILE}-journal`;
export const LOCK_FILE = 'lock.mdb';
const DAMAGED_DIRECTORY = `${STORE_FILE}-damaged`;
const MAX_DAMAGED_FILES = 256;

/** Options for lmdb. */
export const PRIVATE_FILE = { noSubdir: true, permissionsMode: 0o600 };

/** Flushes the name of each directory that it creates, or a power cut could take a new store away with it. */
export function createDirectory(directory: string): void {
  const path = resolve(directory);
  const first = mkdirSync(path, { recursive: true, mode: 0o700 });
  if (first === undefined) return;
  for (let created = path; created.startsWith(first); created = dirname(created)) flushDirectory(dirname(created));
}

/** Creates the directory, private to its owner. One that holds other things too keeps its mode. */
export function prepareDirectory(directory: string): void {
  createDirectory(directory);
  const isOurs = readdirSync(directory).every((name) => name.startsWith(STORE_FILE) || name.startsWith(LOCK_FILE));
  try {
    if (isOurs) chmodSync(directory, 0o700);
  } catch (error) {
    // A mounted volume may belong to someone else. The files in it are private all the same.
    if ((error as NodeJS.ErrnoException).code !== 'EPERM') throw error;
  }
}

/** Has `write` build a store's file under another name, so that `path` holds either all of it or what it held before. */
export async function writeWhole(path: string, write: (draft: string) => Promise<void>): Promise<void> {
  const draft = draftOf(path);
  removeDraft(path);
  try {
    await write(draft);
    chmodSync(draft, 0o600);
    // Root may be doing this for the user who runs the gateway.
    const replaced = statSync(path, { throwIfNoEntry: false });
    if (replaced && process.getuid?.() === 0) chownSync(draft, replaced.uid, replaced.gid);
    flushFile(draft);
    renameSync(draft, path);
    flushDirectory(dirname(path));
  } finally {
    removeDraft(path);
  }
}

export function draftOf(path: string): string {
  return `${path}.draft`;
}

export function removeDraft(path: string): void {
  for (const file of [draftOf(path), `${draftOf(path)}-lock`]) rmSync(file, { force: true });
}

/** Returns the file that holds the bytes, or nothing if there is no room, or there are too many such files. */
export function keepDamaged(directory: string, name: string, bytes: Buffer): string | undefined {
  const path = join(directory, DAMAGED_DIRECTORY, name);
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    if (existsSync(path)) return path;
    if (readdirSync(dirname(path)).length >= MAX_DAMAGED_FILES) return undefined;
    writeFileSync(path, bytes, { mode: 0o600 });
    return path;
  } catch {
    return undefined;
  }
}

/** Turns an error of the operating system into one line that names the directory. */
export function asStoreError(directory: string, error: unknown): StoreError {
  if (error instanceof StoreError) return error;
  const advice = 'check that dataDir is a directory with free space that this user may write to';
  return new StoreError(`cannot use ${directory} (${(error as Error).message}): ${advice}`, { cause: error });
}
