// The steps of a rule that split a publish or hold it back.

import type { Vocabulary } from '../../rules/expression.js';
import type { Keyed } from '../../rules/filters.js';
import type { Space } from '../../rules/memory.js';
import type { RuleSpec } from '../../rules/rule.js';
import { fingerprintOf } from '../../rules/rule-identity.js';
import { type PublishScope, readsPart } from '../../rules/scope.js';
import { expressionShape, type Shape } from '../../rules/shape.js';
import type { Path } from '../report.js';
import type { Entry, Settings } from '../schema.js';
import type { Mapping } from './mapping.js';

/** The default key with `forEach`. A map's entries are separate sensors, and a list's items are readings of one. */
const TOPIC_AND_KEY = 'type(index) == string ? topic + " " + index : topic';

export function buildSteps(
  path: Path,
  entry: Entry<Settings['rules']>,
  vocabulary: Vocabulary<PublishScope>,
  mapping: Mapping,
): Pick<RuleSpec, 'forEach' | 'dedupe' | 'onChange' | 'silence'> {
  const { report } = mapping;
  const { forEach, dedupe, onChange, silence } = entry;
  // A wildcard may be named `string`, which a default needs as a type.
  const variables = new Map([...vocabulary.variables].filter(([name]) => name !== 'string'));
  const standard = (source: string): Shape<PublishScope> => expressionShape(source, { variables });

  const shapeAt = (at: Path, written: unknown, isBeforeParts = false): Shape<PublishScope> => {
    const shape = mapping.shape([...path, ...at], written, vocabulary);
    if (isBeforeParts && forEach !== undefined && readsPart(shape)) {
      report.error([...path, ...at], `${at[0]} comes before the parts, so it cannot read item or index`);
    }
    if (typeof written === 'string' && !written.includes('${') && /^(payload|item|client)\b|^topic$/.test(written)) {
      report.error([...path, ...at], `this is plain text; an expression is written as \${${written}}`);
    }
    return shape;
  };

  const keyed = (step: Space['step'], key: unknown, keepMs: number, otherwise: string): Keyed => ({
    // What a rule remembers stays while its name and key do. Without a name, any change to it starts afresh.
    space: { id: `${step} ${fingerprintOf({ rule: entry.name || entry, key })}`, step, keepMs },
    key: key === undefined ? standard(otherwise) : shapeAt([step, 'key'], key, step === 'dedupe'),
  });

  if (silence && (dedupe || onChange)) {
    report.error(
      [...path, 'silence'],
      'silence must hear every publish: put dedupe or onChange in a rule of its own',
      'key',
    );
  }
  const parts = forEach === undefined ? undefined : shapeAt(['forEach'], forEach, true);
  if (parts && !/^(list|map|dyn)$/.test(parts.type) && !report.hasErrorIn([...path, 'forEach'])) {
    report.error([...path, 'forEach'], 'expected a list or a map, such as ${payload.readings}');
  }
  const partKey = parts ? TOPIC_AND_KEY : 'topic';
  const whole = parts ? 'item' : entry.decode ? 'payload' : 'payloadBytes';
  return {
    forEach: parts,
    dedupe: dedupe && keyed('dedupe', dedupe.key, dedupe.within, '[topic, payloadBytes]'),
    onChange: onChange && {
      ...keyed('onChange', onChange.key, Infinity, partKey),
      value: onChange.value === undefined ? standard(whole) : shapeAt(['onChange', 'value'], onChange.value),
      by: onChange.by,
      atLeastEveryMs: onChange.atLeastEvery ?? Infinity,
    },
    silence: silence && keyed('silence', silence.key, silence.after, partKey),
  };
}
