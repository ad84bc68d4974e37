import { existsSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { createDirectory, JOURNAL_FILE, STORE_FILE, writeWhole } from './data-directory.js';
import { endOfOvertaking, type Header, headerChange, readHeader, withoutOvertaken } from './header.js';
import { inspect } from './inspection.js';
import { replay } from './journal.js';
import { PreallocatedFile } from './journal-file.js';
import { LmdbFile } from './lmdb-file.js';
import { lockDirectory } from './lock.js';
import { RESTORE_ADVICE, StoreError } from './store-error.js';

const CHECK_ALL = { budgetMs: 0, isThorough: true };

/**
 * Copies the store as it stands after one commit, whether or not a gateway is running on it.
 * `target` becomes a data directory of its own, whose one file is the whole store. Returns the size of the copy.
 */
export async function backUp(directory: string, target: string): Promise<number> {
  const source = storeIn(directory);
  const journal = new PreallocatedFile(join(directory, JOURNAL_FILE));
  return writeStore(target, async (draft) => {
    for (;;) {
      // The journal comes first: whatever leaves it after this is in the database by then.
      const images = [journal.read(), journal.read()] as const;
      const { ino } = statSync(source);
      // A gateway that shrinks its store puts another file in its place, and then the copy is not to be trusted.
      const isReplaced = (): boolean => statSync(source).ino !== ino;
      await inspect(source, { budgetMs: 0, copyTo: draft }).catch((error) => isReplaced() || Promise.reject(error));
      if (!isReplaced()) {
        await inspect(draft, CHECK_ALL, source);
        return addJournal(draft, images, source);
      }
      rmSync(draft, { force: true });
    }
  });
}

/** Rewrites the store without its free pages. Returns its size before and after. */
export async function compact(directory: string): Promise<{ beforeBytes: number; afterBytes: number }> {
  const path = storeIn(directory);
  const unlock = await lockDirectory(directory);
  try {
    const beforeBytes = statSync(path).size;
    await writeWhole(path, async (draft) => {
      await inspect(path, { budgetMs: 0, copyTo: draft });
      await inspect(draft, CHECK_ALL, path);
    });
    return { beforeBytes, afterBytes: statSync(path).size };
  } finally {
    await unlock();
  }
}

export function storeIn(directory: string): string {
  const path = join(directory, STORE_FILE);
  // Unlike `existsSync`, this tells a store that is absent from one that this user may not see.
  if (statSync(path, { throwIfNoEntry: false })) return path;
  throw new StoreError(`there is no store in ${directory}: name the configuration with -c`);
}

/** Has `write` build the file of a new store in the directory `target`. Returns its size. */
export async function writeStore(target: string, write: (draft: string) => Promise<void>): Promise<number> {
  const path = join(target, STORE_FILE);
  if (existsSync(path)) throw new StoreError(`${path} exists already: choose a directory without a store`);
  createDirectory(target);
  await writeWhole(path, write);
  return statSync(path).size;
}

async function addJournal(draft: string, images: readonly [Buffer, Buffer], source: string): Promise<void> {
  const database = new LmdbFile(draft);
  try {
    const header = readHeader(database) as Header;
    if (!header.journal) return;
    const { changes, lostCommits } = replay(header.journal, ...images);
    if (lostCommits > 0 || images[0].length !== header.journal.bytes) {
      throw new StoreError(`the store ${source} is damaged: its journal cannot be read. ${RESTORE_ADVICE}`);
    }
    const ending = [...endOfOvertaking(database), headerChange({ ...header, journal: undefined })];
    const failure = await database.commit([...withoutOvertaken(database, changes), ...ending]);
    if (failure) throw new StoreError(`cannot copy the store to ${draft}: ${failure.message}`);
  } finally {
    await database.close();
  }
}
