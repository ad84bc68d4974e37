// What is wrong, in words, and where to mend it. The overview and the `status` command both list these.

import {
  formatAmount,
  formatBytes,
  formatDuration,
  formatRate,
  formatSentence,
  pageHref,
  queueHref,
  setAsideKind,
  shellQuoted,
} from './format.js';
import type { LiveQueue, Snapshot } from './snapshot.js';

/** A message that is held this long counts as stuck: soon if nothing else is acknowledged, and otherwise later. */
const STUCK_MS = { idle: 10_000, busy: 5 * 60_000 };
const LOW_DISK_SHARE = 0.05;

export interface Trouble {
  /** `bad`: messages are being lost, refused or set aside. `warn`: they are held up. */
  readonly tone: 'bad' | 'warn';
  readonly text: string;
  /** The node of the graph that it is about, such as `queue orders`. */
  readonly node?: string;
  /** The page of the dashboard that has the remedy, and the command that does. */
  readonly link?: readonly [label: string, href: string];
  readonly command?: string;
}

/** The worst come first. */
export function troublesOf(snapshot: Snapshot): Trouble[] {
  const outboxes = new Set(snapshot.status.upstream?.outboxes.map(({ queue }) => queue));
  const troubles = [
    ...ofGateway(snapshot),
    ...ofSetAside(snapshot),
    ...snapshot.queues.flatMap((queue) => [...ofQueue(queue, outboxes.has(queue.name))]),
  ];
  return troubles.sort((a, b) => Number(b.tone === 'bad') - Number(a.tone === 'bad'));
}

/** The worst tone of each node that is in trouble. */
export function tonesOf(troubles: readonly Trouble[]): Map<string | undefined, Trouble['tone']> {
  return new Map(troubles.toReversed().map(({ node, tone }) => [node, tone]));
}

function* ofGateway({ status, ongoing }: Snapshot): Generator<Trouble> {
  const { store, upstream, refusedReload } = status;
  const largest = { link: ['See the largest queues', pageHref('queues', { sort: 'Size' })] } as const;
  if (store.pressure === 'full') {
    const text =
      'The store is full or cannot be written, so publishers are stopped. Free disk space, or drain a queue.';
    yield { tone: 'bad', text, ...largest };
  } else if (store.freeBytes < store.diskBytes * LOW_DISK_SHARE) {
    yield { tone: 'warn', text: `The disk has only ${formatBytes(store.freeBytes)} left.`, ...largest };
  }
  if (store.damagedRecords > 0) {
    const text = `The store had ${formatAmount(store.damagedRecords, 'damaged record')}, which the log names. Check the disk.`;
    yield { tone: 'bad', text };
  }
  if (refusedReload !== undefined) {
    const text = `The configuration file was refused, so the older one still runs. Mend it and reload.\n${refusedReload}`;
    yield { tone: 'warn', text, command: 'causeway reload' };
  }
  if (upstream && (upstream.state !== 'connected' || upstream.problems.length > 0)) {
    const depth = upstream.outboxes.reduce((sum, outbox) => sum + outbox.depth, 0);
    const summary = `The upstream is ${upstream.state}, with ${formatAmount(depth, 'message')} kept here for it.`;
    const [first] = upstream.outboxes.toSorted((a, b) => b.depth - a.depth);
    yield {
      tone: 'warn',
      text: [summary, ...upstream.problems.map(formatSentence)].join('\n'),
      ...(first && { node: `queue ${first.queue}`, link: ['See what waits', queueHref(first.queue)] as const }),
    };
  }
  for (const { name, url, isConnected, problems } of status.bridges) {
    if (isConnected && problems.length === 0) continue;
    const summary = `Bridge ${name} is ${isConnected ? '' : 'not '}connected to ${url}.`;
    yield { tone: isConnected ? 'bad' : 'warn', text: [summary, ...problems.map(formatSentence)].join('\n') };
  }
  for (const { name, perSecond } of ongoing.drops) {
    yield { tone: 'bad', text: `Messages are being discarded at ${formatRate(perSecond)}: ${name}. The log has more.` };
  }
  for (const { name } of ongoing.limitHits) {
    yield { tone: 'warn', text: `Clients are reaching the limit ${name}. The log names them.` };
  }
}

