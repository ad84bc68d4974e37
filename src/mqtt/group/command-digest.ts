import { createHash } from 'node:crypto';
import { fingerprint } from '../../message/field-value.js';
import type { Message } from '../../message/message.js';
import type { Publication } from '../publication.js';

/** Headers in which the copies of one command may differ. */
const PER_COPY = /^(x-|causeway-)/;

/** Each gateway has its own copy of a command, and RabbitMQ gives them no common id, so their content must serve. */
export function digestOf({ exchange, routingKey, properties, body }: Message): number {
  const { messageId, correlationId, timestamp, headers } = properties;
  const fields = headers && fingerprint(new Map([...headers].filter(([name]) => !PER_COPY.test(name))));
  return createHash('sha1')
    .update(JSON.stringify([exchange, routingKey, messageId, correlationId, timestamp, fields]))
    .update(body)
    .digest()
    .readUIntBE(0, 6);
}

interface Kept {
  readonly publication: Publication;
}

export function digestsOf(messages: readonly Kept[]): number[] {
  return messages.flatMap(({ publication: { origin } }) => (origin ? digestOf(origin.message) : []));
}

export function without<T extends Kept>(messages: readonly T[], digests: readonly number[]): T[] {
  return minus(messages, digests, ({ publication: { origin } }) => (origin ? digestOf(origin.message) : -1));
}

/** Each digest takes away one item, the first that has it. */
export function minus<T>(items: readonly T[], digests: readonly number[], digestOfItem: (item: T) => number): T[] {
  if (digests.length === 0) return [...items];
  const counts = new Map<number, number>();
  for (const digest of digests) counts.set(digest, (counts.get(digest) ?? 0) + 1);
  return items.filter((item) => {
    const digest = digestOfItem(item);
    const count = counts.get(digest) ?? 0;
    if (count > 0) counts.set(digest, count - 1);
    return count === 0;
  });
}
