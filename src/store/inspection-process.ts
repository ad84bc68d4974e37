// The program behind `inspect`. Arguments: a store's file, and an `Inspection` as JSON. It prints what is wrong, or
// nothing.

import { statSync, writeSync } from 'node:fs';
import { DamagedError } from '../broker/storage.js';
import { contentOf } from './checksum.js';
import { FORMAT_VERSION, readHeader } from './header.js';
import { EXIT_CANNOT_READ, type Inspection } from './inspection.js';
import { LmdbFile } from './lmdb-file.js';
import { checkTreePages } from './tree-pages.js';

async function problemWith(path: string, { budgetMs, isThorough = false, copyTo }: Inspection): Promise<string> {
  // lmdb would take an empty file for a new store.
  if (statSync(path).size === 0) return 'is damaged: it is empty';
  process.exitCode = EXIT_CANNOT_READ;
  const database = new LmdbFile(path);
  const header = readHeader(database);
  process.exitCode = 0;
  if (!header) return 'is damaged, or is not a Causeway store: it has no header';
  if (header.version > FORMAT_VERSION) {
    return `has format ${header.version}, and this version of Causeway reads format ${FORMAT_VERSION}: upgrade Causeway`;
  }

  // lmdb does not write pages at the end that it freed at once. A clean stop makes up for them; a crash cannot.
  const { fileBytes } = database.space();
  const { size } = statSync(path);
  const isShort = size < fileBytes;
  if (isShort && !header.isOpen) return `is damaged: it is truncated to ${size} of ${fileBytes} bytes`;
  const deadline = performance.now() + budgetMs;
  if (budgetMs > 0) checkTreePages(path, () => performance.now() > deadline);
  // In a short file, reading every record shows whether a missing page was in use. A start checks no checksums.
  checkRecords(database, isShort || isThorough ? Infinity : deadline, isThorough);
  try {
    if (copyTo) await database.copyTo(copyTo);
    return '';
  } catch (error) {
    return `cannot be copied to ${copyTo}: ${(error as Error).message}`;
  }
}

function checkRecords(database: LmdbFile, deadline: number, checksValues: boolean): void {
  const expected = database.entryCount;
  let count = 0;
  for (const [key, value] of database.records()) {
    if (checksValues) contentOf(key, value);
    if (++count % 64 === 0 && performance.now() > deadline) return;
  }
  if (count !== expected) throw new DamagedError(`${count} of its ${expected} records can be found`);
}

try {
  process.stdout.write(await problemWith(process.argv[2] as string, JSON.parse(process.argv[3] as string)));
} catch (error) {
  writeSync(1, `is damaged: ${(error as Error).message}`);
  // After a failed read, lmdb leaves a timer that throws.
  process.exit();
}
