// Starting a replay and waiting for its outcome. The `replay` command uses it too, so nothing here may touch the DOM.

import type { GroupsAnswer, ReplayAnswer } from '../answers.js';
import { formatAmount, formatCount } from './format.js';

const POLL_MS = 500;
/** After a lost answer, the gateway is asked so many times in a row before the outcome counts as unknown. */
const MAX_SILENT_POLLS = 20;

export interface ReplayChoice {
  readonly queue: string;
  readonly rule?: string | undefined;
  readonly group?: string | undefined;
  readonly position?: string | undefined;
  readonly limit?: number | undefined;
  readonly includeExpired?: boolean | undefined;
  readonly discard?: boolean | undefined;
}

interface Gateway {
  /** Its error has a `status` if the gateway itself refused. */
  ask<T>(path: string, body?: object): Promise<T>;
  sleep(ms: number): Promise<void>;
}

/** A replay goes on when its connection is lost, so the outcome is then asked for by the id that it was given. */
export async function runReplay(gateway: Gateway, choice: ReplayChoice, onProgress: (run: ReplayAnswer) => void) {
  const id = Math.random().toString(36).slice(2);
  let loss: Error | undefined;
  const answered = gateway
    .ask<ReplayAnswer>('replay', { ...choice, id })
    .catch((error: Error & { status?: number }) => {
      if (error.status !== undefined) throw error;
      loss = error;
      return new Promise<never>(() => {});
    });
  for (let silentPolls = 0; ; ) {
    const answer = await Promise.race([answered, gateway.sleep(POLL_MS)]);
    if (answer) return answer;
    const known = await gateway.ask<{ latest?: ReplayAnswer }>('replay').catch(() => undefined);
    const run = known?.latest?.id === id ? known.latest : undefined;
    if (run?.error !== undefined) throw new Error(run.error);
    if (run && !run.isRunning) return run;
    if (run) onProgress(run);
    silentPolls = known ? 0 : silentPolls + 1;
    if (loss && !run && (known || silentPolls >= MAX_SILENT_POLLS)) throw loss;
  }
}

/** How many messages a choice covers. */
export function countChosen({ groups, others }: GroupsAnswer, { rule, group, position, limit }: ReplayChoice): number {
  const chosen = groups.filter((each) => each.id === (group ?? each.id) && each.rule === (rule ?? each.rule));
  const count = chosen.reduce((sum, each) => sum + each.count, rule === undefined && group === undefined ? others : 0);
  return Math.min(count, position === undefined ? (limit ?? Infinity) : 1);
}

export function formatDiscarding(count: number, queue: string): string {
  return `This deletes ${formatAmount(count, 'message')} from causeway.${queue} for good.`;
}

export function formatProgress({ isDiscard, seen, total, failed }: ReplayAnswer): string {
  const failures = failed > 0 ? `, ${formatCount(failed)} failed` : '';
  return `${isDiscard ? 'Discarding' : 'Replaying'}: looked at ${formatCount(seen)} of ${formatCount(total)}${failures}…`;
}

export function formatReplay({ isDiscard, replayed, discarded, failed, expired, failures }: ReplayAnswer): string[] {
  if (isDiscard) return [`Discarded ${formatAmount(discarded, 'message')}.`];
  const kept = failed > 0 ? ` ${formatAmount(failed, 'message')} failed again, and nothing was discarded.` : '';
  return [
    `Replayed ${formatAmount(replayed, 'message')}.${kept}`,
    ...failures.map(({ count, queue, reason }) => `  ${formatCount(count)} now in ${queue}: ${reason}`),
    ...(expired > 0 ? [`Left ${formatAmount(expired, 'expired message')}: those are replayed only on request.`] : []),
  ];
}
