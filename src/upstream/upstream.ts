import { isDeepStrictEqual } from 'node:util';
import type { Broker } from '../broker/broker.js';
import { GROUP_OUTBOX } from '../broker/group-queues.js';
import type { Queue } from '../broker/queue.js';
import { Table } from '../broker/table.js';
import { causeOf } from './dial.js';
import { LocalCopies } from './local-copies.js';
import { OUTBOX_PREFIX, ROUTING_COPY_PREFIX } from './local-part.js';
import { OutboxDrain } from './outbox-drain.js';
import type { GroupPlan, Plan, RemotePlan } from './plan.js';
import { RemoteRoutes } from './remote-routes.js';
import { UpstreamReport } from './report.js';
import { RouteHistory } from './route-history.js';
import { Supervisor } from './supervisor.js';
import { exchangeTarget, queueTarget, type Target } from './target.js';
import type { LinkPlan, LinkServices } from './upstream-link.js';

/** RabbitMQ may put a message into one of its queues a moment later than into another. */
const SETTLE_MS = 25;

export interface UpstreamStatus {
  readonly state: 'connecting' | 'connected' | 'blocked';
  /** Without its login. */
  readonly url: string;
  /** What holds messages up at present, such as a refused connection or a conflicting queue. */
  readonly problems: readonly string[];
  readonly outboxes: readonly { readonly exchange: string; readonly queue: string }[];
  readonly counts: Readonly<Record<'forwarded' | 'returned' | 'nacked' | 'parked' | 'fetched' | 'reconnects', number>>;
}

/** The link to RabbitMQ. */
export class Upstream {
  readonly #services: LinkServices;
  readonly #history: RouteHistory;
  #drains: OutboxDrain[] = [];
  #group: GroupPlan | undefined;
  #forwarded: Queue[] = [];
  /** The round of `caughtUp` that has yet to begin, which all who ask now can share. */
  #nextRound: Promise<void> | undefined;
  #lastRound: Promise<void> | undefined;
  #isRetired = false;
  #supervisor: Supervisor | undefined;
  #outboxes: UpstreamStatus['outboxes'] = [];
  /** The closing of earlier links. A new one starts after it, or its messages could overtake theirs. */
  #closing: Promise<unknown> = Promise.resolve();

