// Figures and outcomes for people to read. The commands use these too, so nothing here may touch the DOM.

import type {
  BodyPreview,
  ConsumerAnswer,
  DeviceAnswer,
  ExplainAnswer,
  PurgeAnswer,
  QueueAnswer,
  ReloadAnswer,
  RetainedAnswer,
  RetainedDeleteAnswer,
  RetainedPage,
  SendAnswer,
} from '../answers.js';

const WHOLE = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const SMALL = new Intl.NumberFormat('en', { maximumSignificantDigits: 2 });
const BYTE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];

const PROTOCOLS = new Map<number | undefined, string>([
  [3, '3.1'],
  [4, '3.1.1'],
  [5, '5'],
]);

/** `meter-2` comes before `meter-10`. */
export const compareNames = new Intl.Collator('en', { numeric: true }).compare;

/** How a name matches what was searched for, in any case. */
export function matchRank(name: string | undefined, search: string): 'exact' | 'part' | undefined {
  const [held, wanted] = [name?.toLowerCase(), search.toLowerCase()];
  return held === wanted ? 'exact' : held?.includes(wanted) ? 'part' : undefined;
}

export function formatCount(count: number): string {
  return WHOLE.format(count);
}

/** `1 queue`, `2 queues`. */
export function formatAmount(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function formatRate(perSecond: number): string {
  if (Number.isNaN(perSecond)) return '–';
  if (perSecond > 0 && perSecond < 0.995) return `${SMALL.format(perSecond)}/s`;
  return `${perSecond > 0 && perSecond < 9.95 ? perSecond.toFixed(1) : formatCount(perSecond)}/s`;
}

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), BYTE_UNITS.length - 1);
  const amount = bytes / 1024 ** power;
  return `${power > 0 && amount < 10 ? amount.toFixed(1) : formatCount(amount)} ${BYTE_UNITS[power]}`;
}

