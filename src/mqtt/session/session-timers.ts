import type { Cancel } from '../../monitor/clock.js';
import type { Monitor } from '../../monitor/monitor.js';
import type { Session } from './session.js';

/** A timer takes more memory than is worth it for a session that is due later than this. A scan finds it in time. */
const TIMER_HORIZON_MS = 10 * 60_000;

/** Ending a session or sending its will costs about as much as so many deliveries. */
const DUE_COST = 4;

export interface TimerActions {
  /** When the session's will or its end is due, whichever is first. */
  dueAt(session: Session): number;
  doWhatIsDue(session: Session): void;
  /** Whether what is due must wait. If so, it calls `resume` later. */
  holdsBack(resume: () => void): boolean;
  /** Calls `beginScan`, and then sets the timer of every session whose client is away. */
  scan(): void;
}

/** Times the wills and ends of sessions whose clients are away, and spreads a wave of them over many turns. */
export class SessionTimers {
  readonly #monitor: Monitor;
  readonly #actions: TimerActions;
  readonly #timers = new Map<Session, Cancel>();
  /** They wait for their turn. */
  readonly #due = new Set<Session>();
  #nextScan: { readonly time: number; readonly cancel: Cancel } | undefined;

  constructor(monitor: Monitor, actions: TimerActions) {
    this.#monitor = monitor;
    this.#actions = actions;
  }

  set(session: Session): void {
    const { clock } = this.#monitor;
    const time = this.#actions.dueAt(session);
    const scanAt = time - TIMER_HORIZON_MS / 2;
    this.clear(session);
    if (time <= clock.now()) {
      this.#due.add(session);
      this.#runDue();
    } else if (time <= clock.now() + TIMER_HORIZON_MS) {
      const cancel = clock.at(time, () => this.set(session));
      this.#timers.set(session, cancel);
    } else if (scanAt < (this.#nextScan?.time ?? Infinity)) {
      this.#nextScan?.cancel();
      this.#nextScan = { time: scanAt, cancel: clock.at(scanAt, () => this.#actions.scan()) };
    }
  }

  clear(session: Session): void {
    this.#timers.get(session)?.();
    this.#timers.delete(session);
    this.#due.delete(session);
  }

  beginScan(): void {
    this.#nextScan?.cancel();
    this.#nextScan = undefined;
  }

  /** Does at once all that is due, and cancels the rest. */
  stop(): void {
    for (const session of this.#due) this.#run(session);
    this.#nextScan?.cancel();
    for (const session of this.#timers.keys()) this.clear(session);
  }

  readonly #runDue = (): void => {
    for (const session of this.#due) {
      if (this.#actions.holdsBack(this.#runDue)) return;
      if (!this.#monitor.scheduler.admit('send', this.#runDue, DUE_COST)) return;
      this.#run(session);
    }
  };

  #run(session: Session): void {
    this.#due.delete(session);
    this.#actions.doWhatIsDue(session);
  }
}
