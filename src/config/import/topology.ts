import { amqpPatternProblem } from '../../auth/validation.js';
import { BUILT_IN_EXCHANGES, EXCHANGE_TYPES } from '../../broker/specs.js';
import { POLICY_OPTIONS } from '../schema.js';
import { QUEUE_ARGUMENTS } from '../sections/topology.js';
import { type Definitions, OPERATOR_POLICY, type Policy } from './definitions.js';
import type { Notes } from './notes.js';

type Entry = Record<string, unknown>;
type Entries = Map<string, Entry>;

const OPTIONS = new Map<string, string>(Object.entries(QUEUE_ARGUMENTS).map(([option, name]) => [name, option]));
const DURATIONS = ['messageTtl', 'expires', 'consumerTimeout'];
const UNITS = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 });

/** The keys of a policy that stand for the argument of the same name with `x-`. */
const QUEUE_POLICY_KEY =
  /^(message-ttl|expires|max-length(-bytes)?|overflow|dead-letter-(exchange|routing-key)|delivery-limit|consumer-timeout|delayed-retry-(type|min|max))$/;

/** As an ordinary queue, one of these would have no consumer, and fill for ever. */
const SESSION_QUEUE = /^mqtt-(subscription-.*qos[01]$|will-)/s;

const INTERNAL_ADVICE =
  'RabbitMQ exports no internal exchange. To keep its bindings, add it to the export\'s "exchanges" with its "name", ' +
  '"type" and "internal": true, and import again';

/** The exchanges and queues of one virtual host, with their bindings and policies, as sections of the file. */
export class TopologyImport {
  readonly exchanges: Entries = new Map();
  readonly queues: Entries = new Map();
  readonly #notes: Notes;
  /** Ordinary ones, and then the operator's. One of each applies. */
  readonly #policies: readonly (readonly Policy[])[];
  readonly #used = new Set<Policy>();

  constructor({ exchanges, queues, bindings, policies, parameters }: Definitions, notes: Notes) {
    this.#notes = notes;
    const operators = parameters.flatMap(({ component, name, value }) => {
      const policy = component === 'operator_policy' ? OPERATOR_POLICY.safeParse(value).data : undefined;
      if (!policy) notes.add(`${component} "${name}"`, 'left out, since Causeway has nothing like it');
      return policy ? { ...policy, name } : [];
    });
    this.#policies = [policies, operators].map((all) => all.toSorted((a, b) => b.priority - a.priority));

    const kept = exchanges.filter((exchange) => !builtIn(exchange.name) && this.#addExchange(exchange));
    for (const exchange of kept) this.#addAlternate(exchange);
    for (const { name } of BUILT_IN_EXCHANGES) this.#noteBuiltInAlternate(name);
    for (const queue of queues) this.#addQueue(queue);
    for (const name of unlistedExchanges(exchanges, bindings)) notes.add(`exchange "${name}"`, INTERNAL_ADVICE);
    for (const binding of bindings) this.#addBinding(binding);
    for (const policy of this.#policies.flat()) {
      const problem = this.#used.has(policy)
        ? 'it will not apply to what clients declare later'
        : 'left out, since it applies to nothing in this file';
      notes.add(`policy "${policy.name}"`, problem);
    }
  }

  #addExchange(exchange: Definitions['exchanges'][number]): boolean {
    const { name, type, internal } = exchange;
    const subject = `exchange "${name}"`;
    const entry = { type, ...(internal && { internal }) };
    if (!EXCHANGE_TYPES.some((known) => known === type))
      this.#notes.add(subject, `left out, since there is no type ${type}`);
    else if (this.#isPermanent(subject, exchange) && this.#notes.passesCheck(subject, { exchanges: { [name]: entry } }))
      this.exchanges.set(name, entry);
    return this.exchanges.has(name);
  }

  #addAlternate({ name, arguments: given }: Definitions['exchanges'][number]): void {
    const key = 'alternate-exchange';
    const [byPolicy] = this.#settingsFor(name, ['exchanges'], (other) => other === key).map(([, value]) => value);
    const alternate = given[key] ?? byPolicy;
    if (typeof alternate !== 'string') return;
    const isKnown = this.#typeOf(alternate) !== undefined;
    if (!isKnown) this.#notes.add(`exchange "${name}"`, `its alternate exchange "${alternate}" is not in this file`);
    const options = {
      ...(isKnown ? { alternateExchange: alternate } : { arguments: { [key]: alternate } }),
      ...(given[key] === undefined && { byPolicy: ['alternateExchange'] }),
    };
    if (
      isKnown ||
      this.#notes.passesCheck(`the alternate of "${name}"`, { exchanges: { e: { type: 'fanout', ...options } } })
    )
      Object.assign(this.exchanges.get(name) as Entry, options);
  }

