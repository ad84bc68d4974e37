import type { Broker } from '../broker/broker.js';
import type { Queue } from '../broker/queue.js';
import { integerOf } from '../message/field-value.js';
import type { Message } from '../message/message.js';

/** A time to live of 0 means "at once", which has to allow for the way down. */
const AT_ONCE_MS = 10;

/** Enqueues a message from RabbitMQ with what remains of its time to live, or dead-letters it if nothing does. */
export function enqueueAged(broker: Broker, inbox: Queue, message: Message, fetchedAt: number): void {
  const ttlMs = Math.min(message.ttlMs, inbox.options.messageTtlMs);
  const waitedMs = ttlMs === Infinity ? 0 : broker.monitor.clock.now() - arrivalOf(message, ttlMs, fetchedAt);
  if (waitedMs >= Math.max(ttlMs, AT_ONCE_MS)) {
    // With a time to live of 0, the queue would still hand it to a consumer that is waiting.
    inbox.counts.expired++;
    broker.deadLetter(inbox, message, { reason: 'expired', expiresAt: 0 });
  } else {
    const aged = waitedMs > 0 ? message.with({ expiration: String(Math.max(ttlMs - waitedMs, 0)) }) : message;
    broker.enqueue([inbox], aged);
  }
}

/**
 * When the message reached its queue on RabbitMQ, which says so only if it is set up to add `timestamp_in_ms`. The
 * publisher's `timestamp`, in whole seconds, is the next best. RabbitMQ delivers nothing that has expired, so one
 * that is older than the time to live means something else, such as when the message entered a delay queue.
 */
function arrivalOf({ properties }: Message, ttlMs: number, fetchedAt: number): number {
  const publishedBy = ((properties.timestamp ?? Infinity) + 1) * 1000;
  const stampedAt = integerOf(properties.headers?.get('timestamp_in_ms'));
  return Math.min(stampedAt ?? (fetchedAt - publishedBy < ttlMs ? publishedBy : Infinity), fetchedAt);
}
