import type { Monitor } from '../monitor/monitor.js';

/** Work is counted in iterations of PBKDF2. This much takes a few milliseconds. */
const MAX_RUNNING_COST = 5000;
/** Handing a check to the pool and taking its answer is work too. */
const MIN_COST = 100;
/** A waiting check keeps its login in memory, even after the connection has closed. */
const MAX_WAITING = { cheap: 20_000, costly: 1000 };

export interface Check {
  readonly cost: number;
  /** Must not reject. */
  run(): Promise<void>;
}

interface Waiting extends Check {
  readonly deadline: number;
  readonly done: () => void;
}

/**
 * Runs checks of passwords and tokens on libuv's four threads, which commits need too. Costly checks go one at a
 * time; cheap ones go beside them, a few milliseconds' worth at once, so a commit never waits longer than that.
 */
export class CheckQueue {
  readonly #cheap: FairQueue;
  readonly #costly: FairQueue;

  constructor(monitor: Monitor) {
    this.#cheap = new FairQueue(monitor, MAX_WAITING.cheap);
    this.#costly = new FairQueue(monitor, MAX_WAITING.costly);
  }

  /** Each `source` (an address, or one with a name) gets its turn. Resolves when the check has run or is given up. */
  add(source: string, check: Check): Promise<void> {
    return (check.cost > MAX_RUNNING_COST ? this.#costly : this.#cheap).add(source, check);
  }
}

/** Runs the checks of each source in turn. */
class FairQueue {
  /** In the order of their next turn. */
  readonly #sources = new Map<string, { checks: Waiting[]; turns: number }>();
  #running = 0;
  #waiting = 0;

  constructor(
    readonly monitor: Monitor,
    readonly maxWaiting: number,
  ) {}

  add(name: string, check: Check): Promise<void> {
    return new Promise((done) => {
      const source = this.#sources.get(name) ?? { checks: [], turns: 0 };
      this.#sources.set(name, source);
      source.checks.push({ ...check, done, deadline: this.monitor.clock.now() + this.monitor.limits.loginMs });
      // A flood pushes out only its own checks.
      if (++this.#waiting > this.maxWaiting && source.checks.length > 1) {
        this.monitor.log('warn', 'too many logins are waiting to be checked');
        this.#take(source.checks, 0).done();
      }
      this.#advance();
    });
  }

  #advance(): void {
    for (const [name, source] of this.#sources) {
      if (this.#running >= MAX_RUNNING_COST) return;
      // Oldest and newest alternate: nobody starves, and the owner of a name need not wait out a burst of guesses.
      const check = this.#take(source.checks, source.turns++ % 2 === 0 ? -1 : 0);
      this.#sources.delete(name);
      if (source.checks.length > 0) this.#sources.set(name, source);
      if (this.monitor.clock.now() < check.deadline) void this.#run(check);
      else check.done();
    }
  }

  #take(checks: Waiting[], index: number): Waiting {
    this.#waiting--;
    return checks.splice(index, 1)[0] as Waiting;
  }

  async #run(check: Waiting): Promise<void> {
    const cost = Math.max(check.cost, MIN_COST);
    this.#running += cost;
    await check.run();
    this.#running -= cost;
    check.done();
    this.#advance();
  }
}
