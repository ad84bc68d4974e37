import { createHash } from 'node:crypto';
import type { Channel } from 'amqplib';

const MAX_NAME_BYTES = 255;

/** Where an embedded queue's messages go. */
export interface Target {
  readonly kind: 'exchange' | 'queue';
  readonly name: string;
  /** A fanout to publish to in its place. */
  readonly entryExchange?: string;
}

/** The default exchange would replace a message's routing key, so a queue is fed through a fanout of its own. */
export function queueTarget(name: string): Target {
  return { kind: 'queue', name, entryExchange: entryName('causeway.to.', name) };
}

/** Only another exchange may publish to an internal one. */
export function exchangeTarget(name: string, isInternal: boolean): Target {
  return { kind: 'exchange', name, ...(isInternal && { entryExchange: entryName('causeway.into.', name) }) };
}

/** The entry exchange goes when its target does, so that publishing to it fails rather than returns. */
export async function declareEntryExchange(channel: Channel, { kind, name, entryExchange }: Target): Promise<void> {
  if (entryExchange === undefined) return;
  await channel.assertExchange(entryExchange, 'fanout', { autoDelete: true });
  await channel[kind === 'queue' ? 'bindQueue' : 'bindExchange'](name, entryExchange, '');
}

function entryName(prefix: string, name: string): string {
  const fits = Buffer.byteLength(prefix + name) <= MAX_NAME_BYTES;
  return prefix + (fits ? name : createHash('sha256').update(name).digest('hex'));
}
