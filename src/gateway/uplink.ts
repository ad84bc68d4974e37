import type { Broker } from '../broker/broker.js';
import type { KeepOptions } from '../broker/set-aside.js';
import { type Destination, shareName } from '../broker/set-aside-record.js';
import { REJECTED_QUEUE } from '../broker/specs.js';
import type { DevicePublish } from '../message/device-publish.js';
import type { Message } from '../message/message.js';
import { Arrival } from '../rules/arrival.js';
import { TooDeepError } from '../rules/json-payload.js';
import { keptMessage } from '../rules/kept-publish.js';
import type { Rule } from '../rules/rule.js';
import { RuleError } from '../rules/rule-error.js';
import { identify } from '../rules/rule-identity.js';
import type { RuleSet, Verdict } from '../rules/rule-set.js';

const HELD = { held: true };

/** One message that a publish gave rise to, and where it went. */
export interface Route {
  readonly rule: string | undefined;
  readonly exchange: string;
  readonly routingKey: string;
  readonly queues: readonly string[];
  /** Why it went to `causeway.rejected`. */
  readonly reason: string | undefined;
}

/**
 * What became of a publish. `rejected`: at least one copy was set aside. `held back`: one would have been, and there
 * is no room for it, so nothing at all was done.
 */
export type Fate = 'routed' | 'rejected' | 'held back' | 'no rule matched' | 'no binding matched';

interface RuleCounts {
  matched: number;
  rejected: number;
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
  #rules!: RuleSet;

  constructor(
    readonly broker: Broker,
    rules: RuleSet,
  ) {
    this.rules = rules;
  }

  get rules(): RuleSet {
    return this.#rules;
  }

  /** Replaced on a reload. A rule that keeps its name keeps its counts. */
  set rules(rules: RuleSet) {
    const earlier = new Map(this.counts);
    this.counts.clear();
    for (const { name } of rules.all) this.counts.set(name, earlier.get(name) ?? { matched: 0, rejected: 0 });
    this.#rules = rules;
  }

  /**
   * Passes a publish through the rules into the queues. `isWanted` says that a subscriber or the retain flag has a
   * use for it, so that it is not unrouted. Only one that `canWait`, for its acknowledgement, is ever held back.
   */
  accept(publish: DevicePublish, isWanted: boolean, canWait = false): Fate {
    const arrival = this.#arrive(publish);
    const verdicts = this.#rules.apply(arrival);
    if (canWait && this.broker.setAside.isTight && !this.#hasRoom(publish, verdicts)) return 'held back';
    const passage = { arrival, routes: this.onPublish && [], mayOverflow: !canWait };
    const fate = this.#follow(passage, verdicts);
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
    return this.#follow({ arrival, routes: undefined, mayOverflow: false }, this.#rules.apply(arrival, rules));
  }

  #arrive(publish: DevicePublish): Arrival {
    const { clock, limits } = this.broker.monitor;
    return new Arrival(publish, Math.floor(clock.wall() / 1000), limits.nesting);
  }

  /** Whether all that these verdicts would set aside can be kept. */
  #hasRoom({ client }: DevicePublish, verdicts: readonly Verdict[]): boolean {
    const { router, setAside } = this.broker;
    return verdicts.every(({ rule, outcome }) => {
      if (typeof outcome === 'string') return true;
      const exchange = router.exchanges.get(rule.exchange);
      if (outcome instanceof RuleError || !exchange) return setAside.hasRoomFor(shareName('client', client.id));
      const full = router.route(exchange, outcome).filter((queue) => queue.isFullFor(outcome));
      return full.every((queue) => queue.deadLettersRefused || setAside.hasRoomFor(shareName('queue', queue.name)));
    });
  }

  #follow(passage: Passage, verdicts: readonly Verdict[]): Fate {
    let fate: Fate = 'no rule matched';
    for (const { rule, outcome } of verdicts) {
      if (typeof outcome === 'string') continue;
      const counts = this.counts.get(rule.name) as RuleCounts;
      const result =
        outcome instanceof RuleError ? this.#reject(passage, rule, outcome) : this.#publish(passage, rule, outcome);
      counts.matched++;
      if (result === 'rejected') counts.rejected++;
      if (fate !== 'rejected' && (fate !== 'routed' || result === 'rejected')) fate = result;
    }
    return fate;
  }

  #publish(passage: Passage, rule: Rule, message: Message): Fate {
    const { arrival, routes, mayOverflow } = passage;
    const exchange = this.broker.router.exchanges.get(rule.exchange);
    if (!exchange) return this.#reject(passage, rule, missingExchange(rule));
    const held = arrival.publish.qos === 2;
    const { queues, refused } = this.broker.publish(exchange, message, held ? HELD : undefined);
    if (routes) {
      const names = queues.filter((queue) => !refused.includes(queue)).map(({ name }) => name);
      routes.push(routeOf(rule, message, names));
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
    const { publish, maxNesting } = passage.arrival;
    const { client, topic } = publish;
    if (error instanceof TooDeepError) monitor.limitReached('nesting', client.id, maxNesting + 1);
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

/** A client may delete an exchange that the file declares. */
export function missingExchange({ exchange }: Rule): RuleError {
  return new RuleError(`exchange ${exchange} does not exist`);
}

function routeOf(rule: Rule | undefined, { exchange, routingKey }: Message, queues: string[], reason?: string): Route {
  return { rule: rule?.name, exchange, routingKey, queues, reason };
}
