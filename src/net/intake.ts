import type { Scheduler } from '../monitor/scheduler.js';

/** The scheduler's `ingest` work, for the parts that do not call the scheduler themselves. */
export class Intake {
  constructor(readonly scheduler: Scheduler) {}

  admit(): boolean {
    if (this.scheduler.pauseReason('ingest')) return false;
    this.scheduler.charge('ingest', 1);
    return true;
  }

  wait(resume: () => void): void {
    this.scheduler.admit('ingest', resume, 0);
  }

  cancel(resume: () => void): void {
    this.scheduler.cancel(resume);
  }
}
