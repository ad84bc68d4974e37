import { REJECTED_QUEUE, UNROUTED_QUEUE } from '../broker/specs.js';
import type { StatusAnswer, UpstreamAnswer } from './answers.js';
import type { GatewayAccess } from './gateway-access.js';
import { oldestAt } from './queues.js';

/**
 * Why the gateway should get no traffic. An upstream outage is no reason, since the outboxes are there to bridge it.
 * Anyone may read these, so they name no queue.
 */
export function readinessProblems({ store, broker, mqtt }: GatewayAccess): string[] {
  const problems: string[] = [];
  if (store.pressure === 'full') problems.push('the store is full or cannot be written');
  if (mqtt.isRetiring) problems.push('the gateway is retiring or has retired');
  let damaged = 0;
  for (const queue of broker.router.queues.values()) if (queue.isDamaged) damaged++;
  if (damaged > 0) problems.push(damaged === 1 ? 'a queue is damaged' : `${damaged} queues are damaged`);
  return problems;
}

export function describeStatus(gateway: GatewayAccess, startedAt: number): StatusAnswer {
  const { router, monitor, setAside } = gateway.broker;
  const totals = {
    queues: router.queues.size,
    depth: 0,
    unacked: 0,
    bytes: 0,
    rejected: router.queue(REJECTED_QUEUE).depth,
    unrouted: router.queue(UNROUTED_QUEUE).depth,
  };
  for (const queue of router.queues.values()) {
    totals.depth += queue.depth;
    totals.unacked += queue.unacked;
    totals.bytes += queue.backlog.bytes;
  }
  return {
    now: monitor.clock.wall(),
    startedAt: monitor.clock.toWall(startedAt),
    uptimeMs: monitor.clock.now() - startedAt,
    refusedReload: gateway.reloader.refusal,
    problems: readinessProblems(gateway),
    mqtt: gateway.mqtt.counts,
    amqp: gateway.amqp.counts,
    totals,
    store: {
      pressure: gateway.store.pressure,
      damagedRecords: gateway.store.damagedRecords,
      ...gateway.store.space,
    },
    setAside: { bytes: setAside.bytes, maxBytes: setAside.maxBytes, fullShares: setAside.fullShares },
    memoryBytes: process.memoryUsage.rss(),
    upstream: describeUpstream(gateway),
    group: gateway.mqtt.group?.status() ?? null,
    bridges: gateway.bridges.status(),
    drops: Object.fromEntries(monitor.drops),
    limitHits: Object.fromEntries(monitor.limitHits),
  };
}

function describeUpstream({ upstream, broker }: GatewayAccess): UpstreamAnswer | null {
  const status = upstream.status();
  if (!status) return null;
  const now = broker.monitor.clock.now();
  const outboxes = status.outboxes.flatMap(({ exchange, queue: name }) => {
    const queue = broker.router.queues.get(name);
    if (!queue) return [];
    return { exchange, queue: name, depth: queue.depth + queue.unacked, ageMs: now - (oldestAt(queue) ?? now) };
  });
  return { ...status, outboxes };
}
