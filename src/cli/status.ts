import type { BridgeAnswer, Counts, UpstreamAnswer } from '../admin/answers.js';
import {
  compareNames,
  formatAmount,
  formatBytes,
  formatCount,
  formatDuration,
  formatRate,
  formatWaiting,
} from '../admin/dashboard/format.js';
import { type LiveQueue, Sampler, type Snapshot } from '../admin/dashboard/snapshot.js';
import { type Trouble, troublesOf } from '../admin/dashboard/troubles.js';
import type { GatewayClient } from './gateway-client.js';
import { labelled, type OutputOptions, paint, print, printable, table } from './terminal.js';
import { sleep } from './timers.js';

/** Rates come from two readings this far apart. */
const SAMPLE_MS = 1000;
const MAX_TROUBLES_SHOWN = 20;

export async function showStatus(client: GatewayClient, options: OutputOptions): Promise<void> {
  const sampler = new Sampler((path) => client.ask(path));
  await sampler.take();
  await sleep(SAMPLE_MS);
  const snapshot = await sampler.take();
  const { status, ...rest } = snapshot;
  const answer = { ...status, ...rest, troubles: troublesOf(snapshot) };
  print(answer, options, () => describe(client.url, snapshot));
  if (status.problems.length > 0) process.exitCode = 1;
}

function describe(url: string, snapshot: Snapshot): string[] {
  const { status, perSecond, queues } = snapshot;
  const { mqtt, amqp, store, problems } = status;
  const health =
    problems.length > 0 ? paint('red', `not ready: ${printable(problems.join('; '))}`) : paint('green', 'ready');
  const sessions = `${formatAmount(mqtt.sessions, 'session')}, ${formatCount(mqtt.retained)} retained`;
  return [
    `Causeway at ${url} is ${health} (up ${formatDuration(status.uptimeMs)})`,
    '',
    labelled(
      'MQTT',
      `${formatAmount(mqtt.connections, 'device')} online, ${sessions}, ${formatRate(perSecond.mqtt)} in`,
    ),
    labelled('AMQP', `${formatAmount(amqp.connections, 'connection')}, ${formatRate(perSecond.amqp)} in`),
    labelled('Store', `${formatBytes(store.fileBytes)}, with ${formatBytes(store.freeBytes)} free`),
    ...describeUpstream(status.upstream),
    ...describeGroup(status.group),
    ...status.bridges.map(describeBridge),
    ...describeCounts('Dropped', status.drops),
    ...describeCounts('Limits', status.limitHits),
    '',
    ...describeQueues(queues),
    ...describeTroubles(troublesOf(snapshot)),
  ];
}

function describeTroubles(troubles: readonly Trouble[]): string[] {
  if (troubles.length === 0) return [];
  const lines = troubles
    .slice(0, MAX_TROUBLES_SHOWN)
    .flatMap(({ tone, text, command }) => [
      paint(tone === 'bad' ? 'red' : 'yellow', text.split('\n').map(printable).join('\n    ')),
      ...(command === undefined ? [] : [`    ${printable(command)}`]),
    ]);
  const more = troubles.length - MAX_TROUBLES_SHOWN;
  return ['', ...lines, ...(more > 0 ? [`And ${formatCount(more)} more, which --json lists.`] : [])];
}

function describeCounts(label: string, counts: Counts): string[] {
  return Object.entries(counts).map(([name, count], index) =>
    labelled(index ? '' : label, `${name}: ${formatCount(count)}`),
  );
}

function describeBridge({ name, url, version, counts }: BridgeAnswer): string {
  const state = version === null ? 'connecting' : `connected with MQTT ${version}`;
  return labelled(
    'Bridge',
    `${name}: ${url} ${state}, ${formatCount(counts.received)} in, ${formatCount(counts.sent)} out`,
  );
}

function describeGroup(group: Snapshot['status']['group']): string[] {
  if (!group) return [];
  const peers = group.peers.map(({ gatewayId, isSilent }) => (isSilent ? `${gatewayId} (silent)` : gatewayId));
  return [labelled('Group', `${group.gatewayId} in ${group.name}, with ${peers.join(', ') || 'no other gateway'}`)];
}

function describeUpstream(upstream: UpstreamAnswer | null): string[] {
  if (!upstream) return [labelled('Upstream', 'none')];
  const waiting = upstream.outboxes.filter(({ depth }) => depth > 0);
  return [
    labelled('Upstream', `${upstream.url} ${upstream.state}, ${formatCount(upstream.counts.forwarded ?? 0)} forwarded`),
    ...waiting.map(({ exchange, depth, ageMs }) =>
      labelled('', `${formatCount(depth)} to send to ${exchange}, the oldest for ${formatDuration(ageMs)}`),
    ),
  ];
}

function describeQueues(queues: readonly LiveQueue[]): string[] {
  const rows = queues
    .toSorted((a, b) => compareNames(a.name, b.name))
    .map((queue) => [
      queue.name + (queue.damaged ? ' (damaged)' : ''),
      formatWaiting(queue),
      formatBytes(queue.bytes),
      formatCount(queue.unacked),
      formatCount(queue.consumers),
      formatRate(queue.inPerSecond),
      formatRate(queue.outPerSecond),
    ]);
  return table(['QUEUE', '>WAITING', '>SIZE', '>UNACKED', '>CONSUMERS', '>IN', '>OUT'], rows);
}
