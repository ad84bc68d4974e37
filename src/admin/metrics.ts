// The rest of the gateway counts in plain numbers, which are read here when Prometheus asks. Labels name queues,
// exchanges, rules and reasons, and never a topic or a client, so that devices cannot make the series grow.

import { type Metric, Registry } from 'prom-client';
import type { Queue } from '../broker/queue.js';
import type { BridgeAnswer, Counts, StatusAnswer } from './answers.js';
import type { CommitTimes } from './commit-times.js';
import type { GatewayAccess } from './gateway-access.js';

const PREFIX = 'causeway_';
const SAMPLES_PER_STEP = 1000;
/** The two lines that begin a family, and must not be repeated within it. */
const HELP_AND_TYPE = /^.*\n.*\n/;
const QUEUE_DROPS = ['refused', 'rejected', 'expired', 'maxlen', 'purged', 'damaged'] as const;

interface Sample {
  readonly value: number;
  readonly labels?: Readonly<Record<string, string>>;
  readonly metricName?: string;
}

/** A name that ends in `_total` is a counter, and any other a gauge unless it says otherwise. */
type Family = readonly [name: string, help: string, samples: number | readonly Sample[], type?: 'histogram'];

/** The figures are read at one instant, and then written out over as many turns as it takes. */
export async function renderMetrics(gateway: GatewayAccess, status: StatusAnswer, commits: CommitTimes) {
  const families = [
    ...clientFamilies(status),
    ...routingFamilies(gateway, status),
    ...queueFamilies([...gateway.broker.router.queues.values()]),
    ...upstreamFamilies(status),
    ...groupFamilies(status),
    ...bridgeFamilies(status),
    ...processFamilies(status, commits),
  ];
  const parts: Buffer[] = [];
  for (const [suffix, help, samples, type = suffix.endsWith('_total') ? 'counter' : 'gauge'] of families) {
    const values = typeof samples === 'number' ? [{ value: samples }] : samples;
    for (let at = 0; at === 0 || at < values.length; at += SAMPLES_PER_STEP) {
      const step = values.slice(at, at + SAMPLES_PER_STEP);
      await gateway.broker.monitor.scheduler.run('send', [step.length].values());
      const text = await render({ name: PREFIX + suffix, help, type, values: step });
      parts.push(Buffer.from(at === 0 ? text : text.replace(HELP_AND_TYPE, '')));
    }
  }
  return { type: Registry.PROMETHEUS_CONTENT_TYPE, body: Buffer.concat(parts) };
}

function render(metric: { name: string; help: string; type: string; values: readonly Sample[] }): Promise<string> {
  const registry = new Registry();
  // The registry asks no more of a metric than this, and prom-client's own classes cannot take finished counts.
  registry.registerMetric({ name: metric.name, get: () => metric } as unknown as Metric);
  return registry.metrics();
}

function clientFamilies({ mqtt, amqp }: StatusAnswer): Family[] {
  return [
    ['mqtt_connections', 'Connected MQTT clients.', mqtt.connections],
    ['mqtt_sessions', 'MQTT sessions.', mqtt.sessions],
    ['mqtt_retained_messages', 'Retained messages.', mqtt.retained],
    ['mqtt_connects_total', 'MQTT connections accepted.', mqtt.connects],
    ['mqtt_received_total', 'Publishes from MQTT clients.', mqtt.received],
    ['mqtt_sent_total', 'Publishes to MQTT clients.', mqtt.sent],
    ['amqp_connections', 'Open AMQP connections.', amqp.connections],
    ['amqp_channels', 'Open AMQP channels.', amqp.channels],
    ['amqp_received_total', 'Publishes from AMQP clients.', amqp.received],
  ];
}

function routingFamilies(gateway: GatewayAccess, status: StatusAnswer): Family[] {
  const byRule = each('rule', gateway.rules());
  const byDownlink = each('rule', gateway.downlink());
  const byExchange = each('exchange', [...gateway.broker.router.exchanges.values()]);
  return [
    ['rule_matched_total', 'Publishes that a rule matched.', byRule((rule) => rule.matched)],
    ['rule_rejected_total', 'Publishes that a rule could not be applied to.', byRule((rule) => rule.rejected)],
    ['rule_filtered_total', 'Messages that dedupe, onChange or silence held back.', byRule((rule) => rule.filtered)],
    ['rule_alarms_total', 'Keys that went silent.', byRule((rule) => rule.alarms)],
    ['rule_keys', 'Keys that a rule remembers.', byRule((rule) => rule.keys)],
    ['downlink_sent_total', 'Commands that a downlink rule sent.', byDownlink((rule) => rule.sent)],
    ['exchange_received_total', 'Messages routed through an exchange.', byExchange((exchange) => exchange.received)],
    ['rejected_bytes', 'What causeway.rejected holds.', status.setAside.bytes],
    ['rejected_max_bytes', 'What causeway.rejected may hold.', status.setAside.maxBytes],
    [
      'rejected_full_shares',
      'Clients and queues that have used up their share of it.',
      status.setAside.fullShares.length,
    ],
    ['dropped_total', 'Messages discarded outside any queue.', labelled('reason', status.drops)],
    ['limit_reached_total', 'Times that a limit was reached.', labelled('limit', status.limitHits)],
  ];
}

