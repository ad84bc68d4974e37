import { systemTime } from '../../src/monitor/time-source.js';

const SECTOR_BYTES = 512;
const BALLAST_BYTES = 512 * 1024;

/** Like lmdb, it needs this much room for any commit, even one that only deletes. */
const WORKING_BYTES = 16 * 1024;

const never = new Promise(() => {});

/** A disk in memory that can be slow, full or failing, and can lose its power. Pass `mount()` to a gateway as `disk`. */
export class SimulatedDisk {
  /** How long a flush takes, or a function that says so each time. */
  flushMs: number | (() => number) = 0;
  /** Commits and flushes fail. As in Linux, what a failed flush should have written is never written. */
  isFailing = false;
  /** Picks commits of the database that find no room, whatever the space. */
  refuses = (_changes) => false;
  readonly #clock;
  #hold: Promise<void> | undefined;
  #flushes = 0;
  readonly #random: () => number;
  readonly #diskBytes: number;
  readonly #records = new Map<string, Buffer>();
  #sortedKeys: string[] | undefined;
  #usedBytes = 0;
  #fileBytes = 0;
  #ballastBytes = 0;
  /** The journal as the system has it, as the disk has it, and the sectors that wait to be written. */
  #cache = Buffer.alloc(0);
  #platter = Buffer.alloc(0);
  readonly #dirty = new Map<number, Buffer>();
  readonly #lost = new WeakSet<Buffer>();
  #isFilled = false;
  /** What has been freed since another program took all the rest. */
  #leftBytes = 0;
  #mounted: { inFlight?: unknown[] } | undefined;

  constructor({ clock = systemTime, random = Math.random, bytes = 2 ** 30 } = {}) {
    this.#clock = clock;
    this.#random = random;
    this.#diskBytes = bytes;
  }

