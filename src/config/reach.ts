// Which queues a rule could ever reach, worked out from patterns. Where it depends on the message, the answer is yes.

import type { Destination, Exchange } from '../broker/exchanges/exchange.js';
import { type Pattern, queuesOf, type Router } from '../broker/router.js';
import type { BindingSpec } from '../broker/specs.js';
import { fingerprint } from '../message/field-value.js';
import type { Rule } from '../rules/rule.js';
import { Template } from '../rules/template.js';
import { filterToBindingKey } from '../topic/translation.js';

export interface Reach {
  readonly queues: ReadonlySet<string>;
  /** The rule's own, and those that its messages may pass from there. */
  readonly exchanges: ReadonlySet<string>;
  /** It passes an exchange that is bound elsewhere, so the file cannot tell. */
  readonly isOpen: boolean;
}

export function reachOf(rule: Rule, router: Router<Destination>): Reach {
  const keys = keysOf(rule);
  const first = router.exchanges.get(rule.exchange);
  const pattern: Pattern = {
    mayMatch: (binding, exchange) => maySelect(exchange, binding, keys, rule),
    mayName: (queue) => overlap(keys, queue.split('.')),
  };
  const steps = first ? router.steps(first, pattern) : [];
  const passed = steps.flatMap(({ kind, destination }) => (kind === 'exchange' ? destination : []));
  const exchanges = new Set([rule.exchange, ...passed]);
  const isOpen = [...exchanges].some((name) => router.exchanges.get(name)?.spec.passive);
  return { queues: queuesOf(steps), exchanges, isOpen };
}

/** The routing keys that a rule can make, as the words of a binding key. */
export function keysOf({ filter, spec: { routingKey } }: Rule): string[] {
  if (!routingKey) return filterToBindingKey(filter).split('.');
  const outline = routingKey.parts.map((part) => (typeof part === 'string' ? part : part.hasLevels ? '#' : '*'));
  return outline
    .join('')
    .split('.')
    .map((word) => (word.includes('#') ? '#' : word.includes('*') ? '*' : word));
}

function maySelect({ spec }: Exchange<Destination>, binding: BindingSpec, keys: string[], rule: Rule): boolean {
  if (spec.type === 'fanout') return true;
  if (spec.type !== 'headers') return startsAlike(keys, binding.key) && overlap(keys, binding.key.split('.'));
  // A header that the rule leaves alone can come from a user property.
  const results = [...binding.arguments]
    .filter(([name]) => !name.startsWith('x-'))
    .map(([name, wanted]) => {
      const value = rule.spec.headers?.get(name);
      if (value === undefined || wanted === null) return true;
      if (!(value instanceof Template)) return fingerprint(value) === fingerprint(wanted);
      return typeof wanted === 'string' || (value.only !== undefined && value.only.type !== 'string');
    });
  const mode = binding.arguments.get('x-match');
  return mode === 'any' ? results.includes(true) : mode === 'any-with-x' || !results.includes(false);
}

/** Settles most pairs without an allocation, for files with thousands of rules and bindings. */
function startsAlike(words: readonly string[], key: string): boolean {
  let at = 0;
  for (const word of words) {
    if (word === '*' || word === '#' || key[at] === '*' || key[at] === '#' || at >= key.length) return true;
    if (!key.startsWith(word, at)) return false;
    at += word.length + 1;
  }
  return true;
}

/** Whether some key matches both patterns. */
function overlap(a: readonly string[], b: readonly string[]): boolean {
  const tried = new Set<number>();
  const from = (i: number, j: number): boolean => {
    const state = i * (b.length + 1) + j;
    if (i > a.length || j > b.length || tried.has(state)) return false;
    tried.add(state);
    const [x, y] = [a[i], b[j]];
    if (x === '#' || y === '#') return from(i + 1, j) || from(i, j + 1);
    if (x === undefined || y === undefined) return x === y;
    return (x === y || x === '*' || y === '*') && from(i + 1, j + 1);
  };
  return from(0, 0);
}
