import { Message } from '../message/message.js';
import type { Limits } from '../monitor/limits.js';
import { isHiddenFrom } from '../topic/filter.js';
import { WordTrie } from '../topic/word-trie.js';
import type { Arrival } from './arrival.js';
import { allowSteps } from './cel/steps.js';
import { type Outcome, Rule, type RuleSpec } from './rule.js';

export interface Verdict {
  readonly rule: Rule;
  readonly outcome: Outcome;
}

/** The compiled `rules`. A publish meets only those whose topic it matches, however many there are. */
export class RuleSet {
  /** In the order of the file. */
  readonly all: readonly Rule[];
  readonly #trie = WordTrie.ofFilters<Rule>();

  constructor(
    specs: readonly RuleSpec[],
    readonly limits: Limits,
  ) {
    this.all = specs.map((spec, index) => new Rule(spec, index));
    for (const rule of this.all) this.#trie.add(rule.filter, rule);
  }

  /** In the order of the file. */
  matching(topic: string): Rule[] {
    const found = this.#trie.match(topic);
    if (found.length > 1) found.sort(byIndex);
    return topic[0] === '$' ? found.filter(({ filter }) => !isHiddenFrom(filter, topic)) : found;
  }

  /** Applies the rules in order, until one with `stop` has made a message. */
  apply(arrival: Arrival, rules: readonly Rule[] = this.matching(arrival.publish.topic)): Verdict[] {
    const verdicts: Verdict[] = [];
    for (const rule of rules) {
      allowSteps(this.limits.ruleSteps);
      const outcome = rule.apply(arrival);
      verdicts.push({ rule, outcome });
      if (rule.spec.stop && outcome instanceof Message) break;
    }
    return verdicts;
  }
}

function byIndex(a: Rule, b: Rule): number {
  return a.index - b.index;
}
