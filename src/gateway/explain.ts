import type { ExplainedMessage, ExplainedRule, Overflow } from '../admin/answers.js';
import { preview } from '../admin/preview.js';
import { toDeadLetter } from '../broker/dead-letter.js';
import type { Destination } from '../broker/exchanges/exchange.js';
import { Queue } from '../broker/queue.js';
import { dryRunRouter, queuesOf, type Router } from '../broker/router.js';
import { REJECTED_QUEUE, UNROUTED_QUEUE } from '../broker/specs.js';
import type { Config } from '../config/config.js';
import type { Claims, DeviceProperties, DevicePublish } from '../message/device-publish.js';
import { type FieldTable, NO_FIELDS, toJson } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import { Arrival } from '../rules/arrival.js';
import { type Memory, NO_MEMORY, ScratchMemory } from '../rules/memory.js';
import type { Rule, Verdict } from '../rules/rule.js';
import { RuleError } from '../rules/rule-error.js';
import { describeStep } from '../rules/trace.js';
import { isHiddenFrom, isTopic } from '../topic/filter.js';
import { missingExchange } from './uplink.js';

const MAX_MESSAGES_SHOWN = 100;
const MAX_BODY_BYTES = 64 * 1024;

/** A publish to try out. */
export interface ExplainRequest {
  readonly topic: string;
  readonly payload?: string | Buffer | undefined;
  readonly qos?: 0 | 1 | 2 | undefined;
  readonly retain?: boolean | undefined;
  /** The bridge that it comes through. */
  readonly from?: string | undefined;
  readonly clientId?: string | undefined;
  readonly username?: string | undefined;
  /** What its login said of it. */
  readonly claims?: Claims | undefined;
  readonly properties?: DeviceProperties | undefined;
}

/** Plain data, fit for JSON. */
export interface Explanation {
  readonly topic: string;
  /** In the order of the file. */
  readonly rules: readonly ExplainedRule[];
  /** Every queue reached, `causeway.rejected` and `causeway.unrouted` included. It assumes that no one subscribes. */
  readonly queues: readonly string[];
}

/**
 * What would become of a publish, by the real rules and routing code. Nothing is stored or counted. A running
 * gateway's router also has its clients' bindings; with an upstream it lacks the file's, and is not used.
 * @throws if the topic is not valid.
 */
export function explain(
  config: Config,
  request: ExplainRequest,
  live?: Router<Destination>,
  memory = NO_MEMORY,
): Explanation {
  if (!isTopic(request.topic)) throw new Error('expected a topic: it cannot be empty, or hold the wildcards + and #');
  if (request.from !== undefined && !config.bridges.some(({ name }) => name === request.from)) {
    throw new Error(`the configuration has no bridge "${request.from}"`);
  }
  const router = live && !config.upstream ? live : dryRunRouter(config.declarations);
  const explanation = explainRules(config, request, router, memory, config.rules.all);
  return { ...explanation, rules: explanation.rules.map(abridged) };
}

/** Like `explain`, but it lists every message, and only the rules in `shown`, or by default those whose topic matches. */
export function explainRules(
  config: Config,
  request: ExplainRequest,
  router: Router<Destination>,
  memory: Memory,
  shown?: readonly Rule[],
): Explanation {
  const { topic } = request;
  const matching = config.rules.matching(topic);
  const applied = config.rules.apply(arrivalOf(request), matching, memory, true);
  const verdicts = new Map(applied.map((verdict) => [verdict.rule, verdict]));
  const stopped = new Set(matching.slice(applied.length));

  const rules = (shown ?? matching).map((rule): ExplainedRule => {
    const { name, filter } = rule;
    const verdict = verdicts.get(rule);
    if (verdict) {
      const steps = verdict.trace?.slice(0, MAX_MESSAGES_SHOWN).map((step) => describeStep(step)) ?? [];
      return { name, filter, ...explainVerdict(verdict, router), ...(steps.length > 0 && { steps }) };
    }
    const reason = stopped.has(rule) ? `rule ${applied.at(-1)?.rule.name} has stop: true` : mismatch(filter, topic);
    return { name, filter, result: 'skipped', reason };
  });
  const queues = new Set(
    rules.flatMap(({ result, messages = [] }) =>
      result === 'rejected' ? REJECTED_QUEUE : messages.flatMap(destinationsOf),
    ),
  );
  const isTaken =
    applied.some(({ filtered }) => filtered > 0) ||
    rules.some(({ messages }) => messages?.some(({ overflows }) => overflows));
  if (queues.size === 0 && !request.retain && !isTaken) queues.add(UNROUTED_QUEUE);
  return { topic, rules, queues: [...queues] };
}

/** What the rules would remember after these publishes. */
export function memoryAfter({ rules }: Config, requests: readonly ExplainRequest[]): Memory {
  const memory = new ScratchMemory();
  for (const arrival of requests.map(arrivalOf)) {
    const birth = rules.learn(arrival.publish, memory);
    for (const { changes } of rules.apply(arrival, undefined, memory)) memory.commit(changes);
    if (birth) memory.commit([birth]);
  }
  return memory;
}

