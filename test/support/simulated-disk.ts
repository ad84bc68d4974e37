import { contentOf } from '../../src/store/checksum.js';

const BALLAST_BYTES = 512 * 1024;

/** Like lmdb, it needs this much room for any commit, even one that only deletes. */
const WORKING_BYTES = 16 * 1024;

const never = new Promise(() => {});

const realTime = { now: () => performance.now(), at: (time, action) => setTimeout(action, time - performance.now()) };

/** A disk in memory that can be slow, full or failing, and can lose its power. Pass `mount()` to a gateway as `disk`. */
export class SimulatedDisk {
  /** How long a commit takes, or a function that says so each time. */
  flushMs: number | (() => number) = 0;
  /** Commits fail, and store nothing. */
  isFailing = false;
  readonly #clock;
  readonly #random: () => number;
  readonly #diskBytes: number;
  readonly #records = new Map<string, Buffer>();
  #sortedKeys: string[] | undefined;
  #usedBytes = 0;
  /** The file never shrinks. */
  #fileBytes = 0;
  #ballastBytes = 0;
  #isFilled = false;
  /** What has been freed since another program took all the rest. */
  #leftBytes = 0;
  #mounted: { inFlight?: unknown[] } | undefined;

  constructor({ clock = realTime, random = Math.random, bytes = 2 ** 30 } = {}) {
    this.#clock = clock;
    this.#random = random;
    this.#diskBytes = bytes;
  }

  /** Every key that is stored, with its value and checksum. */
  get records(): [Buffer, Buffer][] {
    return [...this.#records].map(([name, value]) => [Buffer.from(name, 'latin1'), value]);
  }

  /** Loses everything, as no disk should. */
  wipe(): void {
    this.#records.clear();
    this.#sortedKeys = undefined;
    this.#usedBytes = 0;
  }

  /** What one run of a gateway sees of it. After `kill`, that run's commits never end. */
  mount() {
    const mount = {};
    this.#mounted = mount;
    const database = {
      get: (key) => {
        const value = this.#records.get(key.toString('latin1'));
        return value && contentOf(key, Buffer.from(value));
      },
      keys: (range) => this.#range(range),
      commit: (changes) => this.#commit(mount, changes),
      space: () => this.#space(),
      close: async () => {},
    };
    const resizeBallast = (bytes) => {
      const growth = bytes - this.#ballastBytes;
      if (this.#mounted !== mount || growth === 0 || growth > this.#space().availableBytes) return false;
      this.#ballastBytes = bytes;
      this.#leftBytes -= growth;
      return true;
    };
    return { database, ballast: { restore: () => void resizeBallast(BALLAST_BYTES), giveUp: () => resizeBallast(0) } };
  }

  /** The process dies. The system may have been given the commit in flight, and then finishes it. */
  kill(oddsOfStoring = 0.7): void {
    const changes = this.#mounted?.inFlight;
    this.#mounted = undefined;
    if (changes && this.#random() < oddsOfStoring) this.#apply(changes);
  }

  /** The commit in flight is most likely lost. */
  cutPower(): void {
    this.kill(0.2);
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
    const flushMs = typeof this.flushMs === 'function' ? this.flushMs() : this.flushMs;
    return new Promise((resolve) => {
      this.#clock.at(this.#clock.now() + flushMs, () => {
        mount.inFlight = undefined;
        if (this.#mounted === mount) resolve(this.#apply(changes));
      });
    });
  }

  #apply(changes): Error | undefined {
    if (this.isFailing) return new Error('Input/output error');
    const neededBytes = changes.reduce((sum, { key, value }) => sum + (value ? key.length + value.length : 0), 0);
    if (neededBytes + WORKING_BYTES > this.#space().freeBytes) return new Error('No space left on device');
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
    const availableBytes = this.#isFilled ? this.#leftBytes : diskBytes - fileBytes - this.#ballastBytes;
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