  /** Every key in the database, with its value and checksum. */
  get records(): [Buffer, Buffer][] {
    return [...this.#records].map(([name, value]) => [Buffer.from(name, 'latin1'), value]);
  }

  /** What a damaged record held, by name. */
  readonly damaged = new Map<string, Buffer>();

  /** Loses everything, as no disk should. */
  wipe(): void {
    this.#records.clear();
    this.#cache.fill(0);
    this.#platter.fill(0);
    this.#sortedKeys = undefined;
    this.#usedBytes = 0;
  }

  /** A flush has begun and not ended. */
  get isFlushing(): boolean {
    return this.#flushes > 0;
  }

  /** No flush ends until the returned function is called. */
  hold(): () => void {
    let release = () => {};
    this.#hold = new Promise((resolve) => (release = resolve));
    return release;
  }

  /** Another disk, with room, that holds what this one has flushed. */
  copy(): SimulatedDisk {
    const copy = new SimulatedDisk({ clock: this.#clock, random: this.#random, bytes: this.#diskBytes });
    copy.#apply(this.records.map(([key, value]) => ({ key, value })));
    [copy.#cache, copy.#platter] = [Buffer.from(this.#platter), Buffer.from(this.#platter)];
    return copy;
  }

  /** What one run of a gateway sees of it. After `kill`, that run's commits never end. */
  mount() {
    const mount = {};
    this.#mounted = mount;
    const database = {
      get: (key) => {
        const value = this.#records.get(key.toString('latin1'));
        return value && Buffer.from(value);
      },
      keys: (range) => this.#range(range),
      commit: (changes) => this.#commit(mount, changes),
      space: () => this.#space(),
      shrink: async () => {
        this.#leftBytes += this.#fileBytes - this.#usedBytes;
        this.#fileBytes = this.#usedBytes;
      },
      close: async () => {},
    };
    const journal = {
      // Small, so that it often fills up and wraps round.
      preferredBytes: this.#random() < 0.5 ? 64 * 1024 : 256 * 1024,
      read: () => Buffer.from(this.#cache),
      allocate: (bytes) => this.#allocate(bytes),
      write: (bytes, position) => this.#mounted === mount && this.#write(bytes, position),
      flush: () => this.#flush(mount),
      close() {},
    };
    const time = {
      now: () => this.#clock.now(),
      at: (when, action) => this.#clock.at(when, () => this.#mounted === mount && action()),
    };
    const keepDamaged = (name, bytes) => this.damaged.set(name, bytes) && name;
    const resizeBallast = (bytes) => {
      const growth = bytes - this.#ballastBytes;
      if (this.#mounted !== mount || growth === 0 || growth > this.#space().availableBytes) return false;
      this.#ballastBytes = bytes;
      this.#leftBytes -= growth;
      return true;
    };
    const ballast = { restore: () => void resizeBallast(BALLAST_BYTES), giveUp: () => resizeBallast(0) };
    return { database, journal, ballast, time, keepDamaged };
  }

  /** The process dies. The system may have been given the commit in flight, and then finishes it. */
  kill(oddsOfStoring = 0.7): void {
    const changes = this.#mounted?.inFlight;
    this.#mounted = undefined;
    if (changes && this.#random() < oddsOfStoring) this.#apply(changes);
  }

  /** The commit in flight is most likely lost. Of the journal's unflushed writes, any sectors may have arrived. */
  cutPower(): void {
    this.kill(0.2);
    const odds = [0, 0.5, 0.9, 1][Math.floor(this.#random() * 4)];
    for (const [position, sector] of this.#dirty) if (this.#random() < odds) sector.copy(this.#platter, position);
    this.#dirty.clear();
    this.#platter.copy(this.#cache);
  }

  /** Another program takes all the space that is left. */
  fill(): void {
    this.#isFilled = true;
    this.#leftBytes = 0;
  }

  free(): void {
    this.#isFilled = false;
  }

  #commit(mount, changes): Promise<Error | undefined> {
    if (this.#mounted !== mount) return never;
    mount.inFlight = changes;
    return this.#afterFlush(mount, () => {
      mount.inFlight = undefined;
      return this.#apply(changes);
    });
  }

  #afterFlush(mount, finish): Promise<Error | undefined> {
    const flushMs = typeof this.flushMs === 'function' ? this.flushMs() : this.flushMs;
    this.#flushes++;
    const flushed = async (resolve) => {
      if (this.#hold) await this.#hold;
      this.#flushes--;
      if (this.#mounted === mount) resolve(finish());
    };
    // The gateway's own timers do not keep a process alive, but a flush does.
    if (this.#clock === systemTime) return new Promise((resolve) => setTimeout(flushed, flushMs, resolve));
    return new Promise((resolve) => this.#clock.at(this.#clock.now() + flushMs, () => flushed(resolve)));
  }

  #allocate(bytes: number): void {
    if (this.#cache.length === bytes) return;
    const growth = bytes - this.#cache.length;
    if (growth > this.#space().availableBytes) throw new Error('No space left on device');
    this.#leftBytes -= growth;
    [this.#cache, this.#platter] = [Buffer.alloc(bytes), Buffer.alloc(bytes)];
    this.#dirty.clear();
  }

  #write(bytes: Buffer, position: number): void {
    const copy = Buffer.from(bytes);
    copy.copy(this.#cache, position);
    for (let at = 0; at < copy.length; at += SECTOR_BYTES) {
      this.#dirty.set(position + at, copy.subarray(at, at + SECTOR_BYTES));
    }
  }

  /** Overlapping flushes may end in any order. */
  #flush(mount): Promise<Error | undefined> {
    if (this.#mounted !== mount) return never;
    const sectors = [...this.#dirty];
    return this.#afterFlush(mount, () => {
      for (const [position, sector] of sectors) {
        if (this.#dirty.get(position) !== sector) continue;
        this.#dirty.delete(position);
        if (this.isFailing) this.#lost.add(sector);
        else sector.copy(this.#platter, position);
      }
      const hasFailed = this.isFailing || sectors.some(([, sector]) => this.#lost.has(sector));
      return hasFailed ? new Error('Input/output error') : undefined;
    });
  }

  #apply(changes): Error | undefined {
    if (this.isFailing) return new Error('Input/output error');
    const neededBytes = changes.reduce((sum, { key, value }) => sum + (value ? key.length + value.length : 0), 0);
    if (this.refuses(changes) || neededBytes + WORKING_BYTES > this.#space().freeBytes)
      return new Error('No space left on device');
    const growth = Math.max(this.#usedBytes + neededBytes + WORKING_BYTES - this.#fileBytes, 0);
    this.#fileBytes += growth;
    this.#leftBytes -= growth;
    for (const { key, value } of changes) {
      const name = key.toString('latin1');
      const old = this.#records.get(name);
      if (!old !== !value) this.#sortedKeys = undefined;
      this.#usedBytes += (value ? key.length + value.length : 0) - (old ? key.length + old.length : 0);
      if (value) this.#records.set(name, Buffer.from(value));
      else this.#records.delete(name);
    }
    return undefined;
  }

  #space() {
    const [fileBytes, diskBytes] = [this.#fileBytes, this.#diskBytes];
    const availableBytes = this.#isFilled
      ? this.#leftBytes
      : diskBytes - fileBytes - this.#ballastBytes - this.#cache.length;
    return { fileBytes, freeBytes: fileBytes - this.#usedBytes + availableBytes, availableBytes, diskBytes };
  }

  #sorted(): string[] {
    this.#sortedKeys ??= [...this.#records.keys()].sort();
    return this.#sortedKeys;
  }

  #range({ start, end, limit, reverse }): Buffer[] {
    const [from, to] = [start, end].map((key) => key.toString('latin1'));
    const names = this.#sorted().filter((name) => (reverse ? name <= from && name > to : name >= from && name < to));
    return (reverse ? names.reverse() : names).slice(0, limit).map((name) => Buffer.from(name, 'latin1'));
  }
}
