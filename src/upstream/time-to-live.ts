import type { Broker } from '../broker/broker.js';
import type { Delivery } from '../broker/delivery.js';
import type { Queue } from '../broker/queue.js';
import { integerOf } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import type { Clock } from '../monitor/clock.js';

/** A time to live of 0 means "at once", which has to allow for the way down. */
const AT_ONCE_MS = 10;

/** What a command gets to reach a connected device, when RabbitMQ found it alive but may have had it for long. */
const DELIVERY_ALLOWANCE_MS = 500;

/** When a message came down, and the earliest at which it can have reached its queue on RabbitMQ. */
export interface Fetch {
  readonly at: number;
  readonly notBefore: number;
}

/** What is left of the time to live of a message on its way out of a queue. */
export function remainingTtlMs({ expiresAt, queue }: Delivery, message: Message, clock: Clock): number {
  if (expiresAt === Infinity) return Infinity;
  return message.ttlMs === 0 || queue.options.messageTtlMs === 0 ? 0 : Math.max(expiresAt - clock.now(), 0);
}

/** Enqueues a message from RabbitMQ with what remains of its time to live, or dead-letters it if nothing does. */
export function enqueueAged(broker: Broker, inbox: Queue, message: Message, fetch: Fetch): void {
  const { clock } = broker.monitor;
  const ttlMs = Math.min(message.ttlMs, inbox.options.messageTtlMs);
  const waitedMs = ttlMs === Infinity ? 0 : clock.now() - fetch.at + waitUpstreamMs(message, ttlMs, fetch, clock);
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
 * RabbitMQ says when a message reached it only if it is set up to add `timestamp_in_ms`. The publisher's
 * `timestamp`, in whole seconds, is the next best. RabbitMQ delivers nothing that has expired, so one that is older
 * than the time to live means something else, such as when the message entered a delay queue.
 */
function waitUpstreamMs({ properties }: Message, ttlMs: number, { at, notBefore }: Fetch, clock: Clock): number {
  const fetchedAt = clock.toWall(at);
  const stampedAt = integerOf(properties.headers?.get('timestamp_in_ms'));
  if (stampedAt !== undefined) return Math.max(fetchedAt - stampedAt, 0);
  const sincePublishMs = fetchedAt - ((properties.timestamp ?? -Infinity) + 1) * 1000;
  if (sincePublishMs < ttlMs) return Math.max(sincePublishMs, 0);
  return Math.max(Math.min(at - notBefore, ttlMs - DELIVERY_ALLOWANCE_MS), 0);
}
