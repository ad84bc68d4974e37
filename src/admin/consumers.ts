import type { ConsumerAnswer } from './answers.js';
import type { GatewayAccess } from './gateway-access.js';
import { notFound } from './requests.js';

/** The AMQP consumers of one queue, or of all. Those that have held a message longest come first. */
export function listConsumers({ amqp, broker }: GatewayAccess, queue?: string): ConsumerAnswer[] {
  const now = broker.monitor.clock.now();
  return [...amqp.consumers()]
    .filter((consumer) => consumer.queue === (queue ?? consumer.queue))
    .map(({ heldSince, ...rest }) => ({ ...rest, heldMs: heldSince === undefined ? undefined : now - heldSince }))
    .sort((a, b) => (b.heldMs ?? -1) - (a.heldMs ?? -1));
}

/** @throws HttpError */
export function findConsumer(gateway: GatewayAccess, id: string): ConsumerAnswer {
  return listConsumers(gateway).find((consumer) => `${consumer.id}` === id) ?? notFound(`there is no consumer ${id}`);
}

/** For each queue, the longest that one of its messages has been held. */
export function longestHeld(gateway: GatewayAccess): Map<string, number | undefined> {
  return new Map(
    listConsumers(gateway)
      .toReversed()
      .map(({ queue, heldMs }) => [queue, heldMs]),
  );
}
