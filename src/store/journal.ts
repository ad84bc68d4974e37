// The journal is a ring of records, one for each commit. Each begins on a block of its own, so that a write which a
// power cut tears cannot harm an earlier one:
//
//   record = checksum u32, epoch (8 bytes), commit u48, flushed u48, index size u32, entry*, content*
//   entry  = key size u16, value size u32 (0: a delete), the value's checksum u32, key
//
// The first checksum covers the rest of the head and the entries. Each value has its own, so damage costs only that.
// The epoch is random for each run: it tells this run's records from older ones, and from a payload that looks like
// one. `flushed` is the last commit known to be on the disk when this one was written. An unreadable record up to
// there is damaged; one after it was torn, and nobody was told that it is stored.

import { crc32 } from 'node:zlib';
import type { Change } from './change-list.js';
import { isIntact } from './checksum.js';
import type { JournalFile } from './disk.js';
import type { JournalMark } from './header.js';

export const BLOCK_BYTES = 4096;

/** Node has four threads for all its file operations, and a checkpoint needs one. */
export const MAX_FLUSHES = 3;

const HEAD_BYTES = 28;
const ENTRY_BYTES = 10;

/** Writes the records of one run. Its positions count on for ever, and wrap round in the file. */
export class Journal {
  /** The last commit that was written. */
  commit = 0;
  /** Where the next record goes. */
  end = 0;
  /** What lies before this is in the database, and may be overwritten. */
  start = 0;
  readonly #file: JournalFile;
  /** A commit too large for this costs more to write twice than its second flush does. */
  readonly #record: Buffer;

  constructor(
    file: JournalFile,
    readonly epoch: Buffer,
    readonly bytes: number,
  ) {
    this.#file = file;
    this.#record = Buffer.allocUnsafeSlow(bytes / 8);
  }

  get mark(): JournalMark | undefined {
    return this.bytes > 0 ? { epoch: this.epoch, bytes: this.bytes, commit: this.commit } : undefined;
  }

  /** Returns `false` if the changes do not fit. Throws if the system refuses the write. */
  append(changes: readonly Change[], flushed: number): boolean {
    let indexEnd = HEAD_BYTES;
    let contentBytes = 0;
    for (const { key, value } of changes) {
      indexEnd += ENTRY_BYTES + key.length;
      contentBytes += value ? value.length - 4 : 0;
    }
    const size = Math.ceil((indexEnd + contentBytes) / BLOCK_BYTES) * BLOCK_BYTES;
    if (size > this.#record.length) return false;
    const leftInLap = this.bytes - (this.end % this.bytes);
    const position = size > leftInLap ? this.end + leftInLap : this.end;
    if (position + size - this.start > this.bytes) return false;

    const record = this.#record;
    record.set(this.epoch, 4);
    record.writeUIntBE(this.commit + 1, 12, 6);
    record.writeUIntBE(flushed, 18, 6);
    record.writeUInt32BE(indexEnd - HEAD_BYTES, 24);
    let entry = HEAD_BYTES;
    let content = indexEnd;
    for (const { key, value } of changes) {
      record.writeUInt16BE(key.length, entry);
      record.writeUInt32BE(value?.length ?? 0, entry + 2);
      record.writeUInt32BE(value?.readUInt32BE(value.length - 4) ?? 0, entry + 6);
      record.set(key, entry + ENTRY_BYTES);
      entry += ENTRY_BYTES + key.length;
      if (value) content += value.copy(record, content, 0, value.length - 4);
    }
    record.fill(0, content, size);
    record.writeUInt32BE(crc32(record.subarray(4, indexEnd)));
    this.#file.write(record.subarray(0, size), position % this.bytes);
    this.commit++;
    this.end = position + size;
    return true;
  }
}

export interface Replay {
  /** What the database lacks, in order. */
  readonly changes: Change[];
  /** How many commits were flushed, and cannot be read. */
  readonly lostCommits: number;
  /** A last record that was being written at the crash, or has been damaged since. There is no telling which. */
  readonly torn: Buffer | undefined;
}

/**
 * Reads the commits after `mark`. A journal that is being written must be read twice, and both images given: a record
 * that the first one missed, though it saw a later one, is whole in the second.
 */
export function replay(mark: JournalMark, image: Buffer, laterImage?: Buffer): Replay {
  const first = recordsIn(image, mark);
  const records = new Map([...first, ...(laterImage ? recordsIn(laterImage, mark) : [])]);
  const flushed = Math.max(mark.commit, ...[...first.values()].map((record) => record.readUIntBE(18, 6)));
  const commits: Change[][] = [];
  let lostCommits = 0;
  for (let commit = mark.commit + 1; ; commit++) {
    const record = records.get(commit);
    const changes = record && changesIn(record);
    const isWhole = changes?.every(({ key, value }) => !value || isIntact(key, value));
    if (commit > flushed && !isWhole) return { changes: commits.flat(), lostCommits, torn: record };
    if (changes) commits.push(changes);
    else lostCommits++;
  }
}

function recordsIn(image: Buffer, { epoch, commit }: JournalMark): Map<number, Buffer> {
  const records = new Map<number, Buffer>();
  for (let start = 0; start + HEAD_BYTES <= image.length; start += BLOCK_BYTES) {
    if (epoch.compare(image, start + 4, start + 12) !== 0) continue;
    const record = image.subarray(start);
    const indexEnd = HEAD_BYTES + record.readUInt32BE(24);
    const number = record.readUIntBE(12, 6);
    if (number <= commit || crc32(record.subarray(4, indexEnd)) !== record.readUInt32BE()) continue;
    let size = indexEnd;
    for (let entry = HEAD_BYTES; entry < indexEnd; entry += ENTRY_BYTES + record.readUInt16BE(entry)) {
      size += Math.max(record.readUInt32BE(entry + 2) - 4, 0);
    }
    records.set(number, record.subarray(0, size));
  }
  return records;
}

function changesIn(record: Buffer): Change[] {
  const changes: Change[] = [];
  const indexEnd = HEAD_BYTES + record.readUInt32BE(24);
  for (let entry = HEAD_BYTES, content = indexEnd; entry < indexEnd; ) {
    const size = record.readUInt32BE(entry + 2);
    const checksum = record.subarray(entry + 6, entry + ENTRY_BYTES);
    const key = record.subarray(entry + ENTRY_BYTES, entry + ENTRY_BYTES + record.readUInt16BE(entry));
    const value = size === 0 ? undefined : Buffer.concat([record.subarray(content, content + size - 4), checksum]);
    changes.push({ key, value, reclaims: false });
    entry += ENTRY_BYTES + key.length;
    content += Math.max(size - 4, 0);
  }
  return changes;
}
