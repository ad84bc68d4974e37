import type { ConsumerAnswer } from '../answers.js';
import { actionButton } from './actions.js';
import { api } from './api.js';
import { card, el } from './dom.js';
import { formatClosing, formatCount, formatDuration, named, queueHref } from './format.js';
import { Pager, type Turn } from './pager.js';
import { Table } from './table.js';
import type { View } from './view.js';

/** The AMQP consumers of one queue, or of all. Those that have held a message longest come first. */
export class ConsumerList implements View {
  readonly title: string;
  readonly element: HTMLElement;
  readonly #queue: string | undefined;
  readonly #table = new Table<ConsumerAnswer>(
    [
      { title: 'Connection', look: 'name', text: ({ connectionName }) => connectionName ?? '(no name)' },
      { title: 'Queue', look: 'name', text: ({ queue }) => queue, href: ({ queue }) => queueHref(queue) },
      { title: 'User', look: 'name', text: ({ username }) => username ?? '' },
      { title: 'Address', look: '', text: ({ address }) => address },
      { title: 'Prefetch', look: 'number', text: ({ prefetch }) => (prefetch > 0 ? formatCount(prefetch) : 'any') },
      { title: 'Holds', look: 'number', text: ({ unacked }) => formatCount(unacked) },
      { title: 'For', look: 'number', text: ({ heldMs }) => (heldMs === undefined ? '' : formatDuration(heldMs)) },
    ],
    ({ id, queue }) => `${id} ${queue}`,
    { tools: (current) => [actionButton('Close', () => this.#close(current()))] },
  );
  readonly #pager = new Pager(50, this.#table.element, (turn) => this.#draw(turn));
  #consumers: readonly ConsumerAnswer[] = [];

  constructor(queue: string | undefined) {
    this.#queue = queue;
    this.title = queue === undefined ? 'Consumers' : `Consumers of ${queue}`;
    this.element = card(this.title, [], el('div', {}, this.#table.element, this.#pager.element));
  }

  async refresh(): Promise<void> {
    const query = new URLSearchParams(this.#queue === undefined ? {} : { queue: this.#queue });
    this.#consumers = await api<ConsumerAnswer[]>(`consumers?${query}`);
    this.#draw();
  }

  #draw(turn?: Turn): void {
    const total = this.#consumers.length;
    const offset = this.#pager.offsetFor(turn, total);
    const shown = this.#consumers.slice(offset, offset + this.#pager.size);
    this.#table.show(shown);
    this.#pager.show(offset, shown.length, total, 'No AMQP client consumes.');
  }

  async #close(consumer: ConsumerAnswer): Promise<string | undefined> {
    if (!confirm(`${formatClosing(consumer)} Go ahead?`)) return undefined;
    await api(named('consumers', String(consumer.id), 'close'), {});
    await this.refresh();
    return `Closed the connection from ${consumer.address}.`;
  }
}
