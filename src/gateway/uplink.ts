import type { Broker } from '../broker/broker.js';
import type { Exchange } from '../broker/exchanges/exchange.js';
import type { Queue } from '../broker/queue.js';
import type { KeepOptions } from '../broker/set-aside.js';
import { type Destination, shareName } from '../broker/set-aside-record.js';
import { REJECTED_QUEUE } from '../broker/specs.js';
import type { DevicePublish } from '../message/device-publish.js';
import type { Message } from '../message/message.js';
import type { Work } from '../monitor/scheduler.js';
import { Arrival } from '../rules/arrival.js';
import { keptMessage } from '../rules/kept-publish.js';
import type { Space } from '../rules/memory.js';
import { newMessageId } from '../rules/message-id.js';
import type { Rule, Verdict } from '../rules/rule.js';
import { LimitError, RuleError } from '../rules/rule-error.js';
import { identify } from '../rules/rule-identity.js';
import type { RuleSet } from '../rules/rule-set.js';
import type { StepTrace } from '../rules/trace.js';
import { matchesFilter } from '../topic/filter.js';
import { RuleMemory } from './rule-memory.js';

/** About as many steps of a rule as take the time of one small publish. */
const STEPS_PER_PUBLISH = 200;

const HELD = { held: true };
const DRY_RUN = { trace() {} };

/** One message that a publish gave rise to, and where it went. */
export interface Route {
  readonly rule: string | undefined;
  readonly exchange: string;
  readonly routingKey: string;
  readonly queues: readonly string[];
  /** Why it went to `causeway.rejected`. */
  readonly reason: string | undefined;
  /** Set where the rule has made a new one. */
  readonly body?: Buffer | undefined;
  /** What the rule's steps did. Only its first route has them. */
  readonly steps?: readonly StepTrace[] | undefined;
  /** Set, in place of a message, to how many the rule held back. */
  readonly filtered?: number;
}

/**
 * What became of a publish. `routed`: a queue took it, or a rule filtered it on purpose. `rejected`: at least one copy
 * was set aside. `held back`: one would have been, and there is no room for it, so nothing at all was done.
 */
export type Fate = 'routed' | 'rejected' | 'held back' | 'no rule matched' | 'no binding matched';

interface RuleCounts {
  matched: number;
  rejected: number;
  /** Messages that `dedupe`, `onChange` or `silence` held back. */
  filtered: number;
  /** Keys that went silent. */
  alarms: number;
}

/** One publish on its way to the queues. */
interface Passage {
  readonly arrival: Arrival;
  readonly routes: Route[] | undefined;
  /** See `KeepOptions`. */
  readonly mayOverflow: boolean;
}

/** The one path from devices to queues: rules, then exchanges. */
export class Uplink {
  /** While set, it hears of every publish. */
  onPublish: ((publish: DevicePublish, routes: readonly Route[]) => void) | undefined;
  /** Messages matched and rejected, by rule name. */
  readonly counts = new Map<string, RuleCounts>();
  readonly memory: RuleMemory;
  #rules!: RuleSet;

