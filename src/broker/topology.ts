import { Backlog } from './backlog/backlog.js';
import { PageStore } from './backlog/page-store.js';
import type { PayloadStore } from './backlog/payload-store.js';
import { recoverLanes } from './backlog/recovery.js';
import { Definitions } from './definitions.js';
import { type Binding, Exchange } from './exchanges/exchange.js';
import { Queue, type QueueHost } from './queue.js';
import { Router } from './router.js';
import { SetMap } from './set-map.js';
import {
  type BindingSpec,
  BUILT_IN_EXCHANGES,
  BUILT_IN_QUEUES,
  type Declarations,
  type DeclaredExchange,
  type DeclaredQueue,
} from './specs.js';

/**
 * Creates and removes exchanges, queues and bindings, and keeps the durable ones in the store.
 * It checks no permissions: the AMQP layer decides what a client may ask for.
 *
 * The messages of every queue go to the store, so that none can exhaust memory. Those of a queue that is not
 * durable are dropped at the next start.
 */
export class Topology {
  readonly router = new Router<Queue>();
  readonly #host: QueueHost;
  readonly #pages: PageStore;
  readonly #definitions: Definitions;
  readonly #byOwner = new SetMap<object, Queue>();
  #declaredQueues = new Set<string>();
  #lastQueueId = 0;

  constructor(host: QueueHost, payloads: PayloadStore) {
    this.#host = host;
    this.#pages = new PageStore(host.storage, host.monitor.clock, payloads);
    this.#definitions = new Definitions(host.storage);
    this.#recover();
  }

  /** Whether the configuration, or Causeway itself, declares this queue. */
  isDeclared(queue: Queue): boolean {
    return this.#declaredQueues.has(queue.name);
  }

  /** Whether a crash now would undo the declaration. */
  isUncommitted(declared: Queue | Exchange<Queue> | Binding<Queue>): boolean {
    const { queues, exchanges, bindings } = this.#definitions;
    if (declared instanceof Queue) return !this.isDeclared(declared) && queues.isChanging(declared.name);
    if (declared instanceof Exchange) return exchanges.isChanging(declared.name);
    return !declared.byFile && bindings.isChanging(declared.id);
  }

  /**
   * Brings in what the configuration declares, at the start and on each reload. Exchanges and queues that it no
   * longer names stay, with their messages; the bindings that it no longer names go.
   */
  apply({ exchanges, queues, bindings }: Declarations): void {
    for (const exchange of this.router.exchanges.values()) {
      const { outbox: _, ...withoutOutbox } = exchange.spec;
      exchange.redefine(withoutOutbox);
    }
    const transient = this.#transientBindings();
    for (const spec of [...BUILT_IN_EXCHANGES, ...exchanges]) this.setExchange(spec);
    for (const spec of [...BUILT_IN_QUEUES, ...queues]) this.setQueue(spec);
    this.#declaredQueues = new Set([...BUILT_IN_QUEUES, ...queues].map(({ name }) => name));
    // What a client declared as transient may have become durable just now.
    for (const binding of transient) {
      if (this.router.exchanges.get(binding.source)?.bindings.has(binding.id)) this.bind(binding);
    }

    const wanted = new Set(bindings.map((spec) => this.router.bind(spec)));
    for (const exchange of [...this.router.exchanges.values()]) {
      for (const binding of [...exchange.bindings.values()]) {
        binding.byFile = wanted.has(binding);
        if (!binding.byFile && !binding.byClient) this.unbind(binding);
      }
    }
  }

  /** Creates the exchange, or gives the one of that name a new definition. */
  setExchange(spec: DeclaredExchange): Exchange<Queue> {
    const exchange = this.router.exchanges.get(spec.name) ?? new Exchange<Queue>(spec);
    this.router.exchanges.set(spec.name, exchange);
    for (const unfit of exchange.redefine(spec)) this.unbind(unfit);
    if (spec.durable) this.#definitions.exchanges.put(spec.name, spec);
    return exchange;
  }

  /**
   * Creates the queue, or gives the one of that name a new definition. A queue with an `owner` is exclusive.
   * @throws Refusal if an argument is invalid.
   */
  setQueue(spec: DeclaredQueue, owner?: object): Queue {
    let queue = this.router.queues.get(spec.name);
    if (queue) this.#redefineQueue(queue, spec);
    else queue = this.#addQueue(spec, new Backlog(this.#pages, ++this.#lastQueueId, []), owner);
    if (isStored(queue)) this.#definitions.queues.put(spec.name, { ...spec, id: queue.backlog.id });
    return queue;
  }

