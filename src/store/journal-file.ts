import { closeSync, fdatasync, openSync, readFileSync, rmSync, statSync, writeSync } from 'node:fs';
import { dirname } from 'node:path';
import type { JournalFile } from './disk.js';
import { flushDirectory, flushFile, roomAt } from './file-system.js';
import { BLOCK_BYTES, MAX_FLUSHES } from './journal.js';

const MAX_BYTES = 4 * 1024 * 1024;

export class PreallocatedFile implements JournalFile {
  readonly #path: string;
  /**
   * Linux reports a failed write once to each descriptor. If overlapping flushes shared one, a flush could succeed
   * because another had taken its error. So each has its own, and all are open before the first write.
   */
  #files: number[] = [];
  #idle: number[] = [];

  constructor(path: string) {
    this.#path = path;
  }

  /** A small volume gets a small journal. */
  get preferredBytes(): number {
    return Math.min(MAX_BYTES, Math.ceil(roomAt(dirname(this.#path)).diskBytes / 64 / BLOCK_BYTES) * BLOCK_BYTES);
  }

  read(): Buffer {
    return this.#size() === 0 ? Buffer.alloc(0) : readFileSync(this.#path);
  }

  allocate(bytes: number): void {
    if (this.#size() !== bytes) this.#create(bytes);
    this.#files = Array.from({ length: MAX_FLUSHES }, () => openSync(this.#path, 'r+'));
    this.#idle = [...this.#files];
  }

  write(bytes: Buffer, position: number): void {
    writeAll(this.#files[0] as number, bytes, position);
  }

  flush(): Promise<Error | undefined> {
    const file = this.#idle.pop() as number;
    return new Promise((resolve) => {
      fdatasync(file, (error) => {
        this.#idle.push(file);
        resolve(error ?? undefined);
      });
    });
  }

  close(): void {
    for (const file of this.#files.splice(0)) closeSync(file);
  }

  #size(): number {
    return statSync(this.#path, { throwIfNoEntry: false })?.size ?? 0;
  }

  #create(bytes: number): void {
    const file = openSync(this.#path, 'w', 0o600);
    try {
      // A block at a time: Linux caches a large write in large pieces, and later counts a whole piece as dirty.
      const zeros = Buffer.alloc(BLOCK_BYTES);
      for (let position = 0; position < bytes; position += BLOCK_BYTES) writeAll(file, zeros, position);
      flushFile(this.#path);
      flushDirectory(dirname(this.#path));
    } catch (error) {
      rmSync(this.#path, { force: true });
      throw error;
    } finally {
      closeSync(file);
    }
  }
}

function writeAll(file: number, bytes: Buffer, position: number): void {
  for (let done = 0; done < bytes.length; ) done += writeSync(file, bytes, done, bytes.length - done, position + done);
}
