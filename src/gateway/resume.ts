// The one step that a replay takes for a message that was set aside: to where it was going, and nowhere else.

import type { Queue } from '../broker/queue.js';
import type { SetAsideRecord } from '../broker/set-aside-record.js';
import type { DevicePublish } from '../message/device-publish.js';
import type { Message } from '../message/message.js';
import { REPLAYED } from '../mqtt/group/unclaimed-commands.js';
import { Arrival } from '../rules/arrival.js';
import { recognize } from '../rules/rule-identity.js';
import { OUTBOX_PREFIX } from '../upstream/local-part.js';
import type { Parts } from './parts.js';

export type ReplayParts = Pick<Parts, 'broker' | 'uplink' | 'mqtt'>;

/**
 * Returns why the record has to stay, if it does. A step that fails in the way
 * that it would for a new message sets it aside anew.
 */
export function resume(parts: ReplayParts, kept: SetAsideRecord): string | undefined {
  const { router, monitor } = parts.broker;
  const record = withTimeLeft(kept, kept.expiresAt - monitor.clock.now());
  const { to } = record;
  switch (to.kind) {
    case 'rules':
    case 'rule':
      return applyRules(parts, record);
    case 'exchange':
      return route(parts, record, to.served);
    case 'queue': {
      const queue = router.queues.get(to.name);
      // No other gateway gets this copy of a command.
      const marked = queue?.spec.isDownlink && parts.mqtt.group && record.message.withHeaders({ [REPLAYED]: true });
      if (queue) return enqueue(parts, marked ? { ...record, message: marked } : record, [queue]);
      // The exchange may feed other queues, which have had their copies.
      if (!to.name.startsWith(OUTBOX_PREFIX)) return `queue ${to.name} does not exist`;
      // The upstream was removed. Its outbox stood for the queues behind this exchange that have had no copy.
      return route(parts, record, to.served, to.name.slice(OUTBOX_PREFIX.length));
    }
    case 'nowhere':
      return record.reason;
    default:
      return parts.mqtt.resume(record);
  }
}

/** One that has expired, and is replayed all the same, starts its time to live anew. */
function withTimeLeft(record: SetAsideRecord, leftMs: number): SetAsideRecord {
  if (leftMs === Infinity || leftMs <= 0) return record;
  const { message, publish } = record;
  const properties = { ...publish?.properties, messageExpiryInterval: Math.ceil(leftMs / 1000) };
  return {
    ...record,
    message: message.with({ expiration: String(Math.ceil(leftMs)) }),
    publish: publish && { ...publish, properties },
  };
}

/** The publish of a record, as the rules first met it. */
export function arrivalOf(publish: DevicePublish, { properties }: Message): Arrival {
  return new Arrival(publish, properties.timestamp ?? 0, properties.messageId?.toString());
}

function applyRules({ broker, uplink }: ReplayParts, { to, message, publish }: SetAsideRecord): string | undefined {
  if (!publish) return 'the publish was not kept';
  let rules = uplink.rules.matching(publish.topic);
  if (to.kind === 'rule') {
    // The other rules have had their copies.
    const rule = recognize(to, rules, broker.router.exchanges.has(message.exchange) ? message.exchange : undefined);
    if (!rule) return `no rule that matches its topic is known to be ${to.name}: give that name to the right one`;
    rules = [rule];
  }
  const fate = uplink.route(arrivalOf(publish, message), rules);
  return fate === 'routed' || fate === 'rejected' ? undefined : fate;
}

function route(
  parts: ReplayParts,
  record: SetAsideRecord,
  served: readonly string[] = [],
  name = record.message.exchange,
): string | undefined {
  const { router } = parts.broker;
  const exchange = router.exchanges.get(name);
  if (!exchange) return `exchange ${name} does not exist`;
  const queues = router.route(exchange, record.message).filter(({ name }) => !served.includes(name));
  return queues.length > 0 ? enqueue(parts, record, queues) : 'no binding matched';
}

function enqueue({ broker }: ReplayParts, record: SetAsideRecord, queues: readonly Queue[]): string | undefined {
  const { message, rule } = record;
  if (record.to.kind === 'queue' && queues.length === 1 && queues[0]?.isFullFor(message)) return queues[0].fullReason;
  for (const queue of broker.enqueue(queues, message)) broker.setAsideRefused(queue, message, rule);
  return undefined;
}
