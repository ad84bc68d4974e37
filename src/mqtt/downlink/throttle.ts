import type { SendQueue } from '../session/send-queue.js';

/** An outbox is crowded from this share of its bound on, which leaves room for a larger command to follow. */
const CROWDED = 0.9;

/** A device that does not take this share of its bound within `PATIENCE_MS` is stuck. */
const PROGRESS = 0.001;
const PATIENCE_MS = 1000;
const CHECK_MS = 10;

/**
 * Paces a queue to the connected devices whose outboxes are nearly full, so that a burst waits in the queue and is
 * not dead-lettered. A stuck device is not waited for again until it has caught up.
 */
export class SlowDeviceThrottle {
  /** The load of each when it last made progress, and how long ago that was. */
  readonly #crowded = new Map<SendQueue, { load: number; idleMs: number }>();
  readonly #stuck = new WeakSet<SendQueue>();
  readonly #released: () => void;

  constructor(released: () => void) {
    this.#released = released;
  }

  get isOn(): boolean {
    return this.#crowded.size > 0;
  }

  /** `outbox` has just been offered a command of this size. */
  note(sendQueue: SendQueue, bytes: number): void {
    const load = sendQueue.loadWith(bytes);
    if (load < CROWDED / 2) this.#stuck.delete(sendQueue);
    if (load <= CROWDED || this.#stuck.has(sendQueue)) return;
    if (!this.isOn) this.#checkSoon(bytes);
    this.#crowded.set(sendQueue, { load, idleMs: 0 });
  }

  #checkSoon(bytes: number): void {
    setTimeout(() => this.#check(bytes), CHECK_MS).unref();
  }

  #check(bytes: number): void {
    for (const [sendQueue, last] of this.#crowded) {
      const load = sendQueue.loadWith(bytes);
      last.idleMs += CHECK_MS;
      if (load <= CROWDED) {
        this.#crowded.delete(sendQueue);
      } else if (load <= last.load - PROGRESS) {
        this.#crowded.set(sendQueue, { load, idleMs: 0 });
      } else if (last.idleMs >= PATIENCE_MS) {
        this.#crowded.delete(sendQueue);
        this.#stuck.add(sendQueue);
      }
    }
    if (this.isOn) this.#checkSoon(bytes);
    else this.#released();
  }
}
