// The store's own records:
//
//   KeySpace.meta          -> format version u32, open u8, id (8 bytes), [epoch (8 bytes), journal size u32, commit u64]
//   KeySpace.meta, 1, key  -> nothing: the database has a later change to that key than the journal has
//
// Every format keeps the header's key, version and checksum. Format 1 had no journal.

import { randomBytes } from 'node:crypto';
import { KeySpace } from '../broker/storage.js';
import { ByteReader } from '../message/byte-reader.js';
import { ByteWriter } from '../message/byte-writer.js';
import { type Change, changeOf } from './change-list.js';
import { contentOf } from './checksum.js';
import type { Database } from './disk.js';

/** Raise it with any change that an earlier release would misread, and migrate stores of each earlier version. */
export const FORMAT_VERSION = 2;

export const HEADER_KEY = Buffer.of(KeySpace.meta);
const OVERTAKEN = Buffer.of(KeySpace.meta, 1);

/** Which journal goes with the database, and the last of its commits that the database holds. */
export interface JournalMark {
  readonly epoch: Buffer;
  readonly bytes: number;
  readonly commit: number;
}

export interface Header {
  readonly version: number;
  /** A gateway has the store open, or had when it crashed. */
  readonly isOpen: boolean;
  readonly id: string;
  /** Without one, the database is the whole store. */
  readonly journal: JournalMark | undefined;
}

export function newHeader(): Header {
  return { version: FORMAT_VERSION, isOpen: false, id: randomBytes(8).toString('hex'), journal: undefined };
}

/** @throws DamagedError */
export function readHeader(database: Pick<Database, 'get'>): Header | undefined {
  const value = database.get(HEADER_KEY);
  if (!value) return undefined;
  const input = new ByteReader(contentOf(HEADER_KEY, value));
  const version = input.u32();
  if (version > FORMAT_VERSION) return { version, isOpen: false, id: '', journal: undefined };
  const isOpen = input.u8() === 1;
  const id = input.slice(8).toString('hex');
  const journal = input.remaining > 0 ? { epoch: input.slice(8), bytes: input.u32(), commit: input.u64() } : undefined;
  return { version, isOpen, id, journal };
}

export function headerChange({ version, isOpen, id, journal }: Header): Change {
  const out = new ByteWriter(64);
  out.u32(version);
  out.u8(Number(isOpen));
  out.append(Buffer.from(id, 'hex'));
  if (journal) {
    out.append(journal.epoch);
    out.u32(journal.bytes);
    out.u64(journal.commit);
  }
  return changeOf(HEADER_KEY, out.take());
}

/** Notes that a replay of the journal must leave this key alone. */
export function overtaken(key: Buffer): Change {
  return changeOf(Buffer.concat([OVERTAKEN, key]), Buffer.alloc(0));
}

/** The deletes that end those notes. They belong in the commit that moves the journal's mark. */
export function endOfOvertaking(database: Database): Change[] {
  const notes = database.keys({ start: OVERTAKEN, end: Buffer.of(KeySpace.meta, 2), limit: Infinity });
  return notes.map((key) => changeOf(key, undefined));
}

export function withoutOvertaken(database: Database, changes: readonly Change[]): Change[] {
  const names = new Set(endOfOvertaking(database).map(({ key }) => key.toString('latin1', OVERTAKEN.length)));
  return changes.filter(({ key }) => !names.has(key.toString('latin1')));
}
