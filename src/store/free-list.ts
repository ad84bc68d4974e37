// lmdb's list of free pages has no checksums, and lmdb offers no way to read it. Yet the first commits trust it, and
// write wherever it points. The offsets here are those of MDB_page and MDB_node in lmdb's mdb.c.

import { closeSync, openSync, readSync } from 'node:fs';
import { DamagedError } from '../broker/storage.js';
import { Meta, newestMeta, PageLayout, word } from './meta-pages.js';

const { headerBytes: HEADER_BYTES, bigData: BIG_DATA } = PageLayout;

/** Far more than any store has, and far less than almost any damaged number. */
const MAX_PAGES = 2 ** 36;

/**
 * Nothing may write to the file meanwhile.
 * @throws DamagedError
 */
export function checkFreeList(path: string): void {
  if (process.arch !== 'x64' && process.arch !== 'arm64') return;
  const file = openSync(path, 'r');
  const read = (position: number, length: number): Buffer => {
    const bytes = Buffer.alloc(length);
    return bytes.subarray(0, readSync(file, bytes, 0, length, position));
  };
  try {
    const meta = newestMeta(read);
    const pageSize = meta.readUInt32LE(Meta.pageSize);

    const countRecords = (number: number, depth: number): number => {
      const page = read(number * pageSize, pageSize);
      check(word(page, 0) === number && page.readUInt16LE(20) <= page.readUInt16LE(22));
      let records = 0;
      for (let slot = 0; slot < page.readUInt16LE(20); slot += 2) {
        const node = page.subarray(HEADER_BYTES + page.readUInt16LE(HEADER_BYTES + slot));
        records += depth > 1 ? countRecords(node.readUIntLE(0, 6), depth - 1) : checkRecord(node);
      }
      return records;
    };
    const checkRecord = (node: Buffer): number => {
      check(node.readUInt16LE(6) === 8 && Math.abs(word(node, 8)) <= word(meta, Meta.transaction) + MAX_PAGES);
      const size = node.readUInt32LE(0);
      const isBig = node.readUInt16LE(4) === BIG_DATA;
      const list = isBig ? read(word(node, 16) * pageSize + HEADER_BYTES, size) : node.subarray(16, 16 + size);
      check(word(list, 0) >= 0);
      // A count, and then page numbers. A negative one is the length of a run.
      for (let index = word(list, 0); index > 0; index--) check(Math.abs(word(list, index * 8)) < MAX_PAGES);
      return 1;
    };
    const depth = meta.readUInt16LE(Meta.freeDepth);
    if (depth > 0) check(countRecords(word(meta, Meta.freeRoot), depth) === word(meta, Meta.freeEntries));
  } catch (error) {
    throw error instanceof RangeError ? new DamagedError('its list of free pages is overwritten') : error;
  } finally {
    closeSync(file);
  }
}

function check(isSound: boolean): void {
  if (!isSound) throw new RangeError();
}
