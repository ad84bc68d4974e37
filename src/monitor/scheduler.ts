/**
 * What a piece of work does, which decides when it must pause:
 *
 * - `ingest` brings new messages in. It stops while the store is behind or full.
 * - `move` changes what is stored already: dead letters, commands into sessions, sweeps, replays. That can make room,
 *   so while the store is behind or full it goes on slowly, with a little for each commit.
 * - `send` adds nothing to the store: deliveries, scans and timers.
 */
export type Work = 'ingest' | 'move' | 'send';

export type PauseReason = 'turn spent' | 'disk busy' | 'disk full';

/** `busy`: writes are ahead of the disk. `full`: space is short, or a commit has failed. Publishers wait in both. */
export type Pressure = 'none' | 'busy' | 'full';

/** What the scheduler needs to know of the store. */
interface StoreState {
  readonly pressure: Pressure;
  /** About how many bytes it has been given since the start. */
  readonly totalBytes: number;
  watch(listener: () => void): void;
  whenDurable(done: (stored: boolean) => void): void;
}

/**
 * The budget of one turn of the event loop, in units of about one small publish, and how it is shared. Ingest gets
 * less than a usual prefetch count, and fewer bytes than a link sends in a turn: with more it would starve consumers,
 * and the backlog would grow while publishers looked fast.
 */
const BUDGET: Readonly<Record<Work, number>> = { ingest: 400, move: 1000, send: 1000 };
const INGEST_BYTES = 512 * 1024;

/** What `move` may spend after each commit while the store is behind or full. After a failed one it gets one step. */
const MOVE_PER_COMMIT = 100;

const BYTES_PER_UNIT = 4096;

/** Output first, since it frees what the others need. */
const ORDER: readonly Work[] = ['send', 'move', 'ingest'];

/** The cost of handling one message of this size. */
export function costOf(bytes: number): number {
  return 1 + bytes / BYTES_PER_UNIT;
}

class Share {
  left: number;
  /** In order of arrival. */
  readonly waiting = new Set<() => void>();

  constructor(readonly work: Work) {
    this.left = BUDGET[work];
  }
}

/** Bounds the work of each turn of the event loop, and shares it out in order, so that nothing holds up the rest. */
export class Scheduler {
  /** How often work had to pause, by reason. */
  readonly pauses: Record<PauseReason, number> = { 'turn spent': 0, 'disk busy': 0, 'disk full': 0 };
  /** Calls `action` at the end of this turn. */
  readonly soon: (action: () => void) => void;
  readonly #shares = { ingest: new Share('ingest'), move: new Share('move'), send: new Share('send') };
  #store: StoreState = { pressure: 'none', totalBytes: 0, watch() {}, whenDurable() {} };
  #maxTotalBytes = 0;
  #isTurnEnding = false;
  #awaitsCommit = false;
  #isStopped = false;

  constructor(soon: (action: () => void) => void) {
    this.soon = soon;
  }

  /** From now on, work pauses for this store. */
  follow(store: StoreState): void {
    this.#store = store;
    store.watch(() => this.#endTurnSoon());
  }

  /**
   * Whether the work may be done now, in which case its cost is charged. If not, `resume` is called once, when it is
   * the caller's turn. The cost need not fit what is left, so that nothing is too large to get a turn.
   */
  admit(work: Work, resume: () => void, cost = 1): boolean {
    const reason = this.pauseReason(work);
    if (reason === undefined) {
      this.charge(work, cost);
      return true;
    }
    this.pauses[reason]++;
    this.#share(work).waiting.add(resume);
    return false;
  }

  /** For work that is done already, or that turned out to cost more than it was admitted for. */
  charge(work: Work, cost: number): void {
    const share = this.#share(work);
    if (work === 'ingest' && share.left === BUDGET.ingest) this.#maxTotalBytes = this.#store.totalBytes + INGEST_BYTES;
    share.left -= cost;
    this.#endTurnSoon();
  }

  /** Why such work would have to wait now, if it would. */
  pauseReason(work: Work): PauseReason | undefined {
    const { left } = this.#share(work);
    const { pressure, totalBytes } = this.#store;
    if (pressure !== 'none' && (work === 'ingest' || (work === 'move' && left <= 0))) {
      return pressure === 'busy' ? 'disk busy' : 'disk full';
    }
    const isOverBytes = work === 'ingest' && left < BUDGET.ingest && totalBytes >= this.#maxTotalBytes;
    return left <= 0 || isOverBytes ? 'turn spent' : undefined;
  }

  /** For a caller that ends while it waits. */
  cancel(resume: () => void): void {
    for (const work of ORDER) this.#share(work).waiting.delete(resume);
  }

  /**
   * Runs a long job over as many turns as it takes, starting at once. Each step yields its cost, or nothing for 1.
   * After `stop` the job stays where it is, and the promise never settles.
   */
  run<T>(work: Work, job: Iterator<number | undefined, T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const proceed = (): void => {
        try {
          while (this.admit(work, proceed, 0)) {
            const step = job.next();
            this.charge(work, step.done ? 0 : (step.value ?? 1));
            if (step.done) {
              resolve(step.value);
              return;
            }
          }
        } catch (error) {
          reject(error);
        }
      };
      proceed();
    });
  }

  /** Call it before the store closes: whatever would change the store is not resumed again. */
  stop(): void {
    this.#isStopped = true;
  }

  #share(work: Work): Share {
    const shares = this.#shares;
    return work === 'ingest' ? shares.ingest : work === 'send' ? shares.send : shares.move;
  }

  #endTurnSoon(): void {
    if (this.#isTurnEnding) return;
    this.#isTurnEnding = true;
    this.soon(this.#beginTurn);
  }

  readonly #beginTurn = (): void => {
    this.#isTurnEnding = false;
    for (const work of ORDER) {
      if (this.#isStopped && work !== 'send') continue;
      const share = this.#share(work);
      if (work === 'move' && this.#store.pressure !== 'none') this.#renewAfterCommit(share);
      else this.#renew(share, BUDGET[work]);
    }
  };

  #renewAfterCommit(share: Share): void {
    if (this.#awaitsCommit || share.left > 0) return;
    this.#awaitsCommit = true;
    this.#store.whenDurable((stored) => {
      this.#awaitsCommit = false;
      if (!this.#isStopped) this.#renew(share, stored ? MOVE_PER_COMMIT : 1);
    });
  }

  #renew(share: Share, budget: number): void {
    share.left = budget;
    for (const resume of share.waiting) {
      if (this.pauseReason(share.work) !== undefined) break;
      share.waiting.delete(resume);
      resume();
    }
  }
}
