import { spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { backUp, compact } from '../../../src/store/copies.js';
import { headerChange, newHeader } from '../../../src/store/header.js';
import { LmdbFile } from '../../../src/store/lmdb-file.js';
import { repair } from '../../../src/store/repair.js';
import { message, openCore, takeAll } from '../../support/core.js';
import { tempDirectory } from '../../support/directory.js';

const BODIES = Array.from({ length: 2000 }, (_, n) => `message ${n}`.padEnd(200, '.'));

async function filled() {
  const core = await openCore({ q: {} });
  for (const body of BODIES) core.queue('q').enqueue(message(body));
  await core.close();
  return openCore({ q: {} }, core);
}

function edit(path, change) {
  const bytes = readFileSync(path);
  change(bytes);
  writeFileSync(path, bytes);
}

const newestMeta = (bytes) => {
  const pageSize = bytes.readUInt32LE(48);
  return bytes.readUInt32LE(152) > bytes.readUInt32LE(pageSize + 152) ? 0 : pageSize;
};
const pageAt = (bytes, number) => bytes.subarray(number * bytes.readUInt32LE(48));
const rootOf = (bytes) => pageAt(bytes, bytes.readUInt32LE(newestMeta(bytes) + 136));
const lastNodeIn = (page) => page.subarray(24 + page.readUInt16LE(22 + page.readUInt16LE(20)));

describe('opening a store', () => {
  const flipBit = (bytes) => {
    bytes[bytes.indexOf('message 1000')] ^= 1;
  };
  const overwriteFreeList = (bytes) => {
    const end = (bytes.readUInt32LE(newestMeta(bytes) + 88) + 1) * bytes.readUInt32LE(48);
    bytes.fill('garbage', end - 64, end);
  };
  const damages = {
    'is empty': (path) => truncateSync(path, 0),
    'is cut in half': (path) => truncateSync(path, statSync(path).size / 2),
    'lacks its last page': (path) => truncateSync(path, statSync(path).size - 4096),
    'is overwritten': (path) => edit(path, (bytes) => bytes.fill('garbage')),
    'is overwritten after its first pages': (path) => edit(path, (bytes) => bytes.fill('garbage', 8192)),
    'is zeroed after its first pages': (path) => edit(path, (bytes) => bytes.fill(0, 8192)),
    'has a page of its index from a transaction yet to come': (path) => edit(path, (bytes) => (rootOf(bytes)[10] ^= 8)),
    'has a damaged list of free pages': (path) => edit(path, overwriteFreeList),
  };

  it.each(Object.keys(damages))('refuses one that %s, and leaves it as it is', async (name) => {
    const core = await filled();
    await core.close();
    const path = join(core.directory, 'causeway.mdb');
    damages[name](path);
    const before = readFileSync(path);
    await expect(openCore({}, core)).rejects.toThrow(/causeway\.mdb is damaged.*Restore a backup/);
    expect(readFileSync(path).equals(before)).toBe(true);
  });

  it('refuses one that would open without its last commit, until it is compacted', async () => {
    const core = await filled();
    core.queue('q').enqueue(message('last'));
    const directory = await core.crashImage();
    edit(join(directory, 'causeway.mdb'), (bytes) => bytes.fill(0, newestMeta(bytes) + 64, newestMeta(bytes) + 512));
    await expect(openCore({}, { directory })).rejects.toThrow(/is damaged: the record of its last commit/);
    await compact(directory);
    expect((await openCore({}, { directory })).queue('q').depth).toBe(BODIES.length);
  });

  it('starts with a flipped bit after a crash that left free pages at the end unwritten', async () => {
    const directory = await (await filled()).crashImage();
    edit(join(directory, 'causeway.mdb'), (bytes) => {
      const lastPageNumber = newestMeta(bytes) + 144;
      bytes.writeUInt32LE(bytes.length / bytes.readUInt32LE(48) + 1, lastPageNumber);
      flipBit(bytes);
    });
    const { queue, store } = await openCore({}, { directory });
    expect(takeAll(queue('q')).length).toBeGreaterThan(BODIES.length - 300);
    expect(store.damagedRecords).toBe(1);
  });

  it('refuses one that was truncated after a crash', async () => {
    const directory = await (await filled()).crashImage();
    const path = join(directory, 'causeway.mdb');
    truncateSync(path, statSync(path).size - 4096);
    await expect(openCore({}, { directory })).rejects.toThrow(/is damaged/);
  });

  it.each([
    ['is missing', (path) => rmSync(path)],
    ['is truncated', (path) => truncateSync(path, 8192)],
    ['lacks a commit that was flushed', (path) => edit(path, (bytes) => bytes.fill(0, 0, 4096))],
  ])('refuses one whose journal %s after a crash', async (_, damage) => {
    const core = await openCore({ q: {} });
    await core.durable();
    core.queue('q').enqueue(message('m'));
    const directory = await core.crashImage();
    damage(join(directory, 'causeway.mdb-journal'));
    await expect(openCore({}, { directory })).rejects.toThrow(/is damaged: .*its journal/);
  });

  it('refuses to start empty where the store has gone, until the other files have too', async () => {
    const core = await filled();
    await core.close();
    rmSync(join(core.directory, 'causeway.mdb'));
    await expect(openCore({}, core)).rejects.toThrow(/causeway\.mdb is missing\. Restore a backup/);
    for (const name of readdirSync(core.directory)) rmSync(join(core.directory, name));
    expect((await openCore({ q: {} }, core)).queue('q').depth).toBe(0);
  });

  it('refuses a newer format', async () => {
    const directory = tempDirectory();
    const database = new LmdbFile(join(directory, 'causeway.mdb'));
    await database.commit([headerChange({ ...newHeader(), version: 3 })]);
    await database.close();
    await expect(openCore({}, { directory })).rejects.toThrow(/has format 3.*reads format 2: upgrade Causeway/);
  });

  it('refuses one that is open, and takes it once it is closed', async () => {
    const core = await filled();
    await expect(openCore({}, core)).rejects.toThrow(/is in use/);
    await expect(compact(core.directory)).rejects.toThrow(/is in use/);
    await core.close();
    writeFileSync(join(core.directory, 'lock.mdb'), 'half written');
    expect((await openCore({}, core)).queue('q').depth).toBe(BODIES.length);
  });

  it('makes the directory and its files private', async () => {
    const directory = join(tempDirectory(), 'data');
    mkdirSync(directory, { mode: 0o755 });
    await openCore({}, { directory });
    const paths = [directory, ...readdirSync(directory).map((name) => join(directory, name))];
    expect(paths.map((path) => statSync(path).mode & 0o77)).toEqual([0, 0, 0, 0, 0, 0, 0]);
  });

  it('names a directory that cannot be used', async () => {
    const file = join(tempDirectory(), 'file');
    writeFileSync(file, '');
    await expect(openCore({}, { directory: join(file, 'data') })).rejects.toThrow(/^cannot use .*file\/data.*dataDir/);
  });

  it('starts with a flipped bit, which costs one page, and keeps its bytes', async () => {
    const first = await filled();
    await first.close();
    edit(join(first.directory, 'causeway.mdb'), flipBit);
    const { queue, logs, store } = await openCore({}, first);
    const taken = new Set(takeAll(queue('q')));
    const lost = BODIES.filter((body) => !taken.has(body));
    expect([lost.includes(BODIES[1000]), lost.length < 300, store.damagedRecords]).toEqual([true, true, 1]);
    expect(logs).toContainEqual(expect.objectContaining({ queue: 'q', messages: lost.length }));
    expect(readFileSync(logs.find(({ keptIn }) => keptIn).keptIn, 'latin1')).toContain(lost[0]);
  });
});

describe('repairing a store', () => {
  const pagesOf = (bytes, flags) =>
    Array.from({ length: bytes.length / 4096 }, (_, n) => bytes.subarray(n * 4096, (n + 1) * 4096)).filter(
      (page, n) => page.readUInt32LE() === n && page.readUInt16LE(18) === flags,
    );
  const lose = (change) => (path) => edit(path, change);

  it.each([
    ['nothing wrong', () => {}, 0, /^$/],
    ['no first pages', lose((bytes) => bytes.fill(0, 0, 8192)), 0, /index/],
    ['no upper index', lose((bytes) => pagesOf(bytes, 1).map((page) => page.fill('garbage'))), 0, /index/],
    ['a key of its index too high', lose((bytes) => (lastNodeIn(rootOf(bytes))[8 + 10] ^= 1)), 0, /index/],
    [
      'a page that hides a key',
      lose((bytes) => (pageAt(bytes, lastNodeIn(rootOf(bytes)).readUInt32LE())[20] -= 2)),
      10,
      /index/,
    ],
    ['a flipped bit', lose((bytes) => (bytes[bytes.indexOf('message 1000')] ^= 1)), 10, /^1 record of queue q$/],
    ['no journal', (path) => rmSync(`${path}-journal`), 1, /journal is missing/],
  ])('saves the rest of one with %s, and leaves it as it is', async (_, damage, lost, report) => {
    const first = await openCore({ q: {} });
    for (const [n, body] of BODIES.entries()) {
      first.queue('q').enqueue(message(body));
      if (n % 10 === 9) await first.durable();
    }
    await first.close();
    const core = await openCore({ q: {} }, first);
    core.queue('q').enqueue(message('only in the journal'));
    const directory = await core.crashImage();
    damage(join(directory, 'causeway.mdb'));
    const files = () => readdirSync(directory).map((name) => readFileSync(join(directory, name), 'base64'));
    const before = files().join();
    const target = tempDirectory();
    expect((await repair(directory, target)).losses.join()).toMatch(report);
    expect(files().join() === before).toBe(true);
    const taken = takeAll((await openCore({}, { directory: target })).queue('q')).map((body) => body.slice(0, -1));
    const saved = new Set(taken);
    expect(taken).toEqual([...BODIES, 'only in the journal'].filter((body) => saved.has(body)));
    expect(BODIES.length + 1 - taken.length).toBe(lost);
  });

  it('makes no store out of a file with nothing to read', async () => {
    const [directory, target] = [tempDirectory(), tempDirectory()];
    writeFileSync(join(directory, 'causeway.mdb'), Buffer.alloc(65_536, 'garbage'));
    await expect(repair(directory, target)).rejects.toThrow(/nothing can be read/);
    expect(readdirSync(target)).toEqual([]);
  });
});

describe('copies of a store', () => {
  it('compacts it without losing a message', async () => {
    const core = await filled();
    for (let n = 0; n < 1900; n++) core.queue('q').get().ack();
    await core.close();
    const { beforeBytes, afterBytes } = await compact(core.directory);
    expect(afterBytes).toBeLessThan(beforeBytes / 2);
    expect(takeAll((await openCore({}, core)).queue('q'))).toEqual(BODIES.slice(1900));
  });

  it('reuses space again after a reader was killed in the middle of a copy', async () => {
    const core = await filled();
    const reader = `require('lmdb').open({ path: process.argv[1], readOnly: true }).useReadTransaction();
      process.kill(process.pid, 'SIGKILL');`;
    expect(spawnSync(process.execPath, ['-e', reader, join(core.directory, 'causeway.mdb')]).signal).toBe('SIGKILL');
    for (let round = 0; round < 40; round++) {
      core.queue('q').enqueue(message('x'.repeat(2 ** 20)));
      await core.durable();
      takeAll(core.queue('q'));
    }
    expect(core.store.space.fileBytes).toBeLessThan(20 * 2 ** 20);
  });

  it('never backs up over a store, nor passes a damaged one on', async () => {
    const core = await filled();
    await core.close();
    await expect(backUp(core.directory, core.directory)).rejects.toThrow(/exists already/);
    edit(join(core.directory, 'causeway.mdb'), (bytes) => bytes.write('damage', bytes.indexOf('message 1999')));
    const target = tempDirectory();
    await expect(backUp(core.directory, target)).rejects.toThrow(/is damaged/);
    expect(readdirSync(target)).toEqual([]);
  });
});
