import type { ConsumerAnswer, PurgeAnswer, QueueAnswer } from '../admin/answers.js';
import {
  formatClosing,
  formatCount,
  formatDuration,
  formatPurged,
  formatPurging,
  named,
} from '../admin/dashboard/format.js';
import type { GatewayClient } from './gateway-client.js';
import { confirm, type OutputOptions, print, printable, table } from './terminal.js';

export async function purge(client: GatewayClient, queue: string, options: OutputOptions): Promise<void> {
  await confirm(formatPurging(await client.ask<QueueAnswer>(named('queues', queue))), options);
  const answer = await client.ask<PurgeAnswer>(named('queues', queue, 'purge'), {});
  print(answer, options, () => [printable(formatPurged(answer))]);
}

export async function consumers(
  client: GatewayClient,
  queue: string | undefined,
  options: OutputOptions & { readonly close?: number },
): Promise<void> {
  const found = await client.ask<ConsumerAnswer[]>(
    `consumers?${new URLSearchParams(queue === undefined ? {} : { queue })}`,
  );
  if (options.close === undefined) {
    print(found, options, describeConsumers);
    return;
  }
  const consumer = found.find(({ id }) => id === options.close);
  if (!consumer) throw new Error(`There is no consumer ${options.close}${queue === undefined ? '' : ` of ${queue}`}.`);
  await confirm(formatClosing(consumer), options);
  const answer = await client.ask(`consumers/${consumer.id}/close`, {});
  print(answer, options, () => [`Closed the connection from ${printable(consumer.address)}.`]);
}

function describeConsumers(found: readonly ConsumerAnswer[]): string[] {
  if (found.length === 0) return ['No AMQP client consumes.'];
  return table(
    ['>ID', 'QUEUE', 'CONNECTION', 'USER', 'ADDRESS', '>PREFETCH', '>HOLDS', '>FOR'],
    found.map(({ id, queue, connectionName = '-', username = '-', address, prefetch, unacked, heldMs }) => [
      ...[`${id}`, queue, connectionName, username, address],
      prefetch > 0 ? formatCount(prefetch) : 'any',
      formatCount(unacked),
      heldMs === undefined ? '-' : formatDuration(heldMs),
    ]),
  );
}
