import type { DeviceAnswer, Page } from '../answers.js';
import { reportFailure } from './actions.js';
import { api } from './api.js';
import { card, searchBox, select } from './dom.js';
import { formatCount, formatDuration, pageHref } from './format.js';
import { Pager, type Turn } from './pager.js';
import type { Snapshot } from './snapshot.js';
import { Table } from './table.js';
import type { View } from './view.js';

const TYPING_PAUSE_MS = 150;

/** The gateway searches and pages, so the page never holds the whole fleet. */
export class DeviceList implements View {
  readonly title = 'Devices';
  readonly #search = searchBox('Find a client id, user or address', () => this.#restart());
  readonly #state = select('State', { all: 'All', online: 'Online', offline: 'Offline' }, () => this.#restart());
  readonly #sort = select('Order', { id: 'By client id', backlog: 'By backlog' }, () => this.#restart());
  readonly #table = new Table<DeviceAnswer>(
    [
      {
        title: 'Client id',
        look: 'name',
        text: (device) => device.clientId,
        href: ({ clientId }) => pageHref('devices', { id: clientId }),
      },
      {
        title: 'State',
        look: (device) => (device.isOnline ? 'badge good' : 'badge'),
        text: (device) => (device.isOnline ? 'online' : 'offline'),
      },
      { title: 'User', look: 'name', text: (device) => device.username ?? '' },
      { title: 'Address', look: '', text: (device) => device.address ?? '' },
      { title: 'Idle', look: 'number', text: (device) => formatDuration(this.#now - device.lastActiveAt) },
      { title: 'Last left', look: '', text: (device) => device.leftBecause ?? '' },
      { title: 'Published', look: 'number', text: (device) => formatCount(device.published) },
      { title: 'Subscriptions', look: 'number', text: (device) => formatCount(device.subscriptions) },
      { title: 'Backlog', look: 'number', text: (device) => formatCount(device.queued) },
      { title: 'Missed', look: 'number', text: (device) => formatCount(device.missed) },
    ],
    ({ clientId }) => clientId,
  );
  readonly #pager: Pager = new Pager(50, this.#table.element, (turn) => this.#load(turn));
  readonly element = card('Devices', [this.#state, this.#sort, this.#search], this.#table.element, this.#pager.element);
  #now = 0;
  #timer: number | undefined;
  /** Counts what the user asks for, so that a late answer to something older is dropped. */
  #asked = 0;

  constructor(query: URLSearchParams) {
    this.#search.value = query.get('search') ?? '';
    this.#sort.value = query.get('sort') === 'backlog' ? 'backlog' : 'id';
  }

  refresh({ status }: Snapshot): Promise<void> {
    this.#now = status.now;
    return this.#load();
  }

  #restart(): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => reportFailure(this.#load('First')), TYPING_PAUSE_MS);
  }

  async #load(turn?: Turn): Promise<void> {
    const asked = turn ? ++this.#asked : this.#asked;
    const shownOffset = this.#pager.offset;
    const search = this.#search.value.trim();
    const ask = (offset: number) => {
      const query = { search, state: this.#state.value, sort: this.#sort.value, offset: `${offset}` };
      return api<Page<DeviceAnswer>>(`devices?limit=${this.#pager.size}&${new URLSearchParams(query)}`);
    };
    const page = await this.#pager.fetch(ask, turn);
    if (asked !== this.#asked || (!turn && shownOffset !== this.#pager.offset)) return;
    const none = search === '' ? 'No device is known.' : `No device matches “${search}”.`;
    this.#table.show(page.items);
    this.#pager.show(page.offset, page.items.length, page.total, none);
  }
}
