import type { FieldValue } from '../../message/field-value.js';
import { COMMAND_VARIABLES, compileDownlink, compileTopic, type DownlinkRule } from '../../rules/downlink-rule.js';
import { GATEWAY_HEADER } from '../../rules/envelope.js';
import { compileExpression, type Expression, isReserved, type Vocabulary } from '../../rules/expression.js';
import type { RuleSpec } from '../../rules/rule.js';
import { fingerprintOf } from '../../rules/rule-identity.js';
import { RuleSet } from '../../rules/rule-set.js';
import { PART_VARIABLES, PUBLISH_VARIABLES, type PublishScope } from '../../rules/scope.js';
import { Template } from '../../rules/template.js';
import { parseTopicPattern } from '../../rules/topic-pattern.js';
import type { Path, Report } from '../report.js';
import type { Entry, Settings } from '../schema.js';
import { invalid, lengthProblem, valid } from '../values.js';
import { warnOfFalseWildcards } from './bindings.js';
import { ExchangeNames } from './exchange-names.js';
import { checkSpelling, constantField, fieldName } from './fields.js';
import type { Mapping } from './mapping.js';
import { buildSteps } from './rule-steps.js';

export const DEFAULT_EXCHANGE = 'amq.topic';

export function ruleName(entry: { readonly name?: string | undefined }, index: number): string {
  return entry.name || `rule-${index + 1}`;
}

export function buildRules(settings: Settings, mapping: Mapping): RuleSet {
  const { report, limits } = mapping;
  if (!settings.rules) return new RuleSet([{ name: 'default', filter: '#', exchange: DEFAULT_EXCHANGE }], limits);
  const exchanges = new ExchangeNames(settings, report);
  const taken = new Set<string>();
  return new RuleSet(
    valid(settings.rules).flatMap(([index, entry]) => {
      const path = ['rules', index];
      const name = uniqueName(taken, path, ruleName(entry, index), report);
      exchanges.checkPublishable([...path, 'exchange'], entry.exchange ?? DEFAULT_EXCHANGE);
      return buildRule(path, name, entry, mapping) ?? [];
    }),
    limits,
    mapping.codecs,
  );
}

export function buildDownlink({ downlink, queues = {} }: Settings, mapping: Mapping): DownlinkRule[] {
  const { report, limits } = mapping;
  const taken = new Set<string>();
  const consumed = new Set<string>();
  return valid(downlink).flatMap(([index, { queue, qos = 1, retain = false, ...entry }]) => {
    const path = ['downlink', index];
    const name = uniqueName(taken, path, entry.name || `downlink-${index + 1}`, report);
    if (!Object.hasOwn(queues, queue)) report.unknown([...path, 'queue'], 'queue', queue, Object.keys(queues));
    if (consumed.has(queue))
      report.warn(
        [...path, 'queue'],
        'an earlier downlink rule consumes this queue too: each message goes to only one of them',
      );
    consumed.add(queue);
    const vocabulary = mapping.vocabulary(path, entry, COMMAND_VARIABLES);
    const source = entry.topic;
    const steps = {
      decode: entry.decode && mapping.decoders(path, entry),
      topic:
        source === undefined ? undefined : report.attempt([...path, 'topic'], () => compileTopic(source, vocabulary)),
      body: mapping.body(path, entry, vocabulary),
    };
    return { name, queue, to: entry.to, qos, retain, apply: compileDownlink(steps, limits) };
  });
}

function uniqueName(taken: Set<string>, path: Path, name: string, report: Report): string {
  if (taken.has(name)) report.error([...path, 'name'], `an earlier rule is named "${name}" too`);
  taken.add(name);
  return name;
}

