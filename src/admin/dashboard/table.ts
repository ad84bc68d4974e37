import { button, el, KeyedList, type Row, setText } from './dom.js';

export interface Column<T> {
  readonly title: string;
  /** How its cells look: `name`, `number`, or a badge's tone. */
  readonly look: string | ((item: T) => string);
  readonly text: (item: T) => string;
  readonly href?: (item: T) => string;
}

interface TableOptions<T> {
  /** Makes each heading a button. */
  readonly onSort?: (column: number) => void;
  /** What can be done with a row, whose latest item `current` gives. */
  readonly tools?: (current: () => T) => HTMLElement[];
}

export class Table<T> {
  readonly element: HTMLElement;
  readonly #rows: KeyedList<T>;
  readonly #headings: HTMLElement[];

  constructor(columns: readonly Column<T>[], keyOf: (item: T) => string, { onSort, tools }: TableOptions<T> = {}) {
    this.#headings = columns.map(({ title, look }, index) => {
      const label = onSort ? button(title, () => onSort(index)) : title;
      return el('th', { scope: 'col', class: look === 'number' ? look : '' }, label);
    });
    const body = el('tbody');
    this.#rows = new KeyedList(body, keyOf, (item) => createRow(columns, item, tools));
    const table = el('table', {}, el('thead', {}, el('tr', {}, ...this.#headings, ...(tools ? [el('th')] : []))), body);
    this.element = el('div', { class: 'scroll' }, table);
  }

  show(items: readonly T[]): void {
    this.#rows.show(items);
  }

  markSorted(column: number, isAscending: boolean): void {
    const order = isAscending ? 'ascending' : 'descending';
    for (const [index, heading] of this.#headings.entries()) heading.ariaSort = index === column ? order : null;
  }
}

function createRow<T>(columns: readonly Column<T>[], first: T, tools: TableOptions<T>['tools']): Row<T> {
  let current = first;
  const toolCells = tools ? [el('td', {}, el('span', { class: 'tools' }, ...tools(() => current)))] : [];
  const cells = columns.map((column) => ({ column, content: el(column.href ? 'a' : 'span') }));
  return {
    element: el('tr', {}, ...cells.map(({ content }) => el('td', {}, content)), ...toolCells),
    update(item) {
      current = item;
      for (const { column, content } of cells) {
        setText(content, column.text(item));
        content.className = typeof column.look === 'string' ? column.look : column.look(item);
        if (column.href) content.setAttribute('href', column.href(item));
      }
    },
  };
}
