import { appended } from '../message/appended.js';
import { NO_FIELDS } from '../message/field-value.js';
import { Message } from '../message/message.js';
import { type Binding, bindingId, type Destination, Exchange } from './exchanges/exchange.js';
import { describe, Refusal } from './refusal.js';
import { SetMap } from './set-map.js';
import { type BindingSpec, BUILT_IN_EXCHANGES, BUILT_IN_QUEUES, type Declarations, REPLIES_QUEUE } from './specs.js';

/** One edge of the graph. The default exchange leads to a queue by its `name`. */
export interface Step {
  readonly via: 'binding' | 'alternate' | 'outbox' | 'name';
  readonly source: string;
  readonly kind: 'queue' | 'exchange';
  readonly destination: string;
  readonly binding: Binding<Destination> | undefined;
}

export interface RouteOptions {
  /** Routing keys to try beside the message's own: those of its CC and BCC headers. */
  readonly extraKeys?: readonly string[] | undefined;
  /** Hears of each step, and may return `false` to leave it out. A walk that is traced is a dry run: it counts nothing. */
  readonly trace?: (step: Step) => unknown;
}

/** Stands for a whole class of messages, such as all that one rule can make. */
export interface Pattern {
  mayMatch(binding: BindingSpec, exchange: Exchange<Destination>): boolean;
  /** Whether the routing key may be the name of this queue. */
  mayName(queue: string): boolean;
}

export const ANY_MESSAGE: Pattern = { mayMatch: () => true, mayName: () => true };

/** The graph of exchanges, bindings and queues, and the one walk that finds where messages go. */
export class Router<Q extends Destination> {
  readonly exchanges = new Map<string, Exchange<Q>>();
  readonly queues = new Map<string, Q>();
  readonly #byTarget = new SetMap<Destination, Binding<Q>>();
  #walk = 0;

  /** @throws Refusal */
  exchange(name: string): Exchange<Q> {
    return this.exchanges.get(name) ?? missing('exchange', name);
  }

  /** @throws Refusal */
  queue(name: string): Q {
    return this.queues.get(name) ?? missing('queue', name);
  }

  /**
   * Returns the binding, adding it if it is new.
   * @throws Refusal
   */
  bind(spec: BindingSpec): Binding<Q> {
    const source = this.exchange(spec.source);
    const target = spec.destinationKind === 'queue' ? this.queue(spec.destination) : this.exchange(spec.destination);
    const id = bindingId(spec);
    let binding = source.bindings.get(id);
    if (!binding) {
      // No spread, and shared strings and tables: there may be hundreds of thousands of bindings.
      binding = {
        source: source.name,
        destinationKind: spec.destinationKind,
        destination: target.name,
        key: spec.key,
        arguments: spec.arguments.size > 0 ? spec.arguments : NO_FIELDS,
        id,
        target,
        routed: 0,
        byFile: false,
        byClient: false,
      };
      source.matcher.add(binding);
      source.bindings.set(id, binding);
      this.#byTarget.add(target, binding);
    }
    return binding;
  }

  unbind(binding: Binding<Q>): void {
    const source = this.exchange(binding.source);
    source.matcher.remove(binding);
    source.bindings.delete(binding.id);
    this.#byTarget.remove(binding.target, binding);
  }

