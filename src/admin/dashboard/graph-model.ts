// Which rules, exchanges and queues the graph shows, and in what order.

import type { OutboxAnswer, PathAnswer } from '../answers.js';
import { formatAmount, formatCount, formatExchange, matchRank } from './format.js';
import type { LiveQueue, Snapshot } from './snapshot.js';
import { type Trouble, tonesOf } from './troubles.js';

export const KINDS = ['rule', 'exchange', 'queue'] as const;
const MAX_PER_COLUMN = 14;

export interface GraphNode {
  readonly id: string;
  readonly kind: (typeof KINDS)[number];
  readonly name: string;
  readonly detail: string;
  readonly perSecond: number;
  /** The busiest are shown first. It is a total rather than a rate, so that the choice does not flicker. */
  readonly traffic: number;
  readonly tone: Trouble['tone'] | undefined;
}

export interface GraphEdge {
  readonly from: string;
  readonly to: string;
  readonly via: 'rule' | 'binding' | 'name' | 'outbox' | 'alternate' | 'dead letter';
  readonly perSecond: number;
}

export interface Graph {
  readonly nodes: readonly GraphNode[];
  readonly edges: readonly GraphEdge[];
}

export function graphOf({ rules, exchanges, queues, downlink, status }: Snapshot, troubles: readonly Trouble[]): Graph {
  const edges: GraphEdge[] = [
    ...rules.map(({ name, exchange, passedPerSecond: perSecond }): GraphEdge => {
      return { from: `rule ${name}`, to: `exchange ${exchange}`, via: 'rule', perSecond };
    }),
    ...exchanges.flatMap(({ name, targets }) =>
      targets.map(({ via, perSecond, ...to }) => ({
        from: `exchange ${name}`,
        to: `${to.kind} ${to.name}`,
        via,
        perSecond,
      })),
    ),
    ...queues.flatMap(({ name, deadLetterExchange: to }): GraphEdge[] =>
      to === undefined ? [] : [{ from: `queue ${name}`, to: `exchange ${to}`, via: 'dead letter', perSecond: 0 }],
    ),
  ];
  const outboxes = status.upstream?.outboxes ?? [];
  const readers = new Map([
    ...downlink.map(({ queue }) => [queue, 'to devices'] as const),
    ...outboxes.map(({ queue }) => [queue, 'to upstream'] as const),
  ]);
  const tones = tonesOf(troubles);
  const identify = (kind: GraphNode['kind'], name: string) => {
    const id = `${kind} ${name}`;
    return { id, kind, name, tone: tones.get(id) };
  };
  const nodes = [
    ...rules.map((rule) => ({
      ...identify('rule', rule.name),
      detail: rule.isFailing
        ? `${formatCount(rule.rejected)} rejected · ${rule.topic}`
        : rule.filtered > 0
          ? `${formatCount(rule.filtered)} held back · ${rule.topic}`
          : rule.topic,
      perSecond: rule.perSecond,
      traffic: rule.matched,
    })),
    ...exchanges.map((exchange) => ({
      ...identify('exchange', exchange.name),
      name: formatExchange(exchange.name),
      detail: exchange.type,
      perSecond: exchange.perSecond,
      traffic: exchange.received,
    })),
    ...queues.map((queue) => ({
      ...identify('queue', queue.name),
      detail: describeQueue(queue, readers.get(queue.name)),
      perSecond: queue.inPerSecond,
      traffic: queue.counts.published + queue.depth,
    })),
  ];
  return { nodes: withoutUnused(nodes, edges, outboxes), edges };
}

/** Leaves out what is there only by default: built-in names, and the idle local copies of upstream queues. */
function withoutUnused(nodes: GraphNode[], edges: GraphEdge[], outboxes: readonly OutboxAnswer[]): GraphNode[] {
  const outboxExchanges = new Map(outboxes.map(({ queue, exchange }) => [`queue ${queue}`, `exchange ${exchange}`]));
  const linked = new Set(edges.flatMap(({ from, to }) => (outboxExchanges.has(to) ? [] : [from, to])));
  const optional = outboxes.length > 0 ? /^exchange (amq\.|$)|^queue / : /^exchange (amq\.|$)|^queue causeway\./;
  const used = new Set(
    nodes.filter(({ id, traffic }) => traffic > 0 || linked.has(id) || !optional.test(id)).map(({ id }) => id),
  );
  return nodes.filter(({ id }) => used.has(id) || used.has(outboxExchanges.get(id) ?? id));
}

