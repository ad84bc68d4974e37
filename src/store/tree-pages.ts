// lmdb's pages have no checksums. Reads get by without their headers and without the list of free pages, but a commit
// trusts both, and writes wherever they point. The offsets here are those of MDB_page and MDB_node in lmdb's mdb.c.

import { closeSync, openSync, readSync } from 'node:fs';
import { DamagedError } from '../broker/storage.js';
import { Meta, NO_PAGE, newestMeta, PageLayout, word } from './meta-pages.js';

const { headerBytes: HEADER_BYTES, bigData: BIG_DATA } = PageLayout;

/** Far more than any store has, and far less than almost any damaged number. */
const MAX_PAGES = 2 ** 36;

/** lmdb's cursors go no deeper. */
const MAX_DEPTH = 32;

/**
 * Checks the list of free pages, and the pages of the index until `isLate`. Nothing may write to the file meanwhile.
 * @throws DamagedError
 */
export function checkTreePages(path: string, isLate: () => boolean): void {
  let part = 'its list of free pages';
  if (process.arch !== 'x64' && process.arch !== 'arm64') return;
  const file = openSync(path, 'r');
  const read = (position: number, length: number): Buffer => {
    const bytes = Buffer.alloc(length);
    return bytes.subarray(0, readSync(file, bytes, 0, length, position));
  };
  try {
    const meta = newestMeta(read);
    const pageSize = meta.readUInt32LE(Meta.pageSize);

    function* leafNodes(number: number, depth = 1): Generator<Buffer> {
      const page = read(number * pageSize, pageSize);
      const [slotBytes, nodesStart] = [
        page.readUInt16LE(PageLayout.slotBytes),
        page.readUInt16LE(PageLayout.nodesStart),
      ];
      check(word(page, 0) === number && slotBytes <= nodesStart && nodesStart < pageSize && depth <= MAX_DEPTH);
      // lmdb takes a page from a later transaction for one that it may change in place.
      const age = word(meta, Meta.transaction) - word(page, PageLayout.transaction);
      check(age >= 0 && age <= word(meta, Meta.transaction));
      for (let slot = 0; slot < slotBytes; slot += 2) {
        const node = page.subarray(HEADER_BYTES + page.readUInt16LE(HEADER_BYTES + slot));
        if (page.readUInt16LE(PageLayout.flags) & PageLayout.branch) yield* leafNodes(node.readUIntLE(0, 6), depth + 1);
        else yield node;
      }
    }
    const checkFreeRecord = (node: Buffer): void => {
      check(node.readUInt16LE(6) === 8 && Math.abs(word(node, 8)) <= word(meta, Meta.transaction) + MAX_PAGES);
      const size = node.readUInt32LE(0);
      const isBig = node.readUInt16LE(4) === BIG_DATA;
      const list = isBig ? read(word(node, 16) * pageSize + HEADER_BYTES, size) : node.subarray(16, 16 + size);
      check(word(list, 0) >= 0);
      // A count, and then page numbers. A negative one is the length of a run.
      for (let index = word(list, 0); index > 0; index--) check(Math.abs(word(list, index * 8)) < MAX_PAGES);
    };
    const freeRoot = word(meta, Meta.freeRoot);
    const free = freeRoot === NO_PAGE ? [] : [...leafNodes(freeRoot)];
    check(free.length === word(meta, Meta.freeEntries));
    for (const node of free) checkFreeRecord(node);

    part = 'its index';
    for (const _ of leafNodes(word(meta, Meta.mainRoot))) if (isLate()) break;
  } catch (error) {
    throw error instanceof RangeError ? new DamagedError(`${part} is overwritten`) : error;
  } finally {
    closeSync(file);
  }
}

function check(isSound: boolean): void {
  if (!isSound) throw new RangeError();
}
