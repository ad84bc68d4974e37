import { unlessDamaged } from '../broker/backlog/unless-damaged.js';
import type { Table } from '../broker/table.js';
import type { Cancel, Clock } from '../monitor/clock.js';

const ASK_EVERY_MS = 100;

/** After a crash, a message is taken to be up to this much older than it can be. */
const SAVE_EVERY_MS = 5000;

/** What RabbitMQ sends again may have been on its way for a while when the link failed. */
const IN_FLIGHT_MS = 1000;

/**
 * How long a message may have waited in a queue on RabbitMQ, which does not say. While the gateway keeps up, not at
 * all. Otherwise, since the queue was last known to be empty. That time is stored, so it holds across a restart.
 */
export class WaitEstimate {
  readonly #clock: Clock;
  readonly #table: Table;
  readonly #queue: string;
  readonly #depth: () => Promise<number | undefined>;
  #emptyAt: number;
  /** `#emptyAt` as it was when the consumer started. */
  #outageAt: number;
  #state: 'stopped' | 'behind' | 'current' = 'stopped';
  #wasWindowFull = false;
  #cancel: Cancel | undefined;

  constructor(clock: Clock, table: Table, queue: string, depth: () => Promise<number | undefined>) {
    this.#clock = clock;
    this.#table = table;
    this.#queue = queue;
    this.#depth = depth;
    this.#emptyAt = unlessDamaged(() => this.#table.get(queue))?.readDoubleBE() ?? this.#clock.now();
    this.#outageAt = this.#emptyAt;
  }

  /** Call it before the consumer starts. */
  async start(): Promise<void> {
    this.#outageAt = this.#emptyAt;
    this.#state = 'behind';
    const depth = await this.#depth();
    if (this.#state !== 'behind') return;
    if (depth === 0) this.#keepUp();
    else this.#askSoon();
  }

  /** For a message that has just come down. With it, the prefetch window may be full, and hold the next ones back. */
  earliestArrival(isRedelivered: boolean, isWindowFull: boolean): number {
    this.#wasWindowFull ||= isWindowFull;
    if (this.#state === 'current') {
      this.#emptyAt = this.#clock.now();
      if (isWindowFull) this.#askSoon();
    }
    return isRedelivered ? this.#outageAt - IN_FLIGHT_MS : this.#emptyAt;
  }

  /** `oldest` is the earliest arrival of what goes back to RabbitMQ, and `silentMs` how long the link has been dead. */
  stop(oldest: number | undefined, silentMs: number): void {
    if (this.#state === 'stopped') return;
    if (this.#state === 'current') this.#emptyAt = this.#clock.now() - silentMs;
    this.#state = 'stopped';
    this.#cancel?.();
    this.#save(Math.min(this.#emptyAt, oldest ?? Infinity));
  }

  #keepUp(): void {
    this.#state = 'current';
    this.#save(this.#clock.now());
    this.#cancel = this.#clock.after(SAVE_EVERY_MS, () => this.#keepUp());
  }

  #askSoon(): void {
    this.#state = 'behind';
    this.#cancel?.();
    const cancel = this.#clock.after(ASK_EVERY_MS, async () => {
      const wasWindowFull = this.#wasWindowFull;
      this.#wasWindowFull = false;
      const depth = await this.#depth();
      if (this.#state !== 'behind' || this.#cancel !== cancel) return;
      if (!depth && !wasWindowFull && !this.#wasWindowFull) this.#keepUp();
      else this.#askSoon();
    });
    this.#cancel = cancel;
  }

  #save(time: number): void {
    const value = Buffer.alloc(8);
    value.writeDoubleBE(time);
    this.#emptyAt = time;
    this.#table.put(this.#queue, value);
  }
}
