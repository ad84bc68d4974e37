import { card, el, searchBox } from './dom.js';
import { compareNames, formatBytes, formatCount, formatRate, formatWaiting, matchRank, queueHref } from './format.js';
import { Pager, type Turn } from './pager.js';
import type { LiveQueue, Snapshot } from './snapshot.js';
import { type Column, Table } from './table.js';
import { type Trouble, tonesOf, troublesOf } from './troubles.js';
import type { View } from './view.js';

interface SortedColumn extends Column<LiveQueue> {
  readonly compare: (a: LiveQueue, b: LiveQueue) => number;
}

const COLUMNS: readonly SortedColumn[] = [
  {
    title: 'Queue',
    look: 'name',
    text: ({ name, damaged }) => (damaged ? `${name} (damaged)` : name),
    href: ({ name }) => queueHref(name),
    compare: (a, b) => compareNames(a.name, b.name),
  },
  { ...figure('Waiting', ({ depth, delayed }) => depth + delayed, formatCount), text: formatWaiting },
  figure('Size', (queue) => queue.bytes, formatBytes),
  figure('Unacked', (queue) => queue.unacked, formatCount),
  figure('Consumers', (queue) => queue.consumers, formatCount),
  figure('In', (queue) => queue.inPerSecond, formatRate),
  figure('Out', (queue) => queue.outPerSecond, formatRate),
  figure('Dropped', ({ counts }) => counts.refused + counts.rejected + counts.expired + counts.maxlen, formatCount),
];

function figure(title: string, read: (queue: LiveQueue) => number, format: (value: number) => string): SortedColumn {
  return {
    title,
    look: 'number',
    text: (queue) => format(read(queue)),
    compare: (a, b) => (read(a) || 0) - (read(b) || 0),
  };
}

export class QueueList implements View {
  readonly title = 'Queues';
  readonly #search = searchBox('Find a queue', () => this.#draw('First'));
  readonly #table = new Table<LiveQueue>(
    COLUMNS.map((column, index) => (index > 0 ? column : { ...column, look: (queue) => this.#lookOf(queue) })),
    ({ name }) => name,
    { onSort: (column) => this.#sortBy(column) },
  );
  readonly #pager: Pager = new Pager(50, this.#table.element, (turn) => this.#draw(turn));
  readonly element = el('div', {}, card('Queues', [this.#search], this.#table.element, this.#pager.element));
  #queues: readonly LiveQueue[] = [];
  #tones = new Map<string | undefined, Trouble['tone']>();
  #sorted: number;
  #isAscending: boolean;

  /** `sort` is the title of a column. */
  constructor(sort: string | null) {
    this.#sorted = Math.max(
      COLUMNS.findIndex(({ title }) => title === sort),
      0,
    );
    this.#isAscending = this.#sorted === 0;
  }

  show(snapshot: Snapshot): void {
    this.#queues = snapshot.queues;
    this.#tones = tonesOf(troublesOf(snapshot));
    this.#draw();
  }

  #lookOf({ name }: LiveQueue): string {
    return `name ${this.#tones.get(`queue ${name}`) ?? ''}`;
  }

  #sortBy(column: number): void {
    this.#isAscending = column === this.#sorted ? !this.#isAscending : column === 0;
    this.#sorted = column;
    this.#draw('First');
  }

  #draw(turn?: Turn): void {
    const search = this.#search.value.trim();
    const { compare } = COLUMNS[this.#sorted] as SortedColumn;
    const exactness = ({ name }: LiveQueue) => Number(matchRank(name, search) === 'exact');
    const found = this.#queues.filter(({ name }) => matchRank(name, search));
    found.sort((a, b) => exactness(b) - exactness(a) || (this.#isAscending ? compare(a, b) : compare(b, a)));
    const offset = this.#pager.offsetFor(turn, found.length);
    const shown = found.slice(offset, offset + this.#pager.size);
    const hint = search.includes('/') ? ' To see where a topic goes, search for it in the overview.' : '';
    this.#table.markSorted(this.#sorted, this.#isAscending);
    this.#table.show(shown);
    this.#pager.show(offset, shown.length, found.length, `No queue matches “${search}”.${hint}`);
  }
}
