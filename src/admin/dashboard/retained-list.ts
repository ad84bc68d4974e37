import type { RetainedAnswer, RetainedDeleteAnswer, RetainedPage } from '../answers.js';
import { actionButton, reportFailure } from './actions.js';
import { api } from './api.js';
import { bodyView, describeBody } from './body.js';
import { button, card, el, fields, searchBox, setText } from './dom.js';
import { describeRetained, formatBytes, formatDeleted, formatDeleting, named } from './format.js';
import { Pager, type Turn } from './pager.js';
import type { View } from './view.js';

const TYPING_PAUSE_MS = 300;

/** The retained store. Listing it reads the disk, so it changes only when asked to. */
export class RetainedList implements View {
  readonly title = 'Retained';
  readonly #search = searchBox('A topic or filter, such as site/+/#', () => {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#find(), TYPING_PAUSE_MS);
  });
  readonly #notice = el('p', { class: 'notice', role: 'status' });
  readonly #age = el('span', { class: 'muted' });
  readonly #list = el('div', { class: 'messages' });
  readonly #pager: Pager = new Pager(50, this.#list, (turn) => this.#load(turn));
  readonly element = card(
    'Retained messages',
    [
      this.#age,
      this.#search,
      button('Refresh', () => reportFailure(this.#load())),
      actionButton('Delete all that match', () => this.#delete(this.#filter())),
    ],
    this.#notice,
    this.#list,
    this.#pager.element,
  );
  #timer: number | undefined;
  #loads = 0;

  async refresh(): Promise<void> {
    if (this.#loads === 0) this.#find();
  }

  #filter(): string {
    return this.#search.value.trim() || '#';
  }

  #find(): void {
    this.#load('First').catch((error: Error) => setText(this.#notice, error.message));
  }

  async #load(turn?: Turn): Promise<void> {
    const [load, filter] = [++this.#loads, this.#filter()];
    const ask = (offset: number) =>
      api<RetainedPage>(`retained?limit=${this.#pager.size}&${new URLSearchParams({ filter, offset: `${offset}` })}`);
    const page = await this.#pager.fetch(ask, turn);
    if (load !== this.#loads) return;
    setText(this.#notice, '');
    setText(this.#age, `As of ${new Date().toLocaleTimeString()}`);
    this.#list.replaceChildren(...page.items.map((message) => this.#describe(message)));
    this.#pager.show(page.offset, page.items.length, page.total, `Nothing is retained on ${filter}.`);
  }

  #describe(message: RetainedAnswer): HTMLElement {
    const { topic, body } = message;
    const summary = el(
      'summary',
      {},
      el('b', { class: 'name' }, topic),
      el('code', { class: 'excerpt' }, describeBody(body).slice(0, 200)),
      el('span', { class: 'muted' }, formatBytes(body.size)),
    );
    const remove = actionButton('Delete', () => this.#delete(topic));
    const content = bodyView(body, named('retained', topic, 'body'), 'retained.bin', [remove]);
    return el('details', {}, summary, fields(describeRetained(message)), content);
  }

  async #delete(filter: string): Promise<string | undefined> {
    const found = await api<RetainedPage>(`retained?limit=0&${new URLSearchParams({ filter })}`);
    if (!confirm(`${formatDeleting(found, filter)} Go ahead?`)) return undefined;
    const answer = await api<RetainedDeleteAnswer>(named('retained', filter, 'delete'), {});
    await this.#load();
    return formatDeleted(answer);
  }
}
