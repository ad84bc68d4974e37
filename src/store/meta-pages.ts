// An lmdb file begins with two meta pages, which commits write in turn. The offsets are those of MDB_meta in mdb.c.

import { DamagedError } from '../broker/storage.js';

export const Meta = {
  pageSize: 48,
  freeEntries: 80,
  freeRoot: 88,
  mainEntries: 128,
  mainRoot: 136,
  transaction: 152,
  bytes: 160,
};

/** Those of MDB_page, and the flags of pages and nodes. */
export const PageLayout = {
  transaction: 8,
  flags: 18,
  slotBytes: 20,
  nodesStart: 22,
  headerBytes: 24,
  branch: 1,
  leaf: 2,
  bigData: 1,
};

export const NO_PAGE = -1;

/**
 * lmdb opens the page with the higher transaction number, so one that is wiped would silently undo the last commit.
 * @throws DamagedError
 */
export function newestMeta(read: (position: number, length: number) => Buffer): Buffer {
  const first = read(0, Meta.bytes);
  const second = read(first.readUInt32LE(Meta.pageSize), Meta.bytes);
  const lead = word(second, Meta.transaction) - word(first, Meta.transaction);
  // In a copy that has had no commit yet, the first page describes an empty store.
  const isFreshCopy = lead > 0 && word(first, Meta.mainRoot) === NO_PAGE;
  if (Math.abs(lead) > 1 && !isFreshCopy) throw new DamagedError('the record of its last commit may be overwritten');
  return lead > 0 ? second : first;
}

export function word(bytes: Buffer, offset: number): number {
  return Number(bytes.readBigInt64LE(offset));
}
