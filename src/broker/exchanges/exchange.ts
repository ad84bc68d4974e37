import { fingerprint } from '../../message/field-value.js';
import type { BindingSpec, DeclaredExchange, ExchangeType } from '../specs.js';
import { DirectMatcher } from './direct.js';
import { FanoutMatcher } from './fanout.js';
import { HeadersMatcher } from './headers.js';
import type { Matcher } from './matcher.js';
import { TopicMatcher } from './topic.js';

const MATCHERS = { direct: DirectMatcher, fanout: FanoutMatcher, topic: TopicMatcher, headers: HeadersMatcher };

/** What routing needs of a queue, so that routes can be worked out with no store behind them. */
export interface Destination {
  readonly name: string;
  /** The router's scratch space: the last walk that reached this destination. */
  visit: number;
  /** For a queue: the messages that the default exchange has sent to it. */
  named?: number;
}

export interface Binding<Q extends Destination> extends BindingSpec {
  readonly id: string;
  readonly target: Q | Exchange<Q>;
  /** Messages that it matched. */
  routed: number;
  /** Who asked for it. It lasts while either does. */
  byFile: boolean;
  byClient: boolean;
}

/** Equal for bindings that are the same, whatever the order of their arguments. */
export function bindingId(spec: BindingSpec): string {
  const { source, destinationKind, destination, key, arguments: given } = spec;
  const rest = given.size > 0 ? fingerprint(new Map([...given].sort(([a], [b]) => (a < b ? -1 : 1)))) : '';
  return [source.length, destination.length, key.length, destinationKind, source, destination, key, rest].join(' ');
}

export class Exchange<Q extends Destination> implements Destination {
  readonly name: string;
  readonly bindings = new Map<string, Binding<Q>>();
  visit = 0;
  /** Messages routed through it. */
  received = 0;
  /** Those of them that went to its alternate exchange. */
  diverted = 0;
  spec: DeclaredExchange;
  matcher: Matcher<Binding<Q>>;

  constructor(spec: DeclaredExchange) {
    this.name = spec.name;
    this.spec = spec;
    this.matcher = matcherFor(spec.type);
  }

  get alternate(): string | undefined {
    const name = this.spec.arguments.get('alternate-exchange');
    return typeof name === 'string' && name !== '' ? name : undefined;
  }

  /** Takes a new definition. Returns the bindings that its new type cannot hold, for the caller to remove. */
  redefine(spec: DeclaredExchange): Binding<Q>[] {
    const isSameType = spec.type === this.spec.type;
    this.spec = spec;
    if (isSameType) return [];
    this.matcher = matcherFor(spec.type);
    return [...this.bindings.values()].filter((binding) => {
      try {
        this.matcher.add(binding);
        return false;
      } catch {
        return true;
      }
    });
  }
}

function matcherFor<B extends BindingSpec>(type: ExchangeType): Matcher<B> {
  return new MATCHERS[type]<B>();
}
