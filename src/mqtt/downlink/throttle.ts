import type { Clock } from '../../monitor/clock.js';
import type { Session } from '../session/session.js';

/** A session is nearly full from this share of its bound on, which leaves room for a larger command to follow. */
const NEARLY_FULL = 0.9;

/** A device that does not take this share of its bound within `PATIENCE_MS` is stuck. */
const PROGRESS = 0.001;
const PATIENCE_MS = 1000;
const CHECK_MS = 10;

/**
 * Paces a queue to the connected devices whose sessions are nearly full, so that a burst waits in the queue and is
 * not dead-lettered. A stuck device is not waited for again until it has caught up.
 */
export class SlowDeviceThrottle {
  /** The load of each when it last made progress, and how long ago that was. */
  readonly #nearlyFull = new Map<Session, { load: number; idleMs: number }>();
  readonly #stuck = new WeakSet<Session>();
  readonly #clock: Clock;
  readonly #released: () => void;

  constructor(clock: Clock, released: () => void) {
    this.#clock = clock;
    this.#released = released;
  }

  get isOn(): boolean {
    return this.#nearlyFull.size > 0;
  }

  /** `session` has just been offered a command of this size. */
  note(session: Session, bytes: number): void {
    const load = loadOf(session, bytes);
    if (load < NEARLY_FULL / 2) this.#stuck.delete(session);
    if (load <= NEARLY_FULL || this.#stuck.has(session)) return;
    if (!this.isOn) this.#checkSoon(bytes);
    this.#nearlyFull.set(session, { load, idleMs: 0 });
  }

  #checkSoon(bytes: number): void {
    this.#clock.after(CHECK_MS, () => this.#check(bytes));
  }

  #check(bytes: number): void {
    for (const [session, last] of this.#nearlyFull) {
      const load = loadOf(session, bytes);
      last.idleMs += CHECK_MS;
      if (load <= NEARLY_FULL) {
        this.#nearlyFull.delete(session);
      } else if (load <= last.load - PROGRESS) {
        this.#nearlyFull.set(session, { load, idleMs: 0 });
      } else if (last.idleMs >= PATIENCE_MS) {
        this.#nearlyFull.delete(session);
        this.#stuck.add(session);
      }
    }
    if (this.isOn) this.#checkSoon(bytes);
    else this.#released();
  }
}

/** A queue never waits for a device that is away. */
function loadOf(session: Session, bytes: number): number {
  return session.isOnline ? session.loadWith(bytes) : 0;
}