  constructor(
    readonly broker: Broker,
    rules: RuleSet,
  ) {
    this.memory = new RuleMemory(broker, (space, alarm) => this.#raise(space, alarm));
    this.rules = rules;
  }

  get rules(): RuleSet {
    return this.#rules;
  }

  /** Replaced on a reload. A rule that keeps its name keeps its counts. */
  set rules(rules: RuleSet) {
    const earlier = new Map(this.counts);
    this.counts.clear();
    for (const { name } of rules.all)
      this.counts.set(name, earlier.get(name) ?? { matched: 0, rejected: 0, filtered: 0, alarms: 0 });
    this.#rules = rules;
    this.memory.configure(rules.spaces.keys());
  }

  /**
   * Passes a publish through the rules into the queues. `isWanted` says that a subscriber or the retain flag has a
   * use for it, so that it is not unrouted. Only one that `canWait`, for its acknowledgement, is ever held back.
   */
  accept(publish: DevicePublish, isWanted: boolean, canWait = false): Fate {
    const arrival = this.#arrive(publish);
    const verdicts = this.#rules.apply(arrival, undefined, this.memory, this.onPublish !== undefined);
    this.#charge('ingest', verdicts);
    if (canWait && this.broker.setAside.isTight && !this.#hasRoom(publish, verdicts)) return 'held back';
    const passage = { arrival, routes: this.onPublish && [], mayOverflow: !canWait };
    const fate = this.#follow(passage, verdicts);
    const birth = this.#rules.learn(publish, this.memory);
    if (birth) this.memory.commit(birth, publish.client.id);
    if (!isWanted && fate !== 'routed' && fate !== 'rejected') {
      this.#keep(passage, { kind: 'rules' }, fate, undefined, { isUnrouted: true });
    }
    if (passage.routes) this.onPublish?.(publish, passage.routes);
    return fate;
  }

  /** Keeps an accepted publish for a session, group or retained slot that had no room for it. */
  setAside(publish: DevicePublish, to: Destination, reason: string): void {
    const passage = { arrival: this.#arrive(publish), routes: [], mayOverflow: true };
    this.#keep(passage, to, reason);
    this.onPublish?.(publish, passage.routes);
  }

  /** For a replay: applies these rules. What reaches no queue is left to the caller. */
  route(arrival: Arrival, rules: readonly Rule[]): Fate {
    const verdicts = this.#rules.apply(arrival, rules, this.memory);
    this.#charge('move', verdicts);
    return this.#follow({ arrival, routes: undefined, mayOverflow: false }, verdicts);
  }

  /** A publish was admitted as one message with a simple rule. What it took beyond that shortens the turn. */
  #charge(work: Work, verdicts: readonly Verdict[]): void {
    let cost = 0;
    for (const verdict of verdicts) {
      cost += verdict.cost / STEPS_PER_PUBLISH + verdict.changes.length;
      if (Array.isArray(verdict.outcome) && verdict.outcome.length > 1) cost += verdict.outcome.length - 1;
    }
    if (cost > 1) this.broker.monitor.scheduler.charge(work, cost - 1);
  }

  #arrive(publish: DevicePublish): Arrival {
    return new Arrival(publish, Math.floor(this.broker.monitor.clock.turn.wall / 1000));
  }

  /** Whether all that these verdicts would set aside can be kept. */
  #hasRoom({ client }: DevicePublish, verdicts: readonly Verdict[]): boolean {
    const { router, setAside } = this.broker;
    return verdicts.every(({ rule, outcome }) => {
      if (typeof outcome === 'string') return true;
      const exchange = router.exchanges.get(rule.exchange);
      if (outcome instanceof RuleError || !exchange) return setAside.hasRoomFor(shareName('client', client.id));
      const full = outcome.flatMap((message) =>
        router.route(exchange, message, DRY_RUN).filter((queue) => queue.isFullFor(message)),
      );
      return full.every((queue) => queue.deadLettersRefused || setAside.hasRoomFor(shareName('queue', queue.name)));
    });
  }

