import type { RetireAnswer } from '../admin/answers.js';
import { GROUP_INBOX } from '../broker/group-queues.js';
import type { Clock } from '../monitor/clock.js';
import { awaitDrain } from './await-drain.js';
import type { Parts } from './parts.js';

/** It gives up on a step that has made no progress for this long. */
const MAX_STALL_MS = 20_000;

/**
 * Takes this gateway out of its group for good, or with `gatewayId` one that is gone.
 * @throws with what to do. Until its sessions have moved, the gateway then goes back to work.
 */
export async function retire(parts: Parts, gatewayId?: string): Promise<RetireAnswer> {
  const { mqtt, amqp, bridges, upstream, broker, monitor } = parts;
  const { group } = mqtt;
  if (!group) throw new Error('only a gateway with upstream.gatewayId can retire');
  if (mqtt.isRetiring) throw new Error('the gateway is retiring or has retired');
  if (upstream.status()?.state !== 'connected') throw new Error('the upstream is not connected');
  const self = group.options.gatewayId;
  const present = await group.rollCall();

  if (gatewayId !== undefined && gatewayId !== self) {
    const known = group.status().peers.map((peer) => peer.gatewayId);
    if (!known.includes(gatewayId))
      throw new Error(`the other gateways of the group are: ${known.join(', ') || 'none'}`);
    if (present.includes(gatewayId))
      throw new Error(`${gatewayId} is running: retire it there, so that its sessions move`);
    const deletedQueues = await upstream.deleteQueuesOf(gatewayId);
    group.expel(gatewayId);
    return { gatewayId, sessions: 0, deletedQueues, remaining: [] };
  }

  if (present.length === 0 && [...mqtt.devices()].some(({ isPersistent }) => isPersistent)) {
    throw new Error('no other gateway of the group answers, so its sessions have nowhere to go');
  }
  const { sessionsGiven } = group.status();
  mqtt.setRetiring(true);
  try {
    group.moveOut();
    await untilNone(monitor.clock, () => group.unsettled, 'sessions or commands wait for another gateway');
    await untilNone(monitor.clock, () => upstream.unsent, 'messages wait for the upstream');
  } catch (error) {
    mqtt.setRetiring(false);
    throw error;
  }
  await Promise.all([amqp.close(), bridges.close()]);
  group.leave();
  await untilNone(monitor.clock, () => upstream.unsent, 'messages wait for the upstream; restart the gateway');
  const deletedQueues = await upstream.deleteQueuesOf(self);
  broker.router.queue(GROUP_INBOX).purge();
  const remaining = [...broker.router.queues.values()].flatMap(({ name, depth }) =>
    depth > 0 ? { queue: name, depth } : [],
  );
  return { gatewayId: self, sessions: group.status().sessionsGiven - sessionsGiven, deletedQueues, remaining };
}

async function untilNone(clock: Clock, count: () => number, what: string): Promise<void> {
  const left = await awaitDrain(clock, count, MAX_STALL_MS);
  if (left > 0) throw new Error(`${left} ${what}`);
}
