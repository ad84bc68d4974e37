import { type FieldTable, type FieldValue, integerOf, isList, isTable, Tagged } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import type { DeathReason } from './delivery.js';
import type { Queue } from './queue.js';

interface DeadLetter {
  readonly message: Message;
  /** The keys of its CC header, where it keeps its own routing keys. */
  readonly extraKeys: readonly string[];
  /** Queues that it must not enter, because it would circle through them forever with no consumer involved. */
  readonly cycle: ReadonlySet<FieldValue | undefined>;
}

/** Readdresses a message to its queue's dead-letter exchange, with the history that RabbitMQ records. */
export function toDeadLetter(
  queue: Queue,
  message: Message,
  reason: DeathReason,
  nowMs: number,
  queues: ReadonlyMap<string, Queue>,
): DeadLetter {
  const { deadLetterExchange, deadLetterRoutingKey } = queue.options;
  const { expiration } = message.properties;
  const headers = new Map(message.properties.headers);
  const copies = listOf(headers.get('CC')).filter((key) => typeof key === 'string');
  const history = historyOf(message, queues);
  const earlier = history.find((death) => death.get('queue') === queue.name && death.get('reason') === reason);

  const death = new Map<string, FieldValue>(
    earlier ?? [
      ['count', 0],
      ['reason', reason],
      ['queue', queue.name],
      ['time', Tagged.timestamp(nowMs / 1000)],
      ['exchange', message.exchange],
      ['routing-keys', [message.routingKey, ...copies]],
    ],
  );
  death.set('count', (integerOf(death.get('count')) ?? 0) + 1);
  if (!earlier && expiration !== undefined) death.set('original-expiration', expiration);
  const deaths = [death, ...history.filter((other) => other !== earlier)];

  headers.set('x-death', deaths);
  for (const which of history.length > 0 ? ['last'] : ['first', 'last']) {
    headers.set(`x-${which}-death-reason`, reason);
    headers.set(`x-${which}-death-queue`, queue.name);
    headers.set(`x-${which}-death-exchange`, message.exchange);
  }
  return {
    message: message.with({ headers, expiration: undefined }, deadLetterExchange, deadLetterRoutingKey),
    extraKeys: deadLetterRoutingKey === undefined ? copies : [],
    cycle: queuesSinceRejection(deaths, queues),
  };
}

/**
 * RabbitMQ 4 disregards the history of a dead letter that a client has published again. Such a message shows by its
 * address, which is not the one that its last death gave it.
 */
function historyOf(message: Message, queues: ReadonlyMap<string, Queue>): FieldTable[] {
  const history = listOf(message.properties.headers?.get('x-death')).filter(isTable);
  const name = history[0]?.get('queue');
  const last = typeof name === 'string' ? queues.get(name)?.options : undefined;
  if (!last) return history;
  const { deadLetterExchange, deadLetterRoutingKey = message.routingKey } = last;
  return deadLetterExchange === message.exchange && deadLetterRoutingKey === message.routingKey ? history : [];
}

/**
 * The queues that it has died in since a consumer last rejected it. A rejection in a downlink queue does not count:
 * there it is the gateway that rejects, and it would do so again.
 */
function queuesSinceRejection(
  newestFirst: readonly FieldTable[],
  queues: ReadonlyMap<string, Queue>,
): Set<FieldValue | undefined> {
  const rejection = newestFirst.findIndex(
    (death) => death.get('reason') === 'rejected' && !queues.get(String(death.get('queue')))?.spec.isDownlink,
  );
  return new Set(newestFirst.slice(0, rejection < 0 ? undefined : rejection).map((death) => death.get('queue')));
}

function listOf(value: FieldValue | undefined): readonly FieldValue[] {
  return isList(value) ? value : [];
}