  #follow(passage: Passage, verdicts: readonly Verdict[]): Fate {
    let fate: Fate = 'no rule matched';
    for (const verdict of verdicts) {
      const { rule, outcome, trace } = verdict;
      if (typeof outcome === 'string') continue;
      const { routes } = passage;
      const first = routes?.length ?? 0;
      const counts = this.counts.get(rule.name) as RuleCounts;
      const result =
        outcome instanceof RuleError ? this.#reject(passage, rule, outcome) : this.#act(passage, verdict, outcome);
      counts.matched++;
      counts.filtered += verdict.filtered;
      if (result === 'rejected') counts.rejected++;
      if (routes?.[first]) routes[first] = { ...routes[first], steps: trace };
      fate = graver(fate, result);
    }
    return fate;
  }

  /** A rule remembers nothing of what reached no queue, or it would filter the replay of it. */
  #act(passage: Passage, { rule, filtered, changes }: Verdict, messages: readonly Message[]): Fate {
    const exchange = this.broker.router.exchanges.get(rule.exchange);
    if (!exchange) return this.#reject(passage, rule, missingExchange(rule));
    // A consumer must not get a message that a crash could make the rule forget having sent.
    const held = changes.length > 0 || passage.arrival.publish.qos === 2;
    let fate: Fate = filtered > 0 ? 'routed' : 'no binding matched';
    for (const message of messages) fate = graver(fate, this.#publish(passage, rule, exchange, message, held));
    if (filtered > 0) {
      passage.routes?.push({
        rule: rule.name,
        exchange: rule.exchange,
        routingKey: '',
        queues: [],
        reason: undefined,
        filtered,
      });
    }
    if (fate === 'no binding matched') return fate;
    for (const change of changes) this.memory.commit(change, passage.arrival.publish.client.id);
    return fate;
  }

  /** Sends the message that a `silence` rule made of a key's last publish, unless its topic is no longer watched. */
  #raise(space: Space, kept: Message): void {
    const { router, monitor, setAside } = this.broker;
    const rule = this.#rules.spaces.get(space) as Rule;
    if (!matchesFilter(rule.filter, String(kept.properties.headers?.get('mqtt-topic')))) return;
    const timestamp = Math.floor(monitor.clock.wall() / 1000);
    const messageId = rule.spec.messageId ? kept.properties.messageId : newMessageId().toString();
    const unasked = { expiration: undefined, replyTo: undefined, correlationId: undefined };
    const deliveryMode = rule.spec.persistent === false ? 1 : 2;
    const message = kept.with({ ...unasked, timestamp, messageId, deliveryMode }, rule.exchange);
    const exchange = router.exchanges.get(rule.exchange);
    const { queues = [], refused = [] } = exchange ? this.broker.publish(exchange, message, HELD) : {};
    (this.counts.get(rule.name) as RuleCounts).alarms++;
    for (const queue of refused) this.broker.setAsideRefused(queue, message, rule.name, { mayOverflow: true });
    if (queues.length > 0) return;
    const reason = exchange ? 'no binding matched' : missingExchange(rule).message;
    const record = {
      message,
      rule: rule.name,
      to: { kind: 'exchange', served: [] } as const,
      reason,
      expiresAt: Infinity,
    };
    setAside.keep(record, { mayOverflow: true, isUnrouted: exchange !== undefined });
  }

  #publish(passage: Passage, rule: Rule, exchange: Exchange<Queue>, message: Message, held: boolean): Fate {
    const { routes, mayOverflow } = passage;
    const { queues, refused } = this.broker.publish(exchange, message, held ? HELD : undefined);
    if (routes) {
      const names = queues.filter((queue) => !refused.includes(queue)).map(({ name }) => name);
      routes.push({ ...routeOf(rule, message, names), body: rule.spec.body && message.body });
    }
    let fate: Fate = queues.length > 0 ? 'routed' : 'no binding matched';
    for (const queue of refused) {
      const keptIn = this.broker.setAsideRefused(queue, message, rule.name, { held, mayOverflow });
      if (keptIn === undefined) continue;
      routes?.push(routeOf(rule, message, [keptIn], queue.fullReason));
      fate = 'rejected';
    }
    return fate;
  }

  #reject(passage: Passage, rule: Rule, error: RuleError): Fate {
    const { monitor } = this.broker;
    const { client, topic } = passage.arrival.publish;
    if (error instanceof LimitError) monitor.limitReached(error.limit, client.id, error.max + 1);
    monitor.log('warn', 'a rule rejected a publish', {
      rule: rule.name,
      client: client.id,
      topic,
      reason: error.message,
    });
    this.#keep(passage, { kind: 'rule', ...identify(rule, this.#rules.matching(topic)) }, error.message, rule);
    return 'rejected';
  }

  #keep(passage: Passage, to: Destination, reason: string, rule?: Rule, options?: KeepOptions): void {
    const { arrival, routes, mayOverflow } = passage;
    const { publish } = arrival;
    const message = keptMessage(arrival, rule?.exchange);
    const record = { message, publish, to, reason, expiresAt: this.broker.monitor.clock.now() + message.ttlMs };
    const keptIn = this.broker.setAside.keep(record, { held: publish.qos === 2, mayOverflow, ...options });
    routes?.push(routeOf(rule, message, [keptIn], keptIn === REJECTED_QUEUE ? reason : undefined));
  }
}

function graver(fate: Fate, other: Fate): Fate {
  return fate === 'rejected' || (fate === 'routed' && other !== 'rejected') ? fate : other;
}

/** A client may delete an exchange that the file declares. */
export function missingExchange({ exchange }: Rule): RuleError {
  return new RuleError(`exchange ${exchange} does not exist`);
}

function routeOf(rule: Rule | undefined, { exchange, routingKey }: Message, queues: string[], reason?: string): Route {
  return { rule: rule?.name, exchange, routingKey, queues, reason };
}
