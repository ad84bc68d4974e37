import type { Destination } from '../broker/exchanges/exchange.js';
import { dryRunRouter, queuesOf, type Router } from '../broker/router.js';
import { REJECTED_QUEUE, UNROUTED_QUEUE } from '../broker/specs.js';
import type { Config } from '../config/config.js';
import type { DeviceProperties, DevicePublish } from '../message/device-publish.js';
import { type FieldTable, NO_FIELDS, toJson } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import { Arrival } from '../rules/arrival.js';
import type { Outcome, Rule } from '../rules/rule.js';
import { RuleError } from '../rules/rule-error.js';
import { isHiddenFrom, isTopic } from '../topic/filter.js';
import { forecastOverflows, type Overflow } from './overflow-forecast.js';
import { missingExchange } from './uplink.js';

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
  readonly properties?: DeviceProperties | undefined;
}

/** A binding that was followed, or an alternate exchange that was taken. */
export interface Step {
  readonly source: string;
  readonly kind: 'queue' | 'exchange' | 'alternate';
  readonly destination: string;
  readonly key: string;
  readonly arguments: Readonly<Record<string, unknown>>;
}

export interface ExplainedMessage {
  readonly exchange: string;
  readonly routingKey: string;
  readonly priority: number | undefined;
  readonly contentType: string | undefined;
  readonly headers: Readonly<Record<string, unknown>>;
  readonly bindings: readonly Step[];
  /** Set where some of its `queues` are full. */
  readonly overflows?: readonly Overflow[];
  readonly queues: readonly string[];
}

export interface ExplainedRule {
  readonly name: string;
  readonly filter: string;
  readonly result: 'matched' | 'rejected' | 'skipped';
  /** Why, in words. */
  readonly reason: string;
  /** Set where it matched. */
  readonly message?: ExplainedMessage;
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
export function explain(config: Config, request: ExplainRequest, live?: Router<Destination>): Explanation {
  if (!isTopic(request.topic)) throw new Error('expected a topic: it cannot be empty, or hold the wildcards + and #');
  if (request.from !== undefined && !config.bridges.some(({ name }) => name === request.from)) {
    throw new Error(`the configuration has no bridge "${request.from}"`);
  }
  const router = live && !config.upstream ? live : dryRunRouter(config.declarations);
  return explainRules(config, request, router, config.rules.all);
}

/** Like `explain`, but it lists only the rules in `shown`, or by default those whose topic matches. */
export function explainRules(
  config: Config,
  request: ExplainRequest,
  router: Router<Destination>,
  shown?: readonly Rule[],
): Explanation {
  const { topic } = request;
  const arrival = new Arrival(toPublish(request), Math.floor(Date.now() / 1000), config.limits.nesting);
  const matching = config.rules.matching(topic);
  const verdicts = config.rules.apply(arrival, matching);
  const outcomes = new Map(verdicts.map(({ rule, outcome }) => [rule, outcome]));
  const stopped = new Set(matching.slice(verdicts.length));

  const rules = (shown ?? matching).map((rule): ExplainedRule => {
    const { name, filter } = rule;
    const outcome = outcomes.get(rule);
    if (outcome !== undefined) return { name, filter, ...explainOutcome(rule, outcome, router) };
    const reason = stopped.has(rule) ? `rule ${verdicts.at(-1)?.rule.name} has stop: true` : mismatch(filter, topic);
    return { name, filter, result: 'skipped', reason };
  });
  const queues = new Set(
    rules.flatMap(({ result, message }) =>
      result === 'rejected' ? REJECTED_QUEUE : message ? destinationsOf(message) : [],
    ),
  );
  if (queues.size === 0 && !request.retain && !rules.some(({ message }) => message?.overflows))
    queues.add(UNROUTED_QUEUE);
  return { topic, rules, queues: [...queues] };
}

function toPublish({
  topic,
  payload = '',
  qos = 1,
  retain = false,
  from,
  clientId = 'explain',
  username,
  properties,
}: ExplainRequest): DevicePublish {
  const client = from === undefined ? { id: clientId, username } : { id: from, username: undefined, bridge: from };
  return { client, topic, payload: Buffer.from(payload), qos, retain, properties, reply: undefined };
}

function explainOutcome(
  rule: Rule,
  outcome: Outcome,
  router: Router<Destination>,
): Omit<ExplainedRule, 'name' | 'filter'> {
  const when = rule.spec.when?.source;
  if (outcome === 'other source') return { result: 'skipped', reason: `it is only for bridge ${rule.spec.from}` };
  if (outcome === 'false') return { result: 'skipped', reason: `when is false: ${when}` };
  if (outcome === 'missing') return { result: 'skipped', reason: `when reads a field that is missing: ${when}` };
  if (outcome instanceof RuleError) return { result: 'rejected', reason: outcome.message };
  if (!router.exchanges.has(rule.exchange)) return { result: 'rejected', reason: missingExchange(rule).message };
  const reason = `the topic matches ${rule.filter}${when === undefined ? '' : `, and when is true: ${when}`}`;
  return { result: 'matched', reason, message: follow(outcome, router) };
}

function follow(message: Message, router: Router<Destination>): ExplainedMessage {
  const { exchange, routingKey, properties } = message;
  const steps = router.steps(router.exchange(exchange), message);
  const overflows = forecastOverflows(router, queuesOf(steps), message);
  return {
    exchange,
    routingKey,
    priority: properties.priority,
    contentType: properties.contentType,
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
