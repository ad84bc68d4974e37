import type { LogFields, LogLevel, Monitor } from '../monitor/monitor.js';

/** What a bridge has done, and what is wrong with it at present. */
export class BridgeReport {
  readonly counts = { received: 0, sent: 0, refused: 0, echoes: 0, reconnects: 0, sessionsLost: 0 };
  readonly sentByRule = new Map<string, number>();
  readonly #monitor: Monitor;
  readonly #problems = new Map<string, { problem: string; until: number }>();

  constructor(
    readonly name: string,
    monitor: Monitor,
  ) {
    this.#monitor = monitor;
  }

  get problems(): string[] {
    const now = this.#monitor.clock.now();
    return [...this.#problems.values()].filter(({ until }) => until > now).map(({ problem }) => problem);
  }

  sent(rule: string): void {
    this.counts.sent++;
    this.sentByRule.set(rule, (this.sentByRule.get(rule) ?? 0) + 1);
  }

  /** A problem that lasts is logged once, however often it is met. */
  raise(subject: string, problem: string, showMs = Infinity): void {
    if (this.#problems.get(subject)?.problem === problem) return;
    this.#problems.set(subject, { problem, until: this.#monitor.clock.now() + showMs });
    this.log('warn', 'a bridge has a problem', { problem });
  }

  resolve(subject: string): void {
    this.#problems.delete(subject);
  }

  log(level: LogLevel, message: string, fields: LogFields = {}): void {
    this.#monitor.log(level, message, { bridge: this.name, ...fields });
  }
}