function* ofSetAside({ status: { totals, setAside }, rules }: Snapshot): Generator<Trouble> {
  const rejected = { link: ['See why, and replay', queueHref('causeway.rejected')] } as const;
  if (setAside.bytes >= setAside.maxBytes || setAside.fullShares.length > 0) {
    const whose = setAside.bytes >= setAside.maxBytes ? 'anyone' : setAside.fullShares.slice(0, 5).join(', ');
    const text = `causeway.rejected has no more room for ${whose}, so publishes that would fail are held back. Replay or discard what it holds.`;
    yield { tone: 'bad', text, ...rejected, command: 'causeway replay --list' };
  }
  for (const { name, isFailing } of rules) {
    if (isFailing)
      yield { tone: 'bad', text: `Rule ${name} is rejecting publishes.`, node: `rule ${name}`, ...rejected };
  }
  if (totals.rejected > 0) {
    const text = `${formatAmount(totals.rejected, 'message')} could not be handled, and ${totals.rejected === 1 ? 'is' : 'are'} set aside.`;
    yield { tone: 'bad', text, node: 'queue causeway.rejected', ...rejected, command: 'causeway replay --list' };
  }
  if (totals.unrouted > 0) {
    yield {
      tone: 'warn',
      text: `No rule, binding or subscriber wanted ${formatAmount(totals.unrouted, 'message')}.`,
      node: 'queue causeway.unrouted',
      link: ['See them, and replay', queueHref('causeway.unrouted')],
      command: 'causeway replay unrouted --list',
    };
  }
}

function* ofQueue(queue: LiveQueue, isOutbox: boolean): Generator<Trouble> {
  const { name, depth, unacked, heldMs = 0, deadLetterExchange, overflowPerSecond, expiredPerSecond } = queue;
  const here = { node: `queue ${name}`, link: ['Open the queue', queueHref(name)] } as const;
  const consumers = {
    ...here,
    link: ['See its consumers', pageHref('consumers', { queue: name })],
    command: `causeway consumers ${quoted(name)}`,
  } as const;
  const isKept = deadLetterExchange !== undefined;
  if (queue.damaged) {
    const text = `Queue ${name} is damaged, and delivers nothing. Restore a backup, repair the store, or purge it.`;
    yield { tone: 'bad', text, ...here, command: `causeway purge ${quoted(name)}` };
  }
  if (queue.counts.damaged > 0) {
    const text = `Queue ${name} lost ${formatAmount(queue.counts.damaged, 'message')} to damage in the store.`;
    yield { tone: 'bad', text, ...here };
  }
  if (overflowPerSecond > 0) {
    const text = `Queue ${name} is full, and ${isKept ? 'dead-letters' : 'discards'} or refuses ${formatRate(overflowPerSecond)}. Consume faster, or raise its maxLength or maxLengthBytes.`;
    yield { tone: isKept ? 'warn' : 'bad', text, ...here };
  }
  if (expiredPerSecond > 0 && !isKept) {
    yield {
      tone: 'bad',
      text: `Messages expire unread in queue ${name}, at ${formatRate(expiredPerSecond)}.`,
      ...here,
    };
  }
  // A queue that is there to delay messages has no consumer by design.
  const isRead = !isOutbox && !queue.isProxy && !setAsideKind(name) && !(queue.isTimed && isKept);
  if (isRead && depth > 0 && queue.consumers === 0) {
    const text = `Queue ${name} has no consumer for its ${formatAmount(depth, 'message')}. Start its consumer, or purge it.`;
    yield { tone: 'warn', text, ...here };
  }
  if (heldMs >= (queue.ackedPerSecond === 0 ? STUCK_MS.idle : STUCK_MS.busy)) {
    const text = `A consumer of queue ${name} has held a message for ${formatDuration(heldMs)} without acknowledging it. In all, ${formatAmount(unacked, 'message')} ${unacked === 1 ? 'is' : 'are'} held.`;
    yield { tone: 'warn', text, ...consumers };
  } else if (
    isRead &&
    queue.consumers > 0 &&
    queue.inPerSecond > 0 &&
    depth > 1000 &&
    queue.inPerSecond > 1.5 * queue.outPerSecond
  ) {
    const text = `Queue ${name} fills at ${formatRate(queue.inPerSecond)}, and its consumers take only ${formatRate(queue.outPerSecond)}.`;
    yield { tone: 'warn', text, ...consumers };
  }
}

/** A name as a command's argument, where a leading dash would be read as an option. */
function quoted(name: string): string {
  return `${name.startsWith('-') ? '-- ' : ''}${shellQuoted(name)}`;
}
