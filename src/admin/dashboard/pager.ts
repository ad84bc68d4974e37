import type { Page } from '../answers.js';
import { reportFailure } from './actions.js';
import { button, el, setText } from './dom.js';
import { formatCount } from './format.js';

const TURNS = ['First', 'Previous', 'Next', 'Last'] as const;
export type Turn = (typeof TURNS)[number];

/** Steps through a long list. It shows only what was loaded, so a turn that fails changes nothing. */
export class Pager {
  /** Of the page that shows. */
  offset = 0;
  readonly element: HTMLElement;
  readonly #label = el('span', { class: 'muted', role: 'status' });
  readonly #buttons: ReadonlyMap<Turn, HTMLElement>;
  #total = 0;

  /** `load` must call `show`. Then `rows` is brought into view and given the focus. */
  constructor(
    readonly size: number,
    rows: HTMLElement,
    load: (turn: Turn) => void | Promise<void>,
  ) {
    const turnTo = async (turn: Turn): Promise<void> => {
      if (this.#buttons.get(turn)?.ariaDisabled === 'true') return;
      await load(turn);
      rows.focus({ preventScroll: true });
      (rows.closest('.card') ?? rows).scrollIntoView({ block: 'start' });
    };
    rows.tabIndex = -1;
    this.#buttons = new Map(TURNS.map((turn) => [turn, button(turn, () => reportFailure(turnTo(turn)))]));
    for (const control of this.#buttons.values()) control.hidden = true;
    this.element = el('footer', { class: 'pager' }, this.#label, ...this.#buttons.values());
  }

  /** For a list that is paged by offset. Without a turn it stays, or moves back if the list has shrunk to `total`. */
  offsetFor(turn?: Turn, total = this.#total): number {
    const wanted = { First: 0, Previous: this.offset - this.size, Next: this.offset + this.size, Last: Infinity };
    const lastOffset = (Math.ceil(total / this.size) - 1) * this.size;
    return Math.max(Math.min(turn ? wanted[turn] : this.offset, lastOffset), 0);
  }

  /** For a list that the gateway pages by offset. It asks again if the list has grown or shrunk past that page. */
  async fetch<P extends Page<unknown>>(ask: (offset: number) => Promise<P>, turn?: Turn): Promise<P> {
    const page = await ask(this.offsetFor(turn));
    const offset = this.offsetFor(turn, page.total);
    return offset === page.offset ? page : ask(offset);
  }

  show(offset: number, count: number, total: number, emptyText: string): void {
    [this.offset, this.#total] = [offset, total];
    const range = `${formatCount(offset + 1)}–${formatCount(offset + count)} of ${formatCount(total)}`;
    setText(this.#label, total === 0 ? emptyText : range);
    for (const [turn, control] of this.#buttons) {
      control.hidden = count === total;
      // `disabled` would take the focus away. `Last` always works, since the list may have grown.
      const isAtEnd = turn === 'Next' ? offset + count >= total : turn !== 'Last' && offset === 0;
      control.ariaDisabled = String(isAtEnd);
    }
  }
}
