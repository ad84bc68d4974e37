import type { Monitor } from '../monitor/monitor.js';

/** What the link has done, and what holds it up at present. */
export class UpstreamReport {
  readonly counts = { forwarded: 0, returned: 0, nacked: 0, parked: 0, fetched: 0, reconnects: 0 };
  readonly #monitor: Monitor;
  readonly #problems = new Map<string, string>();
  readonly #advised = new Set<string>();

  constructor(monitor: Monitor) {
    this.#monitor = monitor;
  }

  get problems(): string[] {
    return [...this.#problems].map(([subject, cause]) => `${subject}: ${cause}`);
  }

  /** A problem that lasts is logged once, however often it is met. */
  raise(subject: string, cause: string): void {
    if (this.#problems.get(subject) === cause) return;
    this.#problems.set(subject, cause);
    this.#monitor.log('warn', 'upstream problem: messages wait', { subject, cause });
  }

  resolve(subject: string): void {
    if (this.#problems.delete(subject)) this.#monitor.log('info', 'upstream problem solved', { subject });
  }

  /** For a problem that no longer applies, though nothing has shown it to be solved. */
  forget(subject: string): void {
    this.#problems.delete(subject);
  }

  forgetAllBut(subjects: readonly string[]): void {
    for (const subject of this.#problems.keys()) if (!subjects.includes(subject)) this.forget(subject);
  }

  warnOfDeliveryLimit(queue: string): void {
    if (!this.#isFirstTime(`limit ${queue}`)) return;
    const advice =
      'an upstream queue counts each lost link against its delivery limit: raise delivery-limit by a policy';
    this.#monitor.log('warn', advice, { queue });
  }

  warnOfUnsupported(queue: string, cause: string): void {
    if (this.#isFirstTime(`${cause} ${queue}`))
      this.#monitor.log('warn', 'a queue option has no effect upstream', { queue, cause });
  }

  #isFirstTime(advice: string): boolean {
    return this.#advised.size < this.#advised.add(advice).size;
  }

  warnOfLeftBinding(subject: string, cause: string): void {
    this.#monitor.log('warn', 'a binding that the file no longer has is still upstream', { subject, cause });
  }
}
