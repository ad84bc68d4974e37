import { randomUUID } from 'node:crypto';
import type { LogFields } from '../monitor/monitor.js';
import type { ReplayAnswer, ReplayCounts } from './answers.js';
import type { GatewayAccess } from './gateway-access.js';
import { HttpError, type ReplayRequest } from './requests.js';

type Run = Omit<ReplayAnswer, keyof ReplayCounts> & { readonly progress: ReplayCounts };

/**
 * Runs one replay at a time: two would take turns at the queue, and so change its order. It remembers the latest, for
 * whoever watches its progress or has lost its answer.
 */
export class ReplayRuns {
  readonly #gateway: GatewayAccess;
  #run: Run | undefined;

  constructor(gateway: GatewayAccess) {
    this.#gateway = gateway;
  }

  get latest(): ReplayAnswer | undefined {
    if (!this.#run) return undefined;
    const { progress, ...run } = this.#run;
    return { ...run, ...progress };
  }

  /** @throws HttpError */
  async run(request: ReplayRequest, audit: (message: string, fields: LogFields) => void): Promise<ReplayAnswer> {
    if (this.#run?.isRunning) throw new HttpError(409, 'another replay is running');
    const { id = randomUUID(), ...options } = request;
    const { progress, done } = this.#gateway.replay(options);
    this.#run = { id, queue: options.queue, isDiscard: options.discard === true, isRunning: true, progress };
    const error = await done.then(
      () => this.#unknownChoice(request, progress),
      ({ message }: Error) => new HttpError(503, message),
    );
    this.#run = { ...this.#run, isRunning: false, ...(error && { error: error.message }) };
    const { replayed, discarded, failed, expired } = progress;
    audit(options.discard ? 'messages discarded' : 'messages replayed', {
      ...options,
      replayed,
      discarded,
      failed,
      expired,
      error: error?.message,
    });
    if (error) throw error;
    return this.latest as ReplayAnswer;
  }

  /** A rule of the file may well have nothing set aside. Any other name that chose nothing is a mistake. */
  #unknownChoice({ queue, group, rule }: ReplayRequest, counts: ReplayCounts): HttpError | undefined {
    if (counts.replayed + counts.discarded + counts.failed + counts.expired > 0) return undefined;
    const rules = [...this.#gateway.rules(), ...this.#gateway.downlink()];
    if (rule !== undefined && !rules.some(({ name }) => name === rule)) {
      return new HttpError(404, `there is no rule '${rule}', in the configuration or in causeway.${queue}`);
    }
    return group === undefined
      ? undefined
      : new HttpError(404, `nothing in causeway.${queue} matches group '${group}'`);
  }
}
