import { type Declarations, REPLIES_QUEUE } from '../broker/specs.js';
import type { Config } from '../config/config.js';
import { NO_FIELDS } from '../message/field-value.js';
import type { MqttOptions } from '../mqtt/mqtt-server.js';
import { type Plan, planFor } from '../upstream/plan.js';

/** What a configuration means for each part of the gateway. */
export interface Layout {
  readonly plan: Plan;
  readonly declarations: Declarations;
  readonly mqtt: MqttOptions;
}

export function layOut(config: Config, storeId: string): Layout {
  const downlinkQueues = config.downlink.map(({ queue }) => queue);
  const bridged = config.downlink.filter(({ to }) => to !== undefined).map(({ queue }) => queue);
  const plan = planFor(config.declarations, downlinkQueues, config.upstream, storeId, bridged);
  const downlink = config.downlink
    .filter(({ to }) => to === undefined)
    .map((rule) => ({
      rule,
      isShared: plan.sharedSources.has(rule.queue),
    }));

  // Nothing on its way to a device may vanish, even if it expires before downlink has taken it.
  const queues = [
    ...plan.local.queues.map((queue) =>
      downlinkQueues.includes(queue.name) ? { ...queue, isDownlink: true, isForwarded: false } : queue,
    ),
    { name: REPLIES_QUEUE, durable: true, autoDelete: false, arguments: NO_FIELDS, isDownlink: true },
  ];
  const group = plan.remote?.group;
  return {
    plan,
    declarations: { ...plan.local, queues },
    mqtt: {
      downlink,
      presence: config.presence,
      replyQueue: plan.replyQueue,
      group: group && { name: group.name, gatewayId: group.gatewayId },
    },
  };
}
