import { setTimeout as sleep } from 'node:timers/promises';
import { Causeway, type Config } from './servers/causeway.js';
import type { Server } from './servers/server.js';

const STALL_MS = 30_000;
const SPARE_MS = 20 * 60_000;

export type Contender = 'causeway' | 'rabbitmq' | 'quorum' | 'mosquitto';

export interface Settings {
  readonly seconds: number;
  /** Multiplies the large counts: backlogs, connections, bindings. */
  readonly scale: number;
  /** Added to Causeway's. */
  readonly environment?: Readonly<Record<string, string>>;
  readonly peers: ReadonlyMap<Contender, Server>;
}

/** One workload on one contender, once. It owns what the workload opens, and ends at the first fault. */
export class Trial {
  readonly contender: Contender;
  readonly settings: Settings;
  /** The most anonymous memory that the server has held since it started. */
  peakMiB = NaN;
  readonly #nodeOptions: readonly string[];
  readonly #ending = new AbortController();
  readonly #cleanups: (() => unknown)[] = [];

  constructor(contender: Contender, settings: Settings, nodeOptions: readonly string[] = []) {
    this.contender = contender;
    this.settings = settings;
    this.#nodeOptions = nodeOptions;
  }

  async run<T>(work: (trial: Trial) => Promise<T>): Promise<T> {
    const { signal } = this.#ending;
    const failed = new Promise<never>((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
    const timer = setTimeout(
      () => this.fail(new Error('the workload did not end')),
      SPARE_MS + 4000 * this.settings.seconds,
    );
    try {
      return await Promise.race([failed, work(this)]);
    } finally {
      clearTimeout(timer);
      this.fail(new Error('the trial is over'));
      while (this.#cleanups.length > 0) {
        // After a fault there may be no server left to tidy.
        await Promise.race([Promise.resolve().then(this.#cleanups.pop()), sleep(STALL_MS, 0, { ref: false })]).catch(
          () => {},
        );
      }
    }
  }

  readonly fail = (error: Error): void => this.#ending.abort(error);

  /** Registers a clean-up. They run last first. It throws once the trial is over, to stop work that outlived it. */
  defer(cleanup: () => unknown): void {
    if (this.#ending.signal.aborted) Promise.resolve().then(cleanup).catch(this.fail);
    this.#ending.signal.throwIfAborted();
    this.#cleanups.push(cleanup);
  }

  scaled(count: number): number {
    return Math.ceil(count * this.settings.scale);
  }

  /** The server under test: the peer as it runs, or a fresh Causeway with this configuration. */
  async server(config: Config, scheme?: string): Promise<Server> {
    return this.contender === 'causeway' ? this.causeway(config, scheme) : this.#watch(this.peer(this.contender));
  }

  peer(name: Contender): Server {
    const peer = this.settings.peers.get(name);
    if (!peer) throw new Error(`this workload needs the URL of ${name}`);
    return peer;
  }

  async causeway(config: Config, scheme?: string): Promise<Causeway> {
    const causeway = new Causeway(this.fail, this.#nodeOptions, this.settings.environment);
    this.defer(() => causeway.remove());
    causeway.configure(config, scheme);
    await causeway.start();
    return this.#watch(causeway);
  }

  every(ms: number, action: () => void): void {
    const timer = setInterval(action, ms);
    this.defer(() => clearInterval(timer));
  }

  async sleep(ms: number): Promise<void> {
    await sleep(ms);
    this.#ending.signal.throwIfAborted();
  }

  /** Waits until nothing is left, and fails if the number stops changing first. */
  async until(what: string, left: () => number | Promise<number>, pollMs = 2): Promise<void> {
    let changed = performance.now();
    for (let last = await left(); last > 0; ) {
      await this.sleep(pollMs);
      const now = await left();
      if (now !== last) changed = performance.now();
      else if (performance.now() - changed > STALL_MS) throw new Error(`gave up waiting for ${now} ${what}`);
      last = now;
    }
  }

  #watch<T extends Server>(server: T): T {
    this.peakMiB = server.memoryMiB();
    this.every(100, () => {
      const now = server.memoryMiB();
      if (now > this.peakMiB) this.peakMiB = now;
    });
    return server;
  }
}

/** Waits for a server to finish what earlier work left behind, so that it does not slow the next measurement. */
export async function settle(server: Server): Promise<void> {
  for (let tries = 0; tries < 100; tries++) {
    const before = server.cpuMicros();
    await sleep(200);
    if (!(server.cpuMicros() - before > 20_000)) return;
  }
}

/** Runs `task` for 0 to `count - 1`, `width` at a time. `lane` is below `width`, and no two running tasks share one. */
export async function inParallel<T>(
  count: number,
  width: number,
  task: (index: number, lane: number) => Promise<T>,
): Promise<T[]> {
  const results: T[] = [];
  let next = 0;
  const work = async (_: unknown, lane: number) => {
    for (let index = next++; index < count; index = next++) results[index] = await task(index, lane);
  };
  await Promise.all(Array.from({ length: Math.min(width, count) }, work));
  return results;
}

/** Milliseconds that `work` takes. */
export async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}
