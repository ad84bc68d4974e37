import { appended } from '../message/appended.js';
import type { DevicePublish } from '../message/device-publish.js';
import type { Limits } from '../monitor/limits.js';
import { isHiddenFrom } from '../topic/filter.js';
import { WordTrie } from '../topic/word-trie.js';
import type { Arrival } from './arrival.js';
import { allowSteps, stepsLeft } from './cel/steps.js';
import type { CodecSet } from './codecs/codec-set.js';
import { BIRTHS, learnBirth } from './codecs/sparkplug.js';
import { type Change, type Memory, NO_MEMORY, type Space } from './memory.js';
import { Rule, type RuleSpec, type Verdict } from './rule.js';
import { Scope } from './scope.js';

/** The compiled `rules`. A publish meets only those whose topic it matches, however many there are. */
export class RuleSet {
  /** In the order of the file. */
  readonly all: readonly Rule[];
  /** All that they remember, and the rule that does. */
  readonly spaces = new Map<Space, Rule | undefined>();
  readonly #trie = WordTrie.ofFilters<Rule>();
  readonly #learnsBirths: boolean;

  constructor(
    specs: readonly RuleSpec[],
    readonly limits: Limits,
    codecs?: CodecSet,
  ) {
    this.all = specs.map((spec, index) => new Rule(spec, index));
    for (const rule of this.all) {
      const { dedupe, onChange, silence } = rule.spec;
      this.#trie.add(rule.filter, rule);
      for (const step of [dedupe, onChange, silence]) if (step) this.spaces.set(step.space, rule);
    }
    this.#learnsBirths = codecs?.uses('sparkplug') ?? false;
    if (this.#learnsBirths) this.spaces.set(BIRTHS, undefined);
  }

  /** In the order of the file. */
  matching(topic: string): readonly Rule[] {
    const matches = this.#trie.match(topic);
    const found = matches.length > 1 ? matches.toSorted(byIndex) : matches;
    return topic[0] === '$' ? found.filter(({ filter }) => !isHiddenFrom(filter, topic)) : found;
  }

  /** Applies the rules in order, until one with `stop` has taken the publish. It changes nothing. */
  apply(
    arrival: Arrival,
    rules: readonly Rule[] = this.matching(arrival.publish.topic),
    memory = NO_MEMORY,
    isTraced = false,
  ): Verdict[] {
    const { publish } = arrival;
    const scope = new Scope(publish, publish.payload, publish.topic, this.limits, memory);
    let verdicts: Verdict[] | undefined;
    for (const rule of rules) {
      allowSteps(this.limits.ruleSteps);
      if (isTraced) scope.trace = [];
      const verdict = rule.apply(arrival, scope);
      verdict.cost = this.limits.ruleSteps - stepsLeft();
      verdicts = appended(verdicts, verdict);
      if (rule.spec.stop && Array.isArray(verdict.outcome)) break;
    }
    return verdicts ?? [];
  }

  /** What there is to remember of a publish whichever rules match it. */
  learn({ topic, payload }: DevicePublish, memory: Memory): Change | undefined {
    if (!this.#learnsBirths) return undefined;
    allowSteps(this.limits.ruleSteps);
    return learnBirth(topic, payload, memory);
  }
}

function byIndex(a: Rule, b: Rule): number {
  return a.index - b.index;
}