function describeQueue(queue: LiveQueue, reader = formatAmount(queue.consumers, 'consumer')): string {
  if (queue.damaged) return 'damaged';
  return `${formatCount(queue.depth)} waiting · ${reader}`;
}

/**
 * These nodes, with all that leads to them and all that they lead to. `paths` says what each rule's routing keys can
 * reach. An AMQP client can use any key, so between exchanges and queues every binding counts.
 */
export function pathsThrough(ids: readonly string[], edges: readonly GraphEdge[], paths: readonly PathAnswer[]) {
  const routes = edges.filter(({ via }) => via !== 'rule' && via !== 'dead letter');
  const [ahead, behind] = [follow(ids, routes, 'from', 'to'), follow(ids, routes, 'to', 'from')];
  const chosen = new Set(ids);
  const found = new Set([...ahead, ...behind]);
  for (const { rule, exchanges, queues } of paths) {
    const reached = [...exchanges.map((name) => `exchange ${name}`), ...queues.map((name) => `queue ${name}`)];
    if (reached.some((id) => chosen.has(id))) found.add(`rule ${rule}`);
    for (const id of chosen.has(`rule ${rule}`) ? reached : []) ahead.add(id);
  }
  for (const id of ahead) found.add(id);
  // A dead letter can have any key, so it is followed only into an exchange to which no rule publishes.
  const entries = new Set(edges.flatMap(({ via, to }) => (via === 'rule' ? to : [])));
  const deadLetterEdges = edges.filter(({ via, to }) => via === 'dead letter' && !entries.has(to));
  const targets = deadLetterEdges.filter(({ from }) => ahead.has(from)).map(({ to }) => to);
  const sources = deadLetterEdges.filter(({ to }) => behind.has(to)).map(({ from }) => from);
  return new Set([...found, ...sources, ...follow(targets, routes, 'from', 'to')]);
}

function follow(ids: readonly string[], edges: readonly GraphEdge[], start: 'from' | 'to', end: 'from' | 'to') {
  const next = new Map<string, string[]>();
  for (const edge of edges) {
    if (!next.get(edge[start])?.push(edge[end])) next.set(edge[start], [edge[end]]);
  }
  const reached = new Set(ids);
  for (const id of reached) for (const neighbour of next.get(id) ?? []) reached.add(neighbour);
  return reached;
}

/** What is named exactly, or else what holds the text in its name or topic, and the rules that take it as a topic. */
export function findNodes({ nodes }: Graph, search: string, paths: readonly PathAnswer[]): string[] {
  const exact = nodes.filter(({ name }) => matchRank(name, search) === 'exact');
  if (exact.length > 0) return exact.map(({ id }) => id);
  const matchingRules = new Set(paths.filter(({ matchesTopic }) => matchesTopic).map(({ rule }) => `rule ${rule}`));
  const holds = ({ id, kind, name, detail }: GraphNode) =>
    matchingRules.has(id) || matchRank(name, search) || (kind === 'rule' && matchRank(detail, search));
  return nodes.filter(holds).map(({ id }) => id);
}

/**
 * The columns to draw, of all nodes or of those `wanted`. Matches come first, then what is in trouble, then the
 * busiest. Each node is placed in the order of what feeds it, which keeps most edges from crossing.
 */
export function columnsOf({ nodes, edges }: Graph, matches: ReadonlySet<string>, wanted?: ReadonlySet<string>) {
  const sourceRows = new Map<string, number>();
  const rowOf = ({ id }: GraphNode) => (matches.has(id) ? -1 : (sourceRows.get(id) ?? MAX_PER_COLUMN));
  const urgencyOf = ({ id, tone }: GraphNode) => (matches.has(id) ? 4 : 0) + (tone === 'bad' ? 2 : tone ? 1 : 0);
  return KINDS.map((kind) => {
    const all = nodes.filter((node) => node.kind === kind && wanted?.has(node.id) !== false);
    const ranked = all.toSorted((a, b) => urgencyOf(b) - urgencyOf(a) || b.traffic - a.traffic);
    const chosen = new Set(ranked.slice(0, MAX_PER_COLUMN));
    const shown = all.filter((node) => chosen.has(node)).sort((a, b) => rowOf(a) - rowOf(b));
    const rows = new Map(shown.map(({ id }, row) => [id, row]));
    for (const { from, to } of edges) {
      const row = rows.get(from);
      if (row !== undefined) sourceRows.set(to, Math.min(row, sourceRows.get(to) ?? row));
    }
    return { kind, shown, total: all.length };
  });
}
