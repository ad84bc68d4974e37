import type { Cancel, Clock } from './clock.js';

const FIRST_DELAY_MS = 100;
export const MAX_DELAY_MS = 5000;

/** A timer whose delay doubles with each use. It is jittered, so that a fleet of gateways does not retry in step. */
export class Backoff {
  readonly #clock: Clock;
  #delayMs = FIRST_DELAY_MS;
  #cancel: Cancel | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get isWaiting(): boolean {
    return this.#cancel !== undefined;
  }

  /** Does nothing while an earlier retry is waiting. `spentMs` of the delay have passed already. */
  retry(action: () => void, spentMs = 0): void {
    if (this.#cancel) return;
    const delayMs = Math.max(this.#delayMs * (1 - Math.random() / 2) - spentMs, 0);
    this.#delayMs = Math.min(this.#delayMs * 2, MAX_DELAY_MS);
    this.#cancel = this.#clock.after(delayMs, () => {
      this.#cancel = undefined;
      action();
    });
  }

  /** Makes the next delay the shortest again. */
  reset(): void {
    this.#delayMs = FIRST_DELAY_MS;
  }

  cancel(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }
}
