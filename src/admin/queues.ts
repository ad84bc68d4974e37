import type { Broker } from '../broker/broker.js';
import type { Queue } from '../broker/queue.js';
import { DamagedError } from '../broker/storage.js';
import { NO_FIELDS, toJson } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import type { Fields, MessageAnswer, Page, QueueAnswer, QueueDetail } from './answers.js';
import { preview } from './preview.js';
import { HttpError, type MessagesQuery } from './requests.js';

const MAX_BINDINGS_SHOWN = 100;
/** Looking into a queue holds up everything else, so one request reads no more than this from the store. */
const MAX_READ_BYTES = 96 * 1024 * 1024;

export function describeQueue(queue: Queue): QueueAnswer {
  return {
    name: queue.name,
    durable: queue.spec.durable,
    depth: queue.depth,
    bytes: queue.backlog.bytes,
    unacked: queue.unacked,
    consumers: queue.consumerCount,
    damaged: queue.isDamaged,
    deadLetterExchange: queue.options.deadLetterExchange,
    counts: queue.counts,
  };
}

export function detailQueue(broker: Broker, queue: Queue): QueueDetail {
  const oldest = oldestAt(queue);
  const bindings = broker.router.bindingsTo(queue);
  return {
    ...describeQueue(queue),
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

/** It reads the store, so it is for a few queues rather than for all. */
export function oldestAt(queue: Queue): number | undefined {
  try {
    return queue.backlog.oldestAt;
  } catch (error) {
    if (error instanceof DamagedError) return undefined;
    throw error;
  }
}

/**
 * Waiting messages in order of delivery. They stay where they are.
 * @throws HttpError
 */
export function browseQueue(queue: Queue, { offset, limit, bodyBytes }: MessagesQuery): Page<MessageAnswer> {
  const items: MessageAnswer[] = [];
  const page = { total: queue.depth, offset, items };
  if (limit === 0 || offset >= queue.depth) return page;
  let position = 0;
  let readBytes = 0;
  try {
    for (const message of queue.backlog.browse()) {
      if (position++ >= offset) items.push(describeMessage(message, bodyBytes));
      readBytes += message.size;
      if (items.length === limit || readBytes > MAX_READ_BYTES) break;
    }
  } catch (error) {
    if (!(error instanceof DamagedError)) throw error;
    if (items.length === 0) throw new HttpError(500, `the queue is damaged: ${error.message}`);
  }
  if (items.length === 0) throw new HttpError(400, `offset: only the first ${position} messages are within reach`);
  return page;
}

function describeMessage(message: Message, bodyBytes: number): MessageAnswer {
  const { headers = NO_FIELDS, ...rest } = message.properties;
  const properties = Object.entries(rest).flatMap(([name, value]) =>
    value === undefined ? [] : [[name, toJson(value)]],
  );
  return {
    exchange: message.exchange,
    routingKey: message.routingKey,
    properties: Object.fromEntries(properties),
    headers: toJson(headers) as Fields,
    body: preview(message.body, bodyBytes),
  };
}
