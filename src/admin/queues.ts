import type { Broker } from '../broker/broker.js';
import type { Queue } from '../broker/queue.js';
import { DamagedError } from '../broker/storage.js';
import { toJson } from '../message/field-value.js';
import type { Fields, PurgeAnswer, QueueAnswer, QueueDetail } from './answers.js';
import { HttpError } from './requests.js';

const MAX_BINDINGS_SHOWN = 100;

export function describeQueue(queue: Queue, heldMs: number | undefined): QueueAnswer {
  return {
    name: queue.name,
    durable: queue.spec.durable,
    depth: queue.depth,
    bytes: queue.backlog.bytes,
    unacked: queue.unacked,
    delayed: queue.delayed,
    consumers: queue.consumerCount,
    heldMs,
    damaged: queue.isDamaged,
    deadLetterExchange: queue.options.deadLetterExchange,
    isTimed: queue.options.messageTtlMs !== Infinity,
    isProxy: queue.spec.isProxy === true,
    counts: queue.counts,
  };
}

export function detailQueue(broker: Broker, queue: Queue, heldMs: number | undefined): QueueDetail {
  const oldest = oldestAt(queue);
  const bindings = broker.router.bindingsTo(queue);
  return {
    ...describeQueue(queue, heldMs),
    arguments: toJson(queue.spec.arguments) as Fields,
    oldestAt: oldest && broker.monitor.clock.toWall(oldest),
    bindingCount: bindings.length,
    bindings: bindings.slice(0, MAX_BINDINGS_SHOWN).map((binding) => ({
      exchange: binding.source,
      key: binding.key,
      arguments: toJson(binding.arguments) as Fields,
    })),
  };
}

/** @throws HttpError */
export function purgeQueue(queue: Queue): PurgeAnswer {
  if (queue.spec.isProxy && queue.depth === 0) {
    throw new HttpError(409, `queue '${queue.name}' lives on the upstream: purge it there`);
  }
  return { queue: queue.name, purged: queue.purge() };
}

/** It reads the store, so it is for a few queues rather than for all. */
export function oldestAt(queue: Queue): number | undefined {
  try {
    return queue.backlog.oldestAt;
  } catch (error) {
    if (error instanceof DamagedError) return undefined;
    throw error;
  }
}
