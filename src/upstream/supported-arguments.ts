import { RETRY_ARGUMENTS } from '../broker/queue-options.js';
import type { QueueSpec } from '../broker/specs.js';
import type { FieldTable } from '../message/field-value.js';
import { DELIVERY_LIMIT } from './plan.js';
import { without } from './split.js';

/** The arguments to declare a queue with on this server, and what of the queue's options it will not honour. */
export function supportedArguments(
  { arguments: table }: QueueSpec,
  { product, version }: { readonly product: string; readonly version: string },
): { table: FieldTable; unsupported?: string } {
  const hasRetry = RETRY_ARGUMENTS.some((name) => table.has(name));
  if (!hasRetry && !table.has(DELIVERY_LIMIT)) return { table };
  if (table.get('x-queue-type') !== 'quorum') {
    const unsupported = 'RabbitMQ has retry and deliveryLimit only for queues of type: quorum';
    return { table: without(table, DELIVERY_LIMIT, ...RETRY_ARGUMENTS), unsupported };
  }
  // An older one keeps the arguments and ignores them, so the queue is still equivalent after an upgrade.
  const isOld = product === 'RabbitMQ' && version.localeCompare('4.3', 'en', { numeric: true }) < 0;
  return hasRetry && isOld ? { table, unsupported: `retry needs RabbitMQ 4.3, and this is ${version}` } : { table };
}
