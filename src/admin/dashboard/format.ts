// Figures and outcomes for people to read. The commands use these too, so nothing here may touch the DOM.

import type { BodyPreview, ConsumerAnswer, PurgeAnswer, QueueAnswer, ReloadAnswer, ReplayAnswer } from '../answers.js';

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

export function formatProtocol(version: number | undefined): string {
  return PROTOCOLS.get(version) ?? '';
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

export function formatReplay({ replayed, failed }: ReplayAnswer): string {
  const kept = failed > 0 ? ` ${formatAmount(failed, 'message')} failed again, and nothing was discarded.` : '';
  return `Replayed ${formatAmount(replayed, 'message')}.${kept}`;
}

export function formatReload({ changes }: ReloadAnswer): string[] {
  return changes.length > 0
    ? ['Reloaded:', ...changes.map((change) => `  ${change}`)]
    : ['Reloaded. Nothing has changed.'];
}

export function formatPurging({ name, depth, bytes, unacked }: QueueAnswer): string {
  const held = unacked > 0 ? ` The ${formatCount(unacked)} that consumers hold will stay.` : '';
  return `This deletes ${formatAmount(depth, 'message')} (${formatBytes(bytes)}) from queue ${name} for good.${held}`;
}

export function formatPurged({ queue, purged }: PurgeAnswer): string {
  return `Purged ${formatAmount(purged, 'message')} from ${queue}.`;
}

export function formatClosing({ connectionName, address, unacked }: ConsumerAnswer): string {
  const connection = `the connection ${connectionName === undefined ? '' : `${connectionName} `}from ${address}`;
  return `This closes ${connection}, with all its consumers, and requeues the ${formatAmount(unacked, 'message')} that this one holds.`;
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