function queueFamilies(queues: readonly Queue[]): Family[] {
  const byQueue = each('queue', queues);
  const drops = queues.flatMap(({ name, counts }) =>
    QUEUE_DROPS.map((reason) => ({ labels: { queue: name, reason }, value: counts[reason] })),
  );
  return [
    ['queue_depth', 'Messages waiting in a queue.', byQueue((queue) => queue.depth)],
    ['queue_bytes', 'Body bytes waiting in a queue.', byQueue((queue) => queue.backlog.bytes)],
    ['queue_unacked', 'Messages out with consumers.', byQueue((queue) => queue.unacked)],
    ['queue_delayed', 'Requeued messages that wait out a retry delay.', byQueue((queue) => queue.delayed)],
    ['queue_consumers', 'Consumers of a queue.', byQueue((queue) => queue.consumerCount)],
    ['queue_damaged', '1 if a queue cannot be read from the store.', byQueue((queue) => Number(queue.isDamaged))],
    ['queue_published_total', 'Messages that entered a queue.', byQueue((queue) => queue.counts.published)],
    ['queue_delivered_total', 'Deliveries, repeats included.', byQueue((queue) => queue.counts.delivered)],
    ['queue_acked_total', 'Messages acknowledged by consumers.', byQueue((queue) => queue.counts.acked)],
    ['queue_dropped_total', 'Messages that a queue refused, or lost unacknowledged. Dead letters count.', drops],
  ];
}

function groupFamilies({ group }: StatusAnswer): Family[] {
  if (!group) return [];
  return [
    ['group_peers', 'Other gateways of the group.', group.peers.length],
    ['group_silent_peers', 'Those of them that do not answer.', group.peers.filter((peer) => peer.isSilent).length],
    ['group_unclaimed_commands', 'Commands that wait for word from other gateways.', group.unclaimed],
    ['group_sessions_given_total', 'Sessions handed to other gateways.', group.sessionsGiven],
    ['group_sessions_taken_total', 'Sessions taken from other gateways.', group.sessionsTaken],
  ];
}

function upstreamFamilies({ upstream }: StatusAnswer): Family[] {
  if (!upstream) return [];
  const byOutbox = each(
    'exchange',
    upstream.outboxes.map((outbox) => ({ ...outbox, name: outbox.exchange })),
  );
  return [
    ['upstream_connected', '1 while connected to the upstream.', Number(upstream.state !== 'connecting')],
    ['upstream_blocked', '1 while the upstream blocks publishers.', Number(upstream.state === 'blocked')],
    ['upstream_problems', 'Problems that hold messages up.', upstream.problems.length],
    ['outbox_depth', 'Messages that the upstream has not confirmed.', byOutbox((outbox) => outbox.depth)],
    ['outbox_age_seconds', 'How long the oldest unsent message has waited.', byOutbox((outbox) => outbox.ageMs / 1000)],
    ...Object.entries(upstream.counts).map(([name, n]): Family => [`upstream_${name}_total`, `Upstream: ${name}.`, n]),
  ];
}

function bridgeFamilies({ bridges }: StatusAnswer): Family[] {
  if (bridges.length === 0) return [];
  const byBridge = each('bridge', bridges);
  const count = (name: keyof BridgeAnswer['counts']): Sample[] => byBridge(({ counts }) => counts[name]);
  return [
    ['bridge_connected', '1 while connected to the remote broker.', byBridge((bridge) => Number(bridge.isConnected))],
    [
      'bridge_problems',
      'Refused logins and filters, outages and lost sessions.',
      byBridge((bridge) => bridge.problems.length),
    ],
    ['bridge_received_total', 'Publishes taken in.', count('received')],
    ['bridge_sent_total', 'Commands that the remote broker acknowledged.', count('sent')],
    ['bridge_refused_total', 'Commands that the remote broker refused.', count('refused')],
    ['bridge_echoes_total', 'Commands that came back, and were left out.', count('echoes')],
    ['bridge_reconnects_total', 'Connections that were lost.', count('reconnects')],
    ['bridge_sessions_lost_total', 'Times that the remote broker had lost the session.', count('sessionsLost')],
  ];
}

function processFamilies({ store, problems, startedAt, memoryBytes }: StatusAnswer, commits: CommitTimes): Family[] {
  const { user, system } = process.cpuUsage();
  const histogram = 'store_commit_seconds';
  const commitSamples = [
    ...commits.buckets.map(({ maxSeconds, count }) => ({
      metricName: `${PREFIX}${histogram}_bucket`,
      labels: { le: maxSeconds === Infinity ? '+Inf' : String(maxSeconds) },
      value: count,
    })),
    { metricName: `${PREFIX}${histogram}_sum`, value: commits.sumSeconds },
    { metricName: `${PREFIX}${histogram}_count`, value: commits.count },
  ];
  return [
    ['ready', '1 while /readyz answers 200.', Number(problems.length === 0)],
    [histogram, 'How long a commit takes, with its fsync.', commitSamples, 'histogram'],
    ['store_file_bytes', 'The size of the store.', store.fileBytes],
    ['store_free_bytes', 'What the store can still write.', store.freeBytes],
    ['store_damaged_records_total', 'Records that failed their checksum.', store.damagedRecords],
    ['store_full', '1 while publishers are stopped because nothing can be stored.', Number(store.pressure === 'full')],
    ['process_start_time_seconds', 'When the gateway started.', startedAt / 1000],
    ['process_cpu_seconds_total', 'CPU time used.', (user + system) / 1e6],
    ['process_resident_memory_bytes', 'Resident memory, with the mapped pages of the store.', memoryBytes],
  ];
}

function each<T extends { readonly name: string }>(label: string, items: readonly T[]) {
  return (read: (item: T) => number): Sample[] =>
    items.map((item) => ({ labels: { [label]: item.name }, value: read(item) }));
}

function labelled(label: string, counts: Counts): Sample[] {
  return Object.entries(counts).map(([name, value]) => ({ labels: { [label]: name }, value }));
}