export function formatDuration(ms: number): string {
  const seconds = Math.max(Math.floor(ms / 1000), 0);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds}s`;
  if (hours === 0) return `${minutes}m ${seconds % 60}s`;
  return hours < 24 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

/** AMQP's timestamps are in seconds, but many clients send milliseconds, and some finer units still. */
export function formatTimestamp(timestamp: number): string | undefined {
  const scale = [1000, 1, 1e-3, 1e-6].find((factor) => timestamp * factor < 1e14);
  return scale === undefined ? undefined : new Date(timestamp * scale).toLocaleString();
}

export function formatSentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? '' : '.');
}

export function formatBody({ encoding, data, truncated, size }: BodyPreview): string {
  return `${encoding === 'base64' ? 'base64:' : ''}${data}${truncated ? `… (${formatBytes(size)})` : ''}`;
}

export function formatExchange(name: string): string {
  return name === '' ? '(default)' : name;
}

export function formatReload({ changes }: ReloadAnswer): string[] {
  return changes.length > 0
    ? ['Reloaded:', ...changes.map((change) => `  ${change}`)]
    : ['Reloaded. Nothing has changed.'];
}

export function formatWaiting(queue: QueueAnswer): string {
  return formatCount(queue.depth) + formatDelayed(queue);
}

/** Follows a figure of the waiting messages, which leaves out those in a retry delay. */
export function formatDelayed({ delayed }: QueueAnswer): string {
  return delayed > 0 ? ` + ${formatCount(delayed)} delayed` : '';
}

export function formatPurging({ name, depth, delayed, bytes, unacked, isProxy }: QueueAnswer): string {
  const size = delayed > 0 ? `${formatCount(delayed)} delayed for a retry` : formatBytes(bytes);
  const held = unacked > 0 ? ` The ${formatCount(unacked)} that consumers hold will stay.` : '';
  const staying = isProxy ? ' It lives on the upstream, and what is there will stay.' : held;
  return `This deletes ${formatAmount(depth + delayed, 'message')} (${size}) from queue ${name} for good.${staying}`;
}

export function formatPurged({ queue, purged }: PurgeAnswer): string {
  return `Purged ${formatAmount(purged, 'message')} from ${queue}.`;
}

export function formatClosing({ connectionName, address, unacked }: ConsumerAnswer): string {
  const connection = `the connection ${connectionName === undefined ? '' : `${connectionName} `}from ${address}`;
  return `This closes ${connection}, with all its consumers, and requeues the ${formatAmount(unacked, 'message')} that this one holds.`;
}

export function describeDevice(device: DeviceAnswer, now: number): [label: string, text: string][] {
  const { isOnline, isPersistent, queued, queuedBytes, missed } = device;
  const rows: [string, string | undefined][] = [
    ['state', `${isOnline ? 'online' : 'offline'} for ${formatDuration(now - device.since)}`],
    ['session', isPersistent ? 'persistent' : isOnline ? 'ends with its connection' : 'ended with its connection'],
    ['user', device.username],
    ['address', device.address],
    ['MQTT', PROTOCOLS.get(device.protocolVersion)],
    ['last active', `${formatDuration(now - device.lastActiveAt)} ago`],
    ['last left', device.leftBecause],
    ['published', formatCount(device.published)],
    ['backlog', `${formatAmount(queued, 'message')} (${formatBytes(queuedBytes)})`],
    ['missed', missed > 0 ? `${formatAmount(missed, 'message')}, for which its session had no room` : undefined],
  ];
  return rows.filter((row): row is [string, string] => row[1] !== undefined);
}

export function formatForgetting({ clientId, isOnline, subscriptions, queued, queuedBytes }: DeviceAnswer): string {
  const held = `${formatAmount(subscriptions, 'subscription')} and ${formatAmount(queued, 'waiting message')}`;
  return `This ${isOnline ? 'disconnects and ' : ''}deletes the session of ${clientId}, with ${held} (${formatBytes(queuedBytes)}).`;
}

export function describeRetained({ qos, clientId, expiresAt, body }: RetainedAnswer): [label: string, text: string][] {
  return [
    ['from', clientId ?? 'a command'],
    ['QoS', `${qos}`],
    ['expires', expiresAt === undefined ? 'never' : new Date(expiresAt).toISOString()],
    ['size', formatBytes(body.size)],
  ];
}

export function formatDeleting({ total, bytes }: RetainedPage, filter: string): string {
  return `This deletes ${formatAmount(total, 'retained message')} (${formatBytes(bytes)}) on ${filter} for good.`;
}

export function formatDeleted({ deleted }: RetainedDeleteAnswer): string {
  return `Deleted ${formatAmount(deleted, 'retained message')}.`;
}

export function formatSent({ queues, refused }: SendAnswer): string {
  const full = refused.length > 0 ? ` These are full, and refused it: ${refused.join(', ')}.` : '';
  const none = refused.length > 0 ? 'No queue took it.' : 'No binding matches, so it was dropped.';
  return (queues.length > 0 ? `Sent to ${queues.join(', ')}.` : none) + full;
}

/** What becomes of a publish, in sentences. */
export function describeOutcome({
  refusal,
  rules,
  queues,
  subscribers,
  subscriberCount,
  retained,
}: ExplainAnswer): string[] {
  if (refusal !== undefined) return [`It is denied: ${refusal}.`];
  const more = subscriberCount > subscribers.length ? ', …' : '';
  const overflows = rules.flatMap(({ messages = [] }) => messages.flatMap((message) => message.overflows ?? []));
  return [
    `It reaches ${formatAmount(queues.length, 'queue')}${queues.length > 0 ? `: ${queues.join(', ')}` : ''}.`,
    ...rules.flatMap(({ name, result, reason }) =>
      result === 'rejected' ? `Rule ${name} rejects it: ${reason}.` : [],
    ),
    ...overflows.map(
      ({ queue, instead }) => `Queue ${queue} is full, so that copy goes to ${instead.join(', ') || 'no queue'}.`,
    ),
    ...(subscriberCount > 0
      ? [`It reaches ${formatAmount(subscriberCount, 'subscriber')}: ${subscribers.join(', ')}${more}.`]
      : []),
    ...(retained ? [retained === 'stored' ? 'It is retained.' : 'It clears what is retained on its topic.'] : []),
  ];
}

/** The address of a page of the dashboard. */
export function pageHref(page: string, query: Record<string, string>): string {
  return `#${page}?${new URLSearchParams(query)}`;
}

export function queueHref(name: string): string {
  return pageHref('queues', { name });
}

/** The API's path for something that has a name, which goes in the query since not every name can be in a path. */
export function named(collection: string, name: string, part = '', query: Record<string, string> = {}): string {
  return `${collection}/-${part && `/${part}`}?${new URLSearchParams({ name, ...query })}`;
}

/** `rejected` or `unrouted`, for the two queues that hold what is set aside. */
export function setAsideKind(queue: string): string | undefined {
  return /^causeway\.(rejected|unrouted)$/.exec(queue)?.[1];
}

/** As one word of a shell's command. */
export function shellQuoted(text: string): string {
  return /^[\w.:/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
