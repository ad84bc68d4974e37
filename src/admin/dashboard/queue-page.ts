import type { PurgeAnswer, QueueDetail } from '../answers.js';
import { actionButton, reportFailure } from './actions.js';
import { type ApiError, api } from './api.js';
import { CauseList } from './cause-list.js';
import { Chart } from './chart.js';
import { ConsumerList } from './consumer-list.js';
import { card, el, fields, replaceIfChanged, setText } from './dom.js';
import {
  formatBytes,
  formatCount,
  formatDelayed,
  formatDuration,
  formatPurged,
  formatPurging,
  formatRate,
  named,
  setAsideKind,
} from './format.js';
import { MessageList } from './message-list.js';
import type { Snapshot } from './snapshot.js';
import { createTiles } from './tiles.js';
import { troublesOf } from './troubles.js';
import type { View } from './view.js';

/** One queue: its figures, its messages, its consumers and its definition. */
export class QueuePage implements View {
  readonly element: HTMLElement;
  readonly #messages: MessageList;
  readonly #causes: CauseList | undefined;
  readonly #consumers: ConsumerList;
  readonly #content: HTMLElement;
  readonly #notice = el('p', { class: 'notice', role: 'status' });
  readonly #purge = actionButton('Purge', () => this.#empty());
  readonly #tiles = createTiles();
  readonly #throughput = new Chart('Throughput', ['In', 'Out'], formatRate);
  readonly #depth = new Chart('Depth', ['Waiting', 'Unacknowledged'], formatCount);
  readonly #definition = el('div', { class: 'pair' });
  readonly #holder = el('div');
  #wasAway = false;

  constructor(readonly title: string) {
    const setAside = setAsideKind(title);
    const causes = setAside === undefined ? undefined : new CauseList(setAside, () => this.#messages.load());
    this.#causes = causes;
    this.#messages = new MessageList(title, causes && ((message) => causes.toolsFor(message)));
    this.#consumers = new ConsumerList(title);
    this.#content = el(
      'div',
      { class: 'view' },
      this.#tiles.parent,
      ...(causes ? [causes.element] : []),
      this.#messages.element,
      this.#consumers.element,
      el('div', { class: 'pair' }, this.#throughput.element, this.#depth.element),
      this.#definition,
    );
    const heading = el('h1', {}, el('a', { href: '#queues' }, 'Queues'), ' / ', el('bdi', {}, title));
    const header = el('header', { class: 'tools' }, heading, this.#purge);
    this.element = el('div', { class: 'view' }, header, this.#notice, this.#holder);
  }

  resume(): void {
    this.#wasAway = true;
    if (this.#content.isConnected) reportFailure(this.#messages.load());
  }

  show(snapshot: Snapshot): void {
    const queue = snapshot.queues.find(({ name }) => name === this.title);
    const troubles = troublesOf(snapshot).filter(({ node }) => node === `queue ${this.title}`);
    const gone = `There is no queue ${this.title}. It may have been deleted.`;
    setText(this.#notice, queue ? troubles.map(({ text }) => text).join('\n') : gone);
    this.#purge.hidden = !queue;
    if (!queue) this.#content.remove();
    else if (this.#content.parentNode === null) this.#holder.append(this.#content);
    const isAfterGap = this.#wasAway || !queue || Number.isNaN(queue.inPerSecond);
    this.#wasAway = false;
    if (!queue) return;
    this.#causes?.show(snapshot);
    this.#throughput.add(snapshot.status.now, queue.lastRates, isAfterGap, [queue.inPerSecond, queue.outPerSecond]);
    this.#depth.add(snapshot.status.now, [queue.depth, queue.unacked], isAfterGap);
  }

  async refresh({ status }: Snapshot): Promise<void> {
    if (this.#content.parentNode === null) return;
    try {
      const queue = await api<QueueDetail>(named('queues', this.title));
      this.#describe(queue, status.now);
      await Promise.all([this.#consumers.refresh(), this.#messages.isBehind(queue.depth) && this.#messages.load()]);
    } catch (error) {
      // The next snapshot says that it is gone.
      if ((error as ApiError).status !== 404) throw error;
    }
  }

  async #empty(): Promise<string | undefined> {
    if (!confirm(`${formatPurging(await api<QueueDetail>(named('queues', this.title)))} Go ahead?`)) return undefined;
    const answer = await api<PurgeAnswer>(named('queues', this.title, 'purge'), {});
    await this.#messages.load();
    return formatPurged(answer);
  }

  #describe(queue: QueueDetail, now: number): void {
    const { counts, oldestAt } = queue;
    this.#tiles.show([
      { label: 'Waiting', value: formatCount(queue.depth), note: formatBytes(queue.bytes) + formatDelayed(queue) },
      { label: 'Oldest', value: oldestAt ? formatDuration(now - oldestAt) : '–', note: 'time in the queue' },
      { label: 'Consumers', value: formatCount(queue.consumers), note: `${formatCount(counts.acked)} acknowledged` },
      { label: 'Expired', value: formatCount(counts.expired), note: 'past their time to live' },
      { label: 'Overflowed', value: formatCount(counts.maxlen + counts.refused), note: 'dropped or refused' },
      { label: 'Nacked', value: formatCount(counts.rejected), note: 'and not requeued' },
    ]);
    replaceIfChanged(this.#definition, describeDefinition(queue));
  }
}

function describeDefinition({ bindings, bindingCount, durable, arguments: options }: QueueDetail): HTMLElement[] {
  const shown = `${bindings.length < bindingCount ? `first ${bindings.length} of ` : ''}${formatCount(bindingCount)}`;
  const rows = bindings.map(({ exchange, key, arguments: headers }) => {
    return [
      exchange,
      Object.keys(headers).length > 0 ? `${key} ${JSON.stringify(headers)}` : key || '(no key)',
    ] as const;
  });
  return [
    card('Bindings', [el('span', { class: 'muted' }, shown)], fields(rows)),
    card('Options', [], fields([['durable', durable], ...Object.entries(options)])),
  ];
}
