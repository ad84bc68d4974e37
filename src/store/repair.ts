import { statSync } from 'node:fs';
import { join } from 'node:path';
import { queueIdOf } from '../broker/backlog/lane-keys.js';
import { Definitions } from '../broker/definitions.js';
import { KeySpace, type Storage } from '../broker/storage.js';
import type { Change } from './change-list.js';
import { contentOf, isIntact } from './checksum.js';
import { storeIn, writeStore } from './copies.js';
import { JOURNAL_FILE } from './data-directory.js';
import { endOfOvertaking, FORMAT_VERSION, headerChange, newHeader, readHeader, withoutOvertaken } from './header.js';
import { replay } from './journal.js';
import { PreallocatedFile } from './journal-file.js';
import { LmdbFile } from './lmdb-file.js';
import { Salvage } from './salvage.js';
import { StoreError } from './store-error.js';

const BATCH_BYTES = 32 * 1024 * 1024;

export interface Repair {
  /** How many the new store holds. A record is a page of messages, a piece of a large one, or a row of a table. */
  readonly records: number;
  /** How many of them were found without the index. They may be out of date, and repeat messages. */
  readonly strays: number;
  /** What could not be saved, a phrase each. */
  readonly losses: readonly string[];
}

/** Saves all that can be read from a store into a new one in `target`. It only reads the original, and takes no lock. */
export async function repair(directory: string, target: string): Promise<Repair> {
  const source = storeIn(directory);
  const journal = join(directory, JOURNAL_FILE);
  const changedAt = (): string =>
    [source, journal].map((path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs).join();
  const before = changedAt();
  let result: Repair | undefined;
  await writeStore(target, async (draft) => {
    const database = new LmdbFile(draft);
    result = await rebuild(database, source, new PreallocatedFile(journal).read()).finally(() => database.close());
    if (changedAt() !== before) throw new StoreError(`${directory} changed while it was read: stop its gateway first`);
  });
  return result as Repair;
}

async function rebuild(database: LmdbFile, source: string, journal: Buffer): Promise<Repair> {
  const commit = async (changes: readonly Change[]): Promise<void> => {
    const failure = changes.length > 0 && (await database.commit(changes));
    if (failure) throw new StoreError(`cannot write the repaired store: ${failure.message}`);
  };
  const salvage = new Salvage(source);
  const batch: Change[] = [];
  let bytes = 0;
  for (const [key, value] of salvage.records()) {
    batch.push({ key, value, reclaims: false });
    bytes += key.length + value.length;
    if (bytes < BATCH_BYTES) continue;
    await commit(batch.splice(0));
    bytes = 0;
  }
  await commit(batch);
  if (database.entryCount === 0) throw new StoreError(`nothing can be read from ${source}: restore a backup`);

  const header = readHeader(database);
  if (header && header.version > FORMAT_VERSION)
    throw new StoreError(`${source} has format ${header.version}: upgrade Causeway`);
  const losses = header ? [] : ['the header, and with it whatever was only in the journal'];
  const lostKeys = new Map(salvage.lostKeys.map((key) => [key.toString('latin1'), key]));
  if (header?.journal) {
    const { changes, lostCommits, torn } = replay(header.journal, journal);
    if (journal.length !== header.journal.bytes)
      losses.push('the last commits, since the journal is missing or truncated');
    if (lostCommits > 0) losses.push(`${lostCommits} of the commits in the journal`);
    if (torn) losses.push('the last commit, which is incomplete');
    const checked = withoutOvertaken(database, changes).map((change) => {
      const { key, value } = change;
      lostKeys.delete(key.toString('latin1'));
      if (!value || isIntact(key, value)) return change;
      lostKeys.set(key.toString('latin1'), key);
      return { ...change, value: undefined };
    });
    await commit(checked);
  }
  // As after a crash, any message may have been delivered before.
  await commit([
    ...endOfOvertaking(database),
    headerChange({ ...(header ?? newHeader()), isOpen: true, journal: undefined }),
  ]);
  if (salvage.unreadableParts > 0) {
    losses.push(`whatever lay only in the parts of the index that cannot be read (${salvage.unreadableParts})`);
  }
  return {
    records: database.entryCount,
    strays: salvage.strays,
    losses: [...describeLost(database, lostKeys.values()), ...losses],
  };
}

/** How many records each queue or table has lost, a phrase each. */
function describeLost(database: LmdbFile, keys: Iterable<Buffer>): string[] {
  const reads: Pick<Storage, 'get' | 'keys'> = {
    get: (key) => contentOf(key, database.get(key) as Buffer),
    keys: (range) => database.keys(range),
  };
  const queues = new Map([...new Definitions(reads as Storage).queues.all()].map(({ id, name }) => [id, name]));
  const ownerOf = (key: Buffer): string => {
    if (key[0] === KeySpace.lane && key.length >= 7) return `queue ${queues.get(queueIdOf(key)) ?? 'with no name'}`;
    if (key[0] === KeySpace.table) return `table ${key.toString('latin1', 1, key.indexOf(0))}`;
    return key[0] === KeySpace.blob ? 'large messages' : "the store's own";
  };
  const counts = new Map<string, number>();
  for (const key of keys) counts.set(ownerOf(key), (counts.get(ownerOf(key)) ?? 0) + 1);
  return [...counts].map(([owner, count]) => `${count} ${count === 1 ? 'record' : 'records'} of ${owner}`);
}
