import type { GroupsAnswer } from '../admin/answers.js';
import { formatAmount, formatCount, formatDuration } from '../admin/dashboard/format.js';
import {
  countChosen,
  formatDiscarding,
  formatProgress,
  formatReplay,
  type ReplayChoice,
  runReplay,
} from '../admin/dashboard/replay-client.js';
import { keepingAlive } from '../monitor/time-source.js';
import type { GatewayClient } from './gateway-client.js';
import { confirm, type OutputOptions, print, printable, table } from './terminal.js';
import { after } from './timers.js';

interface ReplayOptions extends OutputOptions, Omit<ReplayChoice, 'queue' | 'position'> {
  readonly list?: boolean;
  readonly message?: string;
}

export async function replay(client: GatewayClient, queue: string, options: ReplayOptions): Promise<void> {
  const { rule, group, message: position, limit, includeExpired, discard } = options;
  let choice: ReplayChoice = { queue, rule, group, position, limit, includeExpired, discard };
  if (options.list || discard) {
    const found = await client.ask<GroupsAnswer>(`replay/${queue}`);
    if (options.list) return print(found, options, () => describeGroups(found, queue));
    const count = countChosen(found, choice);
    if (count === 0) throw new Error(`Nothing in causeway.${queue} matches.`);
    await confirm(formatDiscarding(count, queue), options);
    // No more is discarded than was agreed to.
    choice = { ...choice, limit: count };
  } else {
    // Where there is no gateway, this says so at once.
    await client.ask('replay');
  }

  const showProgress = (text: string) => process.stderr.isTTY && process.stderr.write(`\r\u001b[K${text}`);
  const gateway = { ask: client.ask.bind(client), sleep: (ms: number) => new Promise<void>((done) => after(ms, done)) };
  const answer = await keepingAlive(runReplay(gateway, choice, (run) => showProgress(formatProgress(run)))).finally(
    () => showProgress(''),
  );
  print(answer, options, () => formatReplay(answer).map(printable));
  if (answer.failed > 0) process.exitCode = 1;
}

function describeGroups({ groups, others, now }: GroupsAnswer, queue: string): string[] {
  if (groups.length === 0) return [`Nothing is in causeway.${queue}.`];
  const rows = groups.map(({ id, count, expired, oldestAt, first, rule, destination, cause }) => [
    ...[id, formatCount(count), formatCount(expired), formatDuration(now - oldestAt), first],
    destination === 'rule' ? `rule ${rule}` : destination,
    cause,
  ]);
  return [
    ...table(['GROUP', '>MESSAGES', '>EXPIRED', '>AGE', 'FIRST', 'GOING TO', 'CAUSE'], rows),
    ...(others > 0 ? [`And ${formatAmount(others, 'message')} with other causes.`] : []),
    '',
    `Once the cause is mended: causeway replay ${queue} --group GROUP. Add --discard to delete them instead.`,
  ];
}
