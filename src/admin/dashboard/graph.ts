import type { PathAnswer } from '../answers.js';
import { reportFailure } from './actions.js';
import { api } from './api.js';
import { card, el, KeyedList, type Row, searchBox, setText, svg } from './dom.js';
import { formatCount, formatRate, queueHref } from './format.js';
import {
  columnsOf,
  findNodes,
  type Graph,
  type GraphEdge,
  type GraphNode,
  graphOf,
  KINDS,
  pathsThrough,
} from './graph-model.js';
import type { Snapshot } from './snapshot.js';
import type { Trouble } from './troubles.js';

// Across, the unit is a percent of the width. Down, it is a pixel. figures.css has the same sizes.
const ROW_HEIGHT = 60;
const NODE_WIDTH = 25;
const COLUMN_STEP = 37.5;
/** A long name is cut in the middle, since names often differ only at the end. */
const KEPT_END = 8;

interface Placed extends GraphNode {
  readonly x: number;
  readonly y: number;
}

interface Wire extends Omit<GraphEdge, 'from' | 'to'> {
  readonly from: Placed;
  readonly to: Placed;
}

/** Rules, exchanges and queues, with what flows between them. */
export class RoutingGraph {
  readonly #search = searchBox('Find a name or a topic', () => reportFailure(this.#find()));
  readonly #notice = el('p', { class: 'notice', role: 'status' });
  readonly #headings = KINDS.map(() => el('span'));
  readonly #canvas = svg('svg', { preserveAspectRatio: 'none', 'aria-hidden': 'true' });
  readonly #board = el('div', { class: 'board' });
  readonly #wires = new KeyedList<Wire>(
    this.#canvas,
    ({ from, to, via }) => JSON.stringify([from.id, to.id, via]),
    () => this.#createWire(),
  );
  readonly #nodes = new KeyedList<Placed>(
    this.#board,
    ({ id }) => id,
    (node) => this.#createNode(node),
  );
  readonly element = card(
    'Routing',
    [this.#search],
    this.#notice,
    el(
      'div',
      { class: 'scroll' },
      el('div', { class: 'graph' }, el('div', { class: 'headings' }, ...this.#headings), this.#canvas, this.#board),
    ),
  );
  #graph: Graph = { nodes: [], edges: [] };
  /** The node under the pointer or the focus, and the paths through it. */
  #pointed: string | undefined;
  #lit: ReadonlySet<string> | undefined;
  /** What each rule can reach. It is asked for only while something is pointed at or searched for. */
  #paths: readonly PathAnswer[] = [];
  #matches: ReadonlySet<string> = new Set();

  show(snapshot: Snapshot, troubles: readonly Trouble[]): void {
    this.#graph = graphOf(snapshot, troubles);
    this.#draw();
  }

  async refresh(): Promise<void> {
    const topic = this.#search.value.trim();
    if (topic === '' && this.#pointed === undefined) return;
    const paths = await api<PathAnswer[]>(`paths?${new URLSearchParams({ topic })}`);
    if (topic !== this.#search.value.trim()) return;
    this.#paths = paths;
    this.#draw();
  }

  async #find(): Promise<void> {
    this.#paths = this.#paths.map((path) => ({ ...path, matchesTopic: false }));
    this.#draw();
    await this.refresh();
    this.#board.querySelector('.match')?.scrollIntoView({ block: 'nearest', inline: 'nearest' });
  }

  #draw(): void {
    const search = this.#search.value.trim();
    const found = search === '' ? undefined : findNodes(this.#graph, search, this.#paths);
    this.#matches = new Set(found);
    setText(this.#notice, found?.length === 0 ? `No rule, exchange or queue matches “${search}”.` : '');
    const columns = columnsOf(this.#graph, this.#matches, found && pathsThrough(found, this.#graph.edges, this.#paths));
    const height = Math.max(...columns.map(({ shown }) => shown.length), 1) * ROW_HEIGHT;
    const placed = new Map<string, Placed>();
    for (const [index, { kind, shown, total }] of columns.entries()) {
      const part = shown.length < total ? `busiest ${shown.length} of ` : '';
      setText(this.#headings[index] as Element, `${kind}s · ${part}${formatCount(total)}`);
      const top = found ? 0 : (height - shown.length * ROW_HEIGHT) / 2;
      for (const [row, node] of shown.entries()) {
        placed.set(node.id, { ...node, x: index * COLUMN_STEP, y: top + (row + 0.5) * ROW_HEIGHT });
      }
    }
    const edges = this.#graph.edges.filter(({ from, to }) => placed.has(from) && placed.has(to));
    const wireOf = (edge: GraphEdge) => ({ ...edge, from: placed.get(edge.from), to: placed.get(edge.to) });
    const pointed = this.#pointed;
    this.#lit =
      pointed !== undefined && placed.has(pointed)
        ? pathsThrough([pointed], this.#graph.edges, this.#paths)
        : undefined;
    this.#canvas.setAttribute('viewBox', `0 0 100 ${height}`);
    this.#canvas.style.height = `${height}px`;
    this.#wires.show(edges.map(wireOf) as Wire[]);
    this.#nodes.show([...placed.values()]);
  }

  #isDim(...nodes: Placed[]): boolean {
    return nodes.some(({ id }) => this.#lit?.has(id) === false);
  }

  #createNode({ id, kind, name }: Placed): Row<Placed> {
    const [rate, detail] = [el('span', { class: 'rate' }), el('small')];
    const letters = [...name];
    const halves = [letters.slice(0, -KEPT_END), letters.slice(-KEPT_END)].map((half) => el('span', {}, half.join('')));
    const content = [el('b', {}, ...halves), rate, detail];
    const narrow = () => {
      this.#search.value = this.#search.value === name ? '' : name;
      reportFailure(this.#find());
    };
    const element: HTMLElement =
      kind === 'queue' ? el('a', { href: queueHref(name) }, ...content) : el('button', { type: 'button' }, ...content);
    if (kind !== 'queue') element.addEventListener('click', narrow);
    for (const type of ['pointerenter', 'focus', 'pointerleave', 'blur']) {
      element.addEventListener(type, () => {
        this.#pointed = type === 'pointerenter' || type === 'focus' ? id : undefined;
        // Moving a node fires these too, in the middle of a drawing.
        requestAnimationFrame(() => this.#draw());
        if (this.#paths.length === 0) this.refresh().catch(() => {});
      });
    }
    element.className = `node ${kind}`;
    return {
      element,
      update: (node) => {
        element.style.left = `${node.x}%`;
        element.style.top = `${node.y}px`;
        element.title = `${kind} ${name}\n${node.detail}`;
        element.classList.toggle('busy', node.perSecond > 0);
        for (const tone of ['bad', 'warn']) element.classList.toggle(tone, node.tone === tone);
        element.classList.toggle('match', this.#matches.has(id));
        element.classList.toggle('dim', this.#isDim(node));
        setText(rate, formatRate(node.perSecond));
        setText(detail, node.detail);
      },
    };
  }

  #createWire(): Row<Wire> {
    const paths = [svg('path', { class: 'pipe' }), svg('path', { class: 'flow' })];
    const element = svg('g', { class: 'wire' }, ...paths);
    return {
      element,
      update: ({ from, to, via, perSecond }) => {
        for (const path of paths) path.setAttribute('d', curve(from, to));
        element.style.setProperty('--width', `${1.5 + 2.5 * Math.log10(1 + (perSecond || 0))}px`);
        element.classList.toggle('busy', perSecond > 0);
        element.classList.toggle('fallback', via === 'alternate' || via === 'dead letter');
        element.classList.toggle('dim', this.#isDim(from, to));
      },
    };
  }
}

function curve(from: Placed, to: Placed): string {
  const [left, right] = from.x <= to.x ? [from, to] : [to, from];
  const start = left.x + NODE_WIDTH;
  // From one exchange to another, it loops out to the side.
  const [bend, end] = left.x === right.x ? [start + 4, start] : [(start + right.x) / 2, right.x];
  return `M${start} ${left.y}C${bend} ${left.y} ${bend} ${right.y} ${end} ${right.y}`;
}
