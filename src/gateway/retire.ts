import { GROUP_INBOX } from '../broker/group-queues.js';
import type { Clock } from '../monitor/clock.js';
import type { Parts } from './parts.js';

/** It gives up on a step that has made no progress for this long. */
const PATIENCE_MS = 20_000;
const POLL_MS = 20;

export interface Retirement {
  readonly gatewayId: string;
  /** How many were handed over. */
  readonly sessions: number;
  readonly deletedQueues: readonly string[];
  /** The queues of this gateway's own that still hold messages. */
  readonly remaining: readonly { readonly queue: string; readonly depth: number }[];
}

/**
 * Takes this gateway out of its group for good, or with `gatewayId` one that is gone.
 * @throws with what to do. Until its sessions have moved, the gateway then goes back to work.
 */
export async function retire(parts: Parts, gatewayId?: string): Promise<Retirement> {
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
  for (let least = Infinity, until = 0, left = count(); left > 0; left = count()) {
    if (left < least) [least, until] = [left, clock.now() + PATIENCE_MS];
    else if (clock.now() >= until) throw new Error(`${left} ${what}`);
    await clock.sleep(POLL_MS);
  }
}