  #noteBuiltInAlternate(name: string): void {
    // RabbitMQ applies no policy to the default exchange.
    const [found] = name === '' ? [] : this.#settingsFor(name, ['exchanges'], (key) => key === 'alternate-exchange');
    if (found) this.#notes.add(`exchange "${name}"`, `its alternate "${found[1]}" is left out, since it is built in`);
  }

  #addQueue(queue: Definitions['queues'][number]): void {
    const { name } = queue;
    const subject = `queue "${name}"`;
    const { 'x-queue-type': stated, ...own } = queue.arguments;
    const type = String(stated ?? queue.type ?? 'classic').replace(/^rabbit_|_queue$/g, '');
    if (type !== 'classic' && type !== 'quorum') {
      this.#notes.add(subject, `left out, since there is no type ${type}`);
      return;
    }
    if (SESSION_QUEUE.test(name)) {
      this.#notes.add(
        subject,
        "left out, since it is a session of RabbitMQ's MQTT plugin: its client subscribes again",
      );
      return;
    }
    if (!this.#isPermanent(subject, queue)) return;
    const given = new Map(Object.entries(own));
    const byPolicy = new Set<string | undefined>();
    const applies = (key: string) =>
      QUEUE_POLICY_KEY.test(key) && (type === 'quorum' || !/^del(ivery|ayed)-/.test(key));
    for (const [key, value] of this.#settingsFor(name, ['queues', `${type}_queues`], applies)) {
      const earlier = given.get(`x-${key}`);
      // Of two limits the lower holds, and -1 is none. Otherwise the argument does.
      const isLower =
        typeof value === 'number' && typeof earlier === 'number' && value >= 0 && (value < earlier || earlier < 0);
      if (earlier !== undefined && !isLower) continue;
      given.set(`x-${key}`, value);
      byPolicy.add(OPTIONS.get(`x-${key}`));
    }
    const listed = POLICY_OPTIONS.filter((option) => byPolicy.has(option));
    const entry = {
      ...(type === 'quorum' && { type }),
      ...this.#optionsOf(subject, given),
      ...(listed.length > 0 && { byPolicy: listed }),
    };
    const exchanges = this.#stubsOf([given.get('x-dead-letter-exchange')]);
    if (this.#notes.passesCheck(subject, { exchanges, queues: { [name]: entry } })) this.queues.set(name, entry);
  }

  #optionsOf(subject: string, given: Map<string, unknown>): Entry {
    const options: Entry = {};
    const rest = new Map(given);
    const target = given.get('x-dead-letter-exchange');
    // An option has to name an exchange of the file, and an argument does not.
    const isDangling = target !== undefined && this.#typeOf(target) === undefined;
    if (isDangling) this.#notes.add(subject, `its dead-letter exchange "${target}" is not in this file`);
    if (target === undefined) rest.delete('x-dead-letter-routing-key');
    for (const [name, value] of rest) {
      const option = OPTIONS.get(name);
      // No option can say -1 or an explicit false, with which clients go on redeclaring the queue.
      if (!option || value === -1 || value === false || (option === 'deadLetterExchange' && isDangling)) continue;
      options[option] = DURATIONS.includes(option) ? asDuration(value) : value;
      rest.delete(name);
    }
    if (given.get('x-delayed-retry-type') === 'all' && given.has('x-delayed-retry-min')) {
      const [delay, maxDelay] = ['min', 'max'].map((bound) => asDuration(given.get(`x-delayed-retry-${bound}`)));
      options.retry = { delay, ...(maxDelay !== undefined && { maxDelay }) };
      for (const part of ['type', 'min', 'max']) rest.delete(`x-delayed-retry-${part}`);
    }
    return { ...options, ...(rest.size > 0 && { arguments: Object.fromEntries(rest) }) };
  }

  #addBinding({
    source,
    destination,
    destination_type: kind,
    routing_key: key,
    arguments: given,
  }: Definitions['bindings'][number]): void {
    const subject = `binding "${key}" from "${source}" to ${kind} "${destination}"`;
    const entry = (kind === 'queue' ? this.queues : this.exchanges).get(destination);
    const type = this.#typeOf(source);
    if (source === '' || (kind === 'queue' && SESSION_QUEUE.test(destination))) return;
    if (kind === 'exchange' && builtIn(destination)) {
      this.#notes.add(subject, 'left out, since only a client can bind a built-in exchange to another');
      return;
    }
    if (!entry || !type) {
      this.#notes.add(subject, `left out, since this file does not declare "${entry ? source : destination}"`);
      return;
    }
    const { 'x-match': match, ...headers } = given;
    for (const [header, value] of Object.entries(headers)) {
      if (value === 'undefined')
        this.#notes.add(
          subject,
          `if its header ${header} had no value, which RabbitMQ exports as "undefined", write null`,
        );
    }
    const selector =
      type === 'headers' ? { headers, ...(match !== undefined && { match }) } : type !== 'fanout' && { key };
    const binding = { exchange: source, ...selector };
    if (
      !this.#notes.passesCheck(subject, { exchanges: this.#stubsOf([source]), queues: { q: { bindings: [binding] } } })
    )
      return;
    entry.bindings ??= [];
    (entry.bindings as object[]).push(binding);
  }

  /** What the policies that apply to this name set, as far as `applies` takes it. */
  #settingsFor(name: string, kinds: readonly string[], applies: (key: string) => boolean): [string, unknown][] {
    return this.#policies.flatMap((all) => {
      const policy = all.find((each) => ['all', ...kinds].includes(each['apply-to']) && this.#matches(each, name));
      if (!policy) return [];
      this.#used.add(policy);
      for (const key of Object.keys(policy.definition)) {
        if (QUEUE_POLICY_KEY.test(key) || key === 'alternate-exchange') continue;
        this.#notes.add(`policy "${policy.name}"`, `${key} is left out, since Causeway has nothing like it`);
      }
      return Object.entries(policy.definition).filter(([key]) => applies(key));
    });
  }

  #matches(policy: Policy, name: string): boolean {
    const problem = amqpPatternProblem(policy.pattern);
    if (problem !== undefined) this.#notes.add(`policy "${policy.name}"`, problem);
    return problem === undefined && new RegExp(policy.pattern).test(name);
  }

  #isPermanent(subject: string, { durable, auto_delete }: { durable: boolean; auto_delete: boolean }): boolean {
    if (durable && !auto_delete) return true;
    this.#notes.add(
      subject,
      `left to the clients that declare it, since it is ${durable ? 'auto-delete' : 'transient'}`,
    );
    return false;
  }

  #typeOf(name: unknown): unknown {
    return builtIn(name)?.type ?? this.exchanges.get(name as string)?.type;
  }

  /** Just enough of these exchanges to check something that names them. */
  #stubsOf(names: readonly unknown[]): Entry {
    const own = names.filter((name) => this.exchanges.has(name as string));
    return Object.fromEntries(own.map((name) => [name, { type: this.#typeOf(name) }]));
  }
}

/** Those that bindings name, and the export does not describe. */
function unlistedExchanges(exchanges: Definitions['exchanges'], bindings: Definitions['bindings']): string[] {
  const listed = new Set(exchanges.map(({ name }) => name));
  return bindings
    .flatMap(({ source, destination, destination_type: kind }) => (kind === 'queue' ? source : [source, destination]))
    .filter((name) => !listed.has(name) && !builtIn(name));
}

function builtIn(name: unknown) {
  return BUILT_IN_EXCHANGES.find((exchange) => exchange.name === name);
}

function asDuration(ms: unknown): unknown {
  const [unit, factor = 1] = (typeof ms === 'number' && ms > 0 && UNITS.find(([, each]) => ms % each === 0)) || [];
  return unit ? `${(ms as number) / factor}${unit}` : ms;
}