  /** Auto-delete exchanges that were bound only to it go too, and so on. */
  deleteExchange(first: Exchange<Queue>): void {
    if (this.router.exchanges.get(first.name) !== first) return;
    const unwanted = new Set([first]);
    for (const exchange of unwanted) {
      for (const binding of [...exchange.bindings.values()]) this.#remove(binding);
      for (const binding of this.router.bindingsTo(exchange)) {
        this.#remove(binding);
        const source = this.router.exchange(binding.source);
        if (isAbandoned(source)) unwanted.add(source);
      }
      this.router.exchanges.delete(exchange.name);
      if (exchange.spec.durable) this.#definitions.exchanges.delete(exchange.name);
    }
  }

  deleteQueue(queue: Queue): void {
    if (queue.isDeleted) return;
    this.deleteQueueSilently(queue);
    queue.cancelConsumers();
  }

  /** Leaves it to the caller to tell the queue's consumers, with `cancelConsumers`. */
  deleteQueueSilently(queue: Queue): void {
    for (const binding of this.router.bindingsTo(queue)) this.unbind(binding);
    this.router.queues.delete(queue.name);
    if (isStored(queue)) this.#definitions.queues.delete(queue.name);
    if (queue.owner) this.#byOwner.remove(queue.owner, queue);
    queue.destroy();
  }

  /** Deletes the exclusive queues of a connection that has ended. */
  deleteQueuesOf(owner: object): void {
    for (const queue of this.#byOwner.get(owner) ?? []) this.deleteQueue(queue);
  }

  /**
   * Adds a client's binding.
   * @throws Refusal
   */
  bind(spec: BindingSpec): Binding<Queue> {
    const binding = this.router.bind(spec);
    binding.byClient = true;
    if (this.isStored(binding)) this.#definitions.bindings.put(binding.id, binding);
    return binding;
  }

  unbind(binding: Binding<Queue>): void {
    this.#remove(binding);
    const source = this.router.exchange(binding.source);
    if (isAbandoned(source)) this.deleteExchange(source);
  }

  #remove(binding: Binding<Queue>): void {
    if (binding.byClient && this.isStored(binding)) this.#definitions.bindings.delete(binding.id);
    this.router.unbind(binding);
  }

  /** Whether the binding outlives a restart. */
  isStored({ source, target }: Binding<Queue>): boolean {
    return (
      this.router.exchange(source).spec.durable && (target instanceof Queue ? isStored(target) : target.spec.durable)
    );
  }

  #transientBindings(): Binding<Queue>[] {
    const all = [...this.router.exchanges.values()].flatMap(({ bindings }) => [...bindings.values()]);
    return all.filter((binding) => binding.byClient && !this.isStored(binding));
  }

  /** An exclusive queue that the configuration comes to declare no longer ends with its connection. */
  #redefineQueue(queue: Queue, spec: DeclaredQueue): void {
    queue.redefine(spec);
    if (queue.owner) this.#byOwner.remove(queue.owner, queue);
    queue.owner = undefined;
  }

  #addQueue(spec: DeclaredQueue, backlog: Backlog, owner: object | undefined): Queue {
    const queue = new Queue(this.#host, spec, backlog, owner);
    this.router.queues.set(spec.name, queue);
    if (owner) this.#byOwner.add(owner, queue);
    return queue;
  }

  #recover(): void {
    const lanes = recoverLanes(this.#pages);
    for (const id of lanes.keys()) this.#lastQueueId = Math.max(this.#lastQueueId, id);
    for (const spec of this.#definitions.exchanges.all()) this.router.exchanges.set(spec.name, new Exchange(spec));
    for (const { id, ...spec } of this.#definitions.queues.all()) {
      this.#lastQueueId = Math.max(this.#lastQueueId, id);
      this.#addQueue(spec, new Backlog(this.#pages, id, lanes.get(id) ?? []), undefined);
      lanes.delete(id);
    }
    for (const orphan of [...lanes.values()].flat()) orphan.destroy();
    for (const spec of this.#definitions.bindings.all()) this.router.bind(spec).byClient = true;
  }
}

function isAbandoned(exchange: Exchange<Queue>): boolean {
  return exchange.spec.autoDelete && exchange.bindings.size === 0;
}

function isStored(queue: Queue): boolean {
  return queue.spec.durable && !queue.owner;
}