function buildRule(path: Path, name: string, entry: Entry<Settings['rules']>, mapping: Mapping): RuleSpec | undefined {
  const { report } = mapping;
  const pattern = report.attempt([...path, 'topic'], () => parseTopicPattern(entry.topic));
  if (!pattern) return undefined;
  warnOfFalseWildcards([...path, 'topic'], pattern.filter, report);
  const own = new Map([...PUBLISH_VARIABLES, ...(entry.forEach === undefined ? [] : PART_VARIABLES)]);
  for (const wildcard of pattern.wildcards.keys()) {
    if (!own.has(wildcard) && !/^payload(Text|Bytes)?$/.test(wildcard) && !isReserved(wildcard)) continue;
    return report.error([...path, 'topic'], `"${wildcard}" is taken in expressions: give the wildcard another name`);
  }
  const variables = mapping.vocabulary(path, entry, [...pattern.wildcards, ...own]);
  const decoders = mapping.decoders(path, entry);
  const check = entry.schema === undefined ? undefined : mapping.schema([...path, 'schema'], entry.schema);

  const compile = <T>(
    key: 'when' | 'routingKey' | 'priority' | 'contentType' | 'messageId',
    compiler: (source: string, variables: Vocabulary<PublishScope>) => T,
  ) => {
    const source = entry[key];
    return source === undefined ? undefined : report.attempt([...path, key], () => compiler(source, variables));
  };
  const headers = new Map<string, Template<PublishScope> | FieldValue>();
  for (const [header, value] of valid(entry.headers)) {
    if (value !== null) checkSpelling([...path, 'headers', header], value, report);
    report.attempt([...path, 'headers', header], () => headers.set(headerName(header), headerValue(value, variables)));
  }
  return {
    name,
    isUnnamed: !entry.name,
    fingerprint: fingerprintOf({ ...entry, name: undefined }),
    filter: pattern.filter,
    from: entry.from,
    exchange: entry.exchange ?? DEFAULT_EXCHANGE,
    decode: entry.decode && decoders,
    schema: check && { check, of: decoders },
    ...buildSteps(path, entry, variables, mapping),
    when: compile('when', condition),
    routingKey: compile('routingKey', shortTemplate),
    priority: compile('priority', priority),
    contentType: compile('contentType', shortTemplate),
    headers,
    body: mapping.body(path, entry, variables),
    messageId: compile('messageId', shortTemplate),
    persistent: entry.persistent,
    stop: entry.stop,
  };
}

function condition(source: string, variables: Vocabulary<PublishScope>): Expression<PublishScope> {
  // The braces that other settings need are harmless here.
  const bare = /^\s*\$\{(?!\s*env\.)((?:(?!\$\{(?!\s*env\.)).)*)\}\s*$/s.exec(source)?.[1] ?? source;
  if (/\$\{(?!\s*env\.)/.test(bare)) invalid('when is an expression already: write it without ${ }');
  const expression = compileExpression(bare.trim(), variables);
  return /^(bool|dyn)$/.test(expression.type)
    ? expression
    : invalid(`when must be true or false, but this gives ${expression.type}`);
}

function shortTemplate(source: string, variables: Vocabulary<PublishScope>): Template<PublishScope> {
  const template = new Template(source, variables);
  const problem = lengthProblem(template.parts.filter((part) => typeof part === 'string').join(''));
  return problem === undefined ? template : invalid(problem);
}

function priority(source: string, variables: Vocabulary<PublishScope>): Template<PublishScope> {
  const template = new Template(source, variables);
  const { constant, only } = template;
  if (constant !== undefined && !/^-?\d+(\.\d+)?$/.test(constant)) {
    invalid('expected a number from 0 to 255, or an expression in braces such as ${payload.severity}');
  }
  if (only && !/^(u?int|double|string|dyn)$/.test(only.type))
    invalid(`a priority is a number, but this gives ${only.type}`);
  return template;
}

function headerName(name: string): string {
  if (GATEWAY_HEADER.test(name) || /^B?CC$/.test(name)) invalid('a rule cannot set mqtt-*, causeway-*, CC or BCC');
  return fieldName(name);
}

function headerValue(value: unknown, variables: Vocabulary<PublishScope>): Template<PublishScope> | FieldValue {
  if (value === null) invalid('this header has no value; one that starts with # needs quotes');
  if (typeof value !== 'string') return constantField(value);
  const template = new Template(value, variables);
  return template.constant ?? template;
}
