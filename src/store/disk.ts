// What a store needs of the machine. `open-store.ts` builds it from a data directory, and the simulation in memory.

import type { KeyRange } from '../broker/storage.js';
import type { TimeSource } from '../monitor/time-source.js';
import type { Change } from './change-list.js';

export interface Space {
  /** The size of the database's file, free pages included. */
  readonly fileBytes: number;
  /** What can still be written: the file's free pages, and what the file system has left. */
  readonly freeBytes: number;
  /** What the file system has left, and its size. */
  readonly availableBytes: number;
  readonly diskBytes: number;
}

/** An ordered map with atomic commits. Values come back as they lie on the disk, unchecked. */
export interface Database {
  /** @throws DamagedError if its index cannot be followed. */
  get(key: Buffer): Buffer | undefined;
  /** @throws DamagedError */
  keys(range: KeyRange): Buffer[];
  /** Resolves once the changes are flushed, or to the cause if none of them was made. One at a time. */
  commit(changes: readonly Change[]): Promise<Error | undefined>;
  space(): Space;
  /** Gives its free pages back to the file system. It can be read meanwhile, but not written. */
  shrink(): Promise<void>;
  close(): Promise<void>;
}

/** A file whose space is allocated once, so that a flush has no metadata to write. */
export interface JournalFile {
  /** The size that suits this disk. */
  readonly preferredBytes: number;
  /** All of it, or nothing if it is missing. */
  read(): Buffer;
  /** Makes it this long, unless it is. Throws if there is no room. */
  allocate(bytes: number): void;
  /** Throws if the system refuses. */
  write(bytes: Buffer, position: number): void;
  /** Resolves once all earlier writes are on the disk, or to the cause if any may not be. Several may overlap. */
  flush(): Promise<Error | undefined>;
  close(): void;
}

export interface Disk {
  readonly database: Database;
  readonly journal: JournalFile;
  readonly ballast: { restore(): void; giveUp(): boolean };
  /** Paces the commits. It is not the gateway's clock, which a test may hold still while it waits for a PUBACK. */
  readonly time: TimeSource;
  /** Keeps bytes that failed their checksum for someone to look at. Returns where, if there was room. */
  keepDamaged(name: string, bytes: Buffer): string | undefined;
}