  constructor(readonly broker: Broker) {
    const emptyTimes = new Table(broker.storage, 'upstream-lag');
    this.#services = {
      broker,
      report: new UpstreamReport(broker.monitor),
      copies: new LocalCopies(broker),
      emptyTimes,
    };
    this.#history = new RouteHistory(broker);
  }

  /** Called at the start and on each reload, once the broker has applied `plan.local`. It does not wait or throw. */
  configure(plan: Plan): void {
    if (this.#isRetired) return;
    const { remote } = plan;
    const { broker, copies } = this.#services;
    const outboxes = this.#sortOutboxes();
    const linkPlan = remote && this.#linkPlanFor(plan, remote, outboxes);
    this.#removeLeftovers(plan);
    for (const drain of this.#drains) drain.stop();
    this.#drains = outboxes.flatMap((outbox) =>
      linkPlan?.forwards.has(outbox) ? [] : new OutboxDrain(broker, outbox, copies),
    );
    this.#group = remote?.group;
    this.#forwarded = [...(linkPlan?.forwards.keys() ?? [])];
    this.#outboxes = [...(linkPlan?.forwards ?? [])]
      .filter(([queue, { kind }]) => kind === 'exchange' && queue.name !== GROUP_OUTBOX)
      .map(([queue, { name }]) => ({ exchange: name, queue: queue.name }));

    if (!isDeepStrictEqual(remote?.options, this.#supervisor?.options)) this.#closeSupervisor();
    if (!remote || !linkPlan) return;
    if (this.#supervisor) {
      this.#supervisor.configure(linkPlan);
    } else {
      const supervisor = new Supervisor(this.#services, remote.options, linkPlan);
      this.#supervisor = supervisor;
      this.#closing.then(() => supervisor.start());
    }
  }

  /** `undefined` without an `upstream` block. */
  status(): UpstreamStatus | undefined {
    if (!this.#supervisor) return undefined;
    const { state, url } = this.#supervisor;
    const { problems, counts } = this.#services.report;
    return { state, url, problems, outboxes: this.#outboxes, counts };
  }

  /** The messages that RabbitMQ has yet to confirm. */
  get unsent(): number {
    return this.#forwarded.reduce((sum, { depth, unacked }) => sum + depth + unacked, 0);
  }

  /** Resolves once every command that RabbitMQ now has for all gateways has been handed out here, however long that takes. */
  caughtUp(): Promise<void> {
    this.#nextRound ??= Promise.resolve(this.#lastRound).then(() => {
      this.#nextRound = undefined;
      this.#lastRound = this.#catchUp();
      return this.#lastRound;
    });
    return this.#nextRound;
  }

  /**
   * Deletes the queues that a gateway of the group has on RabbitMQ, and returns their names. If they are this
   * gateway's own, the link then ends for good.
   * @throws if RabbitMQ is out of reach or refuses.
   */
  async deleteQueuesOf(gatewayId: string): Promise<string[]> {
    const link = this.#supervisor?.link;
    if (!link || !this.#group) throw new Error('the upstream is not connected');
    const names = this.#group.queuesOf(gatewayId);
    const isOwn = gatewayId === this.#group.gatewayId;
    // A live link would declare them again.
    if (isOwn) link.abandon();
    try {
      await link.deleteQueues(names);
    } catch (error) {
      throw new Error(`the queues ${names.join(', ')} could not all be deleted: ${causeOf(error)}`);
    } finally {
      this.#isRetired ||= isOwn;
      if (isOwn) await this.close();
    }
    return names;
  }

  async #catchUp(): Promise<void> {
    const { router, monitor } = this.broker;
    const shared = () => this.#group?.shared ?? [];
    do {
      await monitor.clock.sleep(SETTLE_MS);
      if (!this.#supervisor) return;
    } while (!(await this.#supervisor.link?.catchUp(shared())));
    for (const inbox of shared().map(({ local }) => router.queue(local))) {
      const { published } = inbox.counts;
      while (this.#supervisor && inbox.depth > inbox.counts.published - published) await monitor.clock.sleep(SETTLE_MS);
    }
  }

  async close(): Promise<void> {
    for (const drain of this.#drains) drain.stop();
    this.#closeSupervisor();
    await this.#closing;
  }

  #closeSupervisor(): void {
    this.#closing = Promise.all([this.#closing, this.#supervisor?.close()]);
    this.#supervisor = undefined;
  }

  /** Returns the outboxes of this plan, and those of earlier plans that still hold messages. The rest go. */
  #sortOutboxes(): Queue[] {
    const { router, topology } = this.broker;
    const { copies } = this.#services;
    return [...router.queues.values()].filter((queue) => {
      const exchange = router.exchanges.get(queue.name.slice(OUTBOX_PREFIX.length));
      if (exchange?.spec.outbox === queue.name) {
        copies.note(exchange, queue);
        return true;
      }
      if (!copies.isOutbox(queue)) return false;
      if (queue.depth + queue.unacked > 0) return true;
      topology.deleteQueue(queue);
      copies.forget(queue);
      return false;
    });
  }

  #linkPlanFor(
    { local }: Plan,
    { declarations, proxies, inboxes, group }: RemotePlan,
    outboxes: readonly Queue[],
  ): LinkPlan {
    const staying = new Set(local.exchanges.filter((spec) => spec.local).map(({ name }) => name));
    const { router } = this.broker;
    const forwards = new Map<Queue, Target>();
    // An exchange that the file no longer names is still on RabbitMQ, and gets what its outbox holds.
    for (const outbox of outboxes) {
      const name = outbox.name.slice(OUTBOX_PREFIX.length);
      const isInternal = router.exchanges.get(name)?.spec.internal ?? false;
      if (!staying.has(name)) forwards.set(outbox, exchangeTarget(name, isInternal));
    }
    for (const pair of proxies) forwards.set(router.queue(pair.local), queueTarget(pair.remote));
    if (group) forwards.set(router.queue(GROUP_OUTBOX), exchangeTarget(group.exchange, false));
    const routesChangedAt = this.#history.note(declarations);
    return { declarations, routes: new RemoteRoutes(declarations), routesChangedAt, forwards, inboxes };
  }

  /** Removes the routing copies of an earlier plan, and the clients' bindings that would feed a moved queue a second time. */
  #removeLeftovers({ local, remote }: Plan): void {
    const { router, topology, monitor } = this.broker;
    const declared = new Set(local.exchanges.map(({ name }) => name));
    for (const exchange of [...router.exchanges.values()]) {
      if (exchange.name.startsWith(ROUTING_COPY_PREFIX) && !declared.has(exchange.name))
        topology.deleteExchange(exchange);
    }
    for (const pair of remote ? [...remote.proxies, ...remote.inboxes] : []) {
      for (const binding of router.bindingsTo(router.queue(pair.local))) {
        const { source, key, destination } = binding;
        if (router.exchange(source).spec.outbox === undefined) continue;
        topology.unbind(binding);
        monitor.log('warn', "a client's binding of a moved queue is removed", { exchange: source, key, destination });
      }
    }
  }
}
