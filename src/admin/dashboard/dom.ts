// Names come from devices and clients. They reach the page only as text nodes and attribute values, and the
// Content-Security-Policy makes the browser refuse any string as markup.

type Child = Node | string;
type Attributes = Readonly<Record<string, string>>;

export function el<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

function fill<E extends Element>(element: E, attributes: Attributes, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Leaves equal text alone, so that a selection in it survives a refresh. */
export function setText(element: Element, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

/** Leaves equal content alone, for the same reason. */
export function replaceIfChanged(parent: Element, children: readonly Element[]): void {
  if (children.map(({ textContent }) => textContent).join('') !== parent.textContent)
    parent.replaceChildren(...children);
}

export function button(label: string, onClick: () => void): HTMLButtonElement {
  const element = el('button', { type: 'button' }, label);
  element.addEventListener('click', onClick);
  return element;
}

export function searchBox(label: string, onInput: () => void): HTMLInputElement {
  const input = el('input', { type: 'search', placeholder: label, 'aria-label': label, 'aria-keyshortcuts': '/' });
  input.addEventListener('input', onInput);
  return input;
}

export function card(title: string | HTMLElement, tools: Child[], ...content: Child[]): HTMLElement {
  const heading = typeof title === 'string' ? el('h2', {}, title) : title;
  return el('section', { class: 'card' }, el('header', {}, heading, ...tools), ...content);
}

/** Names and values, with whatever is not a string shown as JSON. */
export function fields(entries: readonly (readonly [string, unknown])[]): HTMLElement {
  const rows = entries.flatMap(([name, value]) => [
    el('dt', {}, name),
    el('dd', {}, typeof value === 'string' ? value : JSON.stringify(value)),
  ]);
  return el('dl', {}, ...rows);
}

export function select(label: string, choices: Readonly<Record<string, string>>, onChange = () => {}) {
  const options = Object.entries(choices).map(([value, text]) => el('option', { value }, text));
  const element = el('select', { 'aria-label': label }, ...options);
  element.addEventListener('change', onChange);
  return element;
}

/** An element of `index.html`. */
export function find(selector: string): HTMLElement {
  return document.querySelector(selector) as HTMLElement;
}

export interface Row<T> {
  readonly element: Element;
  update(item: T): void;
}

/** Keeps one child for each item. A child lasts as long as its key, so the keyboard's focus survives a refresh. */
export class KeyedList<T> {
  #rows = new Map<string, Row<T>>();

  constructor(
    readonly parent: Element,
    readonly keyOf: (item: T) => string,
    readonly create: (item: T) => Row<T>,
  ) {}

  show(items: readonly T[]): void {
    const focused = document.activeElement;
    const rows = new Map<string, Row<T>>();
    for (const item of items) {
      const row = this.#rows.get(this.keyOf(item)) ?? this.create(item);
      row.update(item);
      rows.set(this.keyOf(item), row);
    }
    for (const [key, { element }] of this.#rows) if (!rows.has(key)) element.remove();
    for (const [index, { element }] of [...rows.values()].entries()) {
      const present = this.parent.children[index] ?? null;
      if (present !== element) this.parent.insertBefore(element, present);
    }
    this.#rows = rows;
    if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  }
}
