import type { Clock } from '../../monitor/clock.js';

/** The `publishRate` limit. Each client id has a bucket of one second's publishes, which reconnecting does not refill. */
export class PublishRates {
  /** When each bucket will be full again. A full one is forgotten. */
  readonly #fullAt = new Map<string, number>();

  constructor(readonly clock: Clock) {}

  /** When the client's next publish may enter, or 0 for now. */
  nextAt(client: string, rate: number): number {
    if (rate === Infinity) return 0;
    const time = (this.#fullAt.get(client) ?? 0) - Math.max(1000 - 1000 / rate, 0);
    return time <= this.clock.now() ? 0 : time;
  }

  spend(client: string, rate: number): void {
    if (rate === Infinity) return;
    const before = this.#fullAt.get(client);
    this.#fullAt.set(client, Math.max(before ?? 0, this.clock.now()) + 1000 / rate);
    if (before === undefined) this.#forgetWhenFull(client);
  }

  #forgetWhenFull(client: string): void {
    const fullAt = this.#fullAt.get(client) ?? 0;
    if (fullAt <= this.clock.now()) this.#fullAt.delete(client);
    else this.clock.at(fullAt, () => this.#forgetWhenFull(client));
  }
}