  bindingsTo(target: Destination): Binding<Q>[] {
    return [...(this.#byTarget.get(target) ?? [])];
  }

  /**
   * The queues that a message reaches from `first`, each once, or those that any message of a pattern may reach.
   * Cycles among exchanges are harmless. A `trace` must not start another walk.
   */
  route(first: Exchange<Q>, subject: Message | Pattern, options?: RouteOptions): Q[] {
    const message = subject instanceof Message ? subject : undefined;
    const trace = options?.trace;
    const counted = message && !trace ? 1 : 0;
    const walk = ++this.#walk;
    let queues: Q[] | undefined;
    const exchanges = [first];
    first.visit = walk;
    const reach = (source: string, via: Step['via'], target: Q | Exchange<Q> | undefined, binding?: Binding<Q>) => {
      if (!target) return;
      const isExchange = target instanceof Exchange;
      const kind = isExchange ? 'exchange' : 'queue';
      if (trace?.({ via, source, kind, destination: target.name, binding }) === false || target.visit === walk) return;
      target.visit = walk;
      if (isExchange) exchanges.push(target);
      else queues = appended(queues, target);
    };

    for (const exchange of exchanges) {
      const { name } = exchange;
      exchange.received += counted;
      if (name === '') {
        const keys = message
          ? [message.routingKey, ...(options?.extraKeys ?? [])]
          : [...this.queues.keys()].filter((queue) => (subject as Pattern).mayName(queue));
        for (const key of keys) {
          const queue = this.#named(key);
          if (queue) queue.named = (queue.named ?? 0) + counted;
          reach(name, 'name', queue);
        }
        continue;
      }
      const found = bindingsFor(exchange, subject, options?.extraKeys);
      for (const binding of found) {
        binding.routed += counted;
        reach(name, 'binding', binding.target, binding);
      }
      const { outbox } = exchange.spec;
      if (outbox !== undefined) reach(name, 'outbox', this.queues.get(outbox));
      // Some messages of a pattern may match no binding, so a pattern always reaches the alternate too.
      const alternate = found.length === 0 || !message ? exchange.alternate : undefined;
      if (alternate !== undefined) {
        exchange.diverted += counted;
        reach(name, 'alternate', this.exchanges.get(alternate));
      }
    }
    return queues ?? [];
  }

  /** A dry run of `route` that lists its steps, each once. */
  steps(first: Exchange<Q>, subject: Message | Pattern): Step[] {
    const steps = new Map<object, Step>();
    this.route(first, subject, { trace: (step) => steps.set(step.binding ?? step, step) });
    return [...steps.values()];
  }

  /** The edges that leave an exchange. The default exchange has none of its own. */
  edgesFrom(exchange: Exchange<Q>): Step[] {
    const edges: Step[] = [];
    const trace = (step: Step): boolean => {
      edges.push(step);
      return false;
    };
    this.route(exchange, { ...ANY_MESSAGE, mayName: () => false }, { trace });
    return edges;
  }

  #named(key: string): Q | undefined {
    return this.queues.get(key) ?? (key.startsWith(`${REPLIES_QUEUE}.`) ? this.queues.get(REPLIES_QUEUE) : undefined);
  }
}

/** The names of the queues that these steps lead to. */
export function queuesOf(steps: readonly Step[]): Set<string> {
  return new Set(steps.flatMap(({ kind, destination }) => (kind === 'queue' ? destination : [])));
}

/** The real router over what the file declares, with no store and no messages behind it. */
export function dryRunRouter({ exchanges, queues, bindings }: Declarations): Router<Destination> {
  const router = new Router<Destination>();
  for (const spec of [...BUILT_IN_EXCHANGES, ...exchanges]) router.exchanges.set(spec.name, new Exchange(spec));
  for (const { name } of [...BUILT_IN_QUEUES, ...queues]) router.queues.set(name, { name, visit: 0 });
  for (const binding of bindings) router.bind(binding);
  return router;
}

function bindingsFor<Q extends Destination>(
  exchange: Exchange<Q>,
  subject: Message | Pattern,
  extraKeys: readonly string[] | undefined,
): readonly Binding<Q>[] {
  if (!(subject instanceof Message)) return bindingsForPattern(exchange, subject);
  const { spec, matcher } = exchange;
  const found = matcher.match(subject.routingKey, subject);
  if (!extraKeys?.length || spec.type === 'fanout' || spec.type === 'headers') return found;
  const all = new Set(found);
  for (const key of extraKeys) for (const binding of matcher.match(key, subject)) all.add(binding);
  return [...all];
}

function bindingsForPattern<Q extends Destination>(exchange: Exchange<Q>, pattern: Pattern): Binding<Q>[] {
  return [...exchange.bindings.values()].filter((binding) => pattern.mayMatch(binding, exchange));
}

function missing(kind: 'queue' | 'exchange', name: string): never {
  throw new Refusal('NOT_FOUND', `no ${describe(kind, name)}`);
}
