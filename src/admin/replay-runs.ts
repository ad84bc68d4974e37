import type { LogFields } from '../monitor/monitor.js';
import type { ReplayAnswer } from './answers.js';
import type { Observed } from './observed.js';
import { HttpError, type ReplayRequest } from './requests.js';

/** Runs one replay at a time: two would take turns at the queue, and so change its order. */
export class ReplayRuns {
  readonly #observed: Observed;
  #isRunning = false;

  constructor(observed: Observed) {
    this.#observed = observed;
  }

  /** @throws HttpError */
  async run(request: ReplayRequest, audit: (message: string, fields: LogFields) => void): Promise<ReplayAnswer> {
    if (this.#isRunning) throw new HttpError(409, 'another replay is running');
    this.#isRunning = true;
    try {
      const answer = await this.#observed.replay(request);
      audit('messages replayed', { ...request, ...answer });
      return answer;
    } catch (error) {
      throw new HttpError(503, (error as Error).message);
    } finally {
      this.#isRunning = false;
    }
  }
}