function abridged(rule: ExplainedRule): ExplainedRule {
  const { messages = [] } = rule;
  const moreMessages = messages.length - MAX_MESSAGES_SHOWN;
  return moreMessages > 0 ? { ...rule, messages: messages.slice(0, MAX_MESSAGES_SHOWN), moreMessages } : rule;
}

/** No explanation shows its time. */
function arrivalOf(request: ExplainRequest): Arrival {
  return new Arrival(toPublish(request), 0);
}

function toPublish({
  topic,
  payload = '',
  qos = 1,
  retain = false,
  from,
  clientId = 'explain',
  username,
  claims,
  properties,
}: ExplainRequest): DevicePublish {
  const client =
    from === undefined
      ? { id: clientId, username, ...(claims && { claims }) }
      : { id: from, username: undefined, bridge: from };
  return { client, topic, payload: Buffer.from(payload), qos, retain, properties, reply: undefined };
}

function explainVerdict(
  { rule, outcome, filtered, changes }: Verdict,
  router: Router<Destination>,
): Omit<ExplainedRule, 'name' | 'filter'> {
  const when = rule.spec.when?.source;
  if (outcome === 'other source') return { result: 'skipped', reason: `it is only for bridge ${rule.spec.from}` };
  if (outcome === 'false') return { result: 'skipped', reason: `when is false: ${when}` };
  if (outcome === 'missing') return { result: 'skipped', reason: `when reads a field that is missing: ${when}` };
  if (outcome === 'empty') return { result: 'skipped', reason: 'forEach has no parts' };
  if (outcome instanceof RuleError) return { result: 'rejected', reason: outcome.message };
  if (!router.exchanges.has(rule.exchange)) return { result: 'rejected', reason: missingExchange(rule).message };
  const reason = `the topic matches ${rule.filter}${when === undefined ? '' : `, and when is true: ${when}`}`;
  const explained = (made: Message): ExplainedMessage => explainMessage(made, rule.spec.body !== undefined, router);
  const messages = outcome.map(explained);
  const [message] = messages;
  if (message) {
    return {
      result: 'matched',
      reason: filtered > 0 ? `${reason}; onChange holds back ${filtered}` : reason,
      message,
      messages,
    };
  }
  const alarm = changes.find((change) => change.alarm)?.alarm;
  if (alarm)
    return { result: 'filtered', reason: 'it sends its message only if nothing follows', alarm: explained(alarm) };
  return { result: 'filtered', reason: 'it repeats an earlier publish' };
}

function explainMessage(message: Message, hasNewBody: boolean, router: Router<Destination>): ExplainedMessage {
  const { exchange, routingKey, properties } = message;
  const steps = router.steps(router.exchange(exchange), message);
  const overflows = forecastOverflows(router, queuesOf(steps), message);
  return {
    exchange,
    routingKey,
    priority: properties.priority,
    contentType: properties.contentType,
    body: hasNewBody ? preview(message.body, MAX_BODY_BYTES) : undefined,
    headers: plain(properties.headers ?? NO_FIELDS),
    bindings: steps
      .filter(({ via }) => via === 'binding' || via === 'alternate')
      .map(({ source, kind, destination, binding }) => ({
        source,
        kind: binding ? kind : 'alternate',
        destination,
        key: binding?.key ?? '',
        arguments: plain(binding?.arguments ?? NO_FIELDS),
      })),
    queues: [...queuesOf(steps)],
    ...(overflows.length > 0 && { overflows }),
  };
}

/** Where a message ends up, given the queues that are full. */
function destinationsOf({ queues, overflows = [] }: ExplainedMessage): string[] {
  return queues.flatMap((name) => overflows.find(({ queue }) => queue === name)?.instead ?? name);
}

function plain(table: FieldTable): Record<string, unknown> {
  return toJson(table) as Record<string, unknown>;
}

/** Where a topic parts from a filter that does not match it. */
function mismatch(filter: string, topic: string): string {
  const start = `the topic does not match ${filter}`;
  if (isHiddenFrom(filter, topic)) return `${start}: a wildcard does not match a first level that starts with $`;
  const levels = topic.split('/');
  for (const [index, wanted] of filter.split('/').entries()) {
    const level = levels[index];
    if (level === undefined) return `${start}: it has too few levels`;
    if (wanted !== '+' && wanted !== level) return `${start}: level ${index + 1} is not "${wanted}"`;
  }
  return `${start}: it has too many levels`;
}

/** Only the queues of a running gateway can be full. */
function forecastOverflows(router: Router<Destination>, names: Iterable<string>, message: Message): Overflow[] {
  const full = [...names].flatMap((name) => {
    const queue = router.queues.get(name);
    return queue instanceof Queue && queue.isFullFor(message) ? queue : [];
  });
  return full.map((queue) => {
    if (!queue.deadLettersRefused) return { queue: queue.name, instead: [REJECTED_QUEUE] };
    const exchange = router.exchanges.get(queue.options.deadLetterExchange ?? '');
    const deadLetter = toDeadLetter(queue, message, 'maxlen', 0, router.queues as Map<string, Queue>);
    const reached = exchange ? [...queuesOf(router.steps(exchange, deadLetter.message))] : [];
    return { queue: queue.name, instead: reached.filter((name) => !deadLetter.cycle.has(name)) };
  });
}
