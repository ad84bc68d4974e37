import { isDeepStrictEqual } from 'node:util';
import type { Broker } from '../broker/broker.js';
import type { Queue } from '../broker/queue.js';
import type { Declarations } from '../broker/specs.js';
import type { Table } from '../broker/table.js';
import type { Message } from '../message/message.js';
import { Backoff } from '../monitor/backoff.js';
import type { Cancel } from '../monitor/clock.js';
import { Declarer } from './declarer.js';
import { type Connection, causeOf, isOverContent, type PublishChannel, replyCodeOf } from './dial.js';
import { Fetcher, type FetcherHost } from './fetcher.js';
import { Forwarder, type ForwarderHost } from './forwarder.js';
import type { LocalCopies } from './local-copies.js';
import type { QueuePair } from './plan.js';
import { entityName, type RemoteRoutes } from './remote-routes.js';
import type { UpstreamReport } from './report.js';
import type { Target } from './target.js';

/** How long a clean stop waits for confirms, and then for RabbitMQ to answer the close. */
const GRACE_MS = 2000;

/** Nothing tells that a binding was deleted, so all is declared again this often, or less if that takes long. */
const REFRESH_MS = 60_000;
const REFRESH_SHARE = 0.02;

export interface LinkServices {
  readonly broker: Broker;
  readonly copies: LocalCopies;
  readonly emptyTimes: Table;
  readonly report: UpstreamReport;
}

/** Everything that one configuration wants done over the link. */
export interface LinkPlan {
  readonly declarations: Declarations;
  readonly routes: RemoteRoutes;
  readonly routesChangedAt: number;
  readonly forwards: ReadonlyMap<Queue, Target>;
  readonly inboxes: readonly QueuePair[];
}

export interface Connections {
  readonly publishing: Connection;
  readonly consuming: Connection;
  /** Set if a message closed the last link's connection. To find it, each channel then gets a connection of its own. */
  readonly dialOwn: (() => Promise<Connection>) | undefined;
}

/**
 * The time from connecting to one node until losing it. It takes two connections, because RabbitMQ stops reading
 * from one that publishes during an alarm, and commands must still come down then.
 */
export class UpstreamLink implements ForwarderHost, FetcherHost {
  readonly broker: Broker;
  readonly copies: LocalCopies;
  readonly emptyTimes: Table;
  readonly report: UpstreamReport;
  readonly consuming: Connection;
  /** Resolves to the cause. */
  readonly lost: Promise<unknown>;
  /** Whether it was lost with messages on their way up. */
  wasSending = false;
  readonly #connections: Connections;
  readonly #blocked = new Set<Connection>();
  readonly #declarer: Declarer;
  readonly #forwarders = new Map<Queue, Forwarder>();
  readonly #fetchers = new Map<string, Fetcher>();
  readonly #redeclaring: Backoff;
  readonly #repairing: Backoff;
  #plan: LinkPlan;
  /** The exchanges and queues that must take no messages yet. While `undefined`, that goes for all. */
  #waiting: ReadonlySet<string> | undefined;
  #cancelRefresh: Cancel | undefined;
  #isStale = false;
  #isDeclaring = false;
  #isEnding = false;
  #isFreeingChannels = false;
  #onSettled = (): void => {};
  #lose: (cause: unknown) => void = () => {};

  constructor({ broker, copies, emptyTimes, report }: LinkServices, connections: Connections, plan: LinkPlan) {
    const { publishing, consuming } = connections;
    this.#connections = connections;
    this.consuming = consuming;
    this.broker = broker;
    this.copies = copies;
    this.emptyTimes = emptyTimes;
    this.#redeclaring = new Backoff(broker.monitor.clock);
    this.#repairing = new Backoff(broker.monitor.clock);
    this.report = report;
    this.#plan = plan;
    this.#declarer = new Declarer(consuming.model, broker.storage, report);
    this.lost = new Promise((resolve) => {
      this.#lose = (cause) => {
        this.wasSending ||= [...this.#forwarders.values()].some(({ wasCutOff, isIdle }) => wasCutOff || !isIdle);
        this.abandon();
        resolve(cause);
      };
    });
    for (const { model } of [publishing, consuming]) model.on('close', (error) => this.#lose(error));
    this.#followBlocking(publishing);
    this.configure(plan);
  }

  get isBlocked(): boolean {
    return this.#blocked.size > 0;
  }

  configure(plan: LinkPlan): void {
    this.#plan = plan;
    this.redeclare();
  }

  /** Nothing is published meanwhile: an exchange that has only some of its bindings would lose messages. */
  redeclare(): void {
    this.#isStale = true;
    this.#waiting = undefined;
    this.#update();
    this.#declare();
  }

  async openChannel(): Promise<PublishChannel> {
    const own = await this.#connections.dialOwn?.();
    const connection = own ?? this.#connections.publishing;
    const mayBeOverContent = (error: Error): boolean => replyCodeOf(error) === undefined || isOverContent(error);
    own?.model.on('close', (error) => {
      if (error && !mayBeOverContent(error)) this.#lose(error);
    });
    const channel = await connection.model.createConfirmChannel().catch((error) => {
      this.#freeChannelsSoon();
      throw error;
    });
    channel.on('error', () => {});
    if (own) {
      this.#followBlocking(own);
      // The channel is the connection's only one, so it gets the connection's error before it closes.
      own.model.on('error', (error) => mayBeOverContent(error) && channel.emit('error', error));
      channel.on('close', () => queueMicrotask(() => own.model.close().catch(() => {})));
    }
    return { ...connection, channel };
  }

  mayPublish({ kind, name }: Target): boolean {
    return !this.isBlocked && !this.#isEnding && this.#waiting?.has(entityName(kind, name)) === false;
  }

  get routesChangedAt(): number {
    return this.#plan.routesChangedAt;
  }

  isUnwanted(exchange: string, message: Message): boolean {
    return this.#plan.routes.isUnwanted(exchange, message);
  }

  repairFor(exchange: string, message: Message): boolean {
    const isWanted = this.#plan.routes.isWanted(exchange, message);
    if (isWanted) this.#repairing.retry(() => this.redeclare());
    return isWanted;
  }

  async catchUp(queues: readonly QueuePair[]): Promise<boolean> {
    const results = await Promise.all(queues.map(({ remote }) => this.#fetchers.get(remote)?.catchUp()));
    return results.every(Boolean);
  }

  /** @throws with RabbitMQ's words if it refuses. */
  async deleteQueues(names: readonly string[]): Promise<void> {
    const channel = (await this.consuming.model.createChannel()).on('error', () => {});
    for (const name of names) await channel.deleteQueue(name);
    await channel.close();
  }

  onIdle(): void {
    this.#onSettled();
  }

  depthOf(queue: string): Promise<number | undefined> {
    return this.#declarer.depthOf(queue);
  }

  /** Lets what is under way finish, so that a clean stop repeats nothing. */
  async close(): Promise<void> {
    this.#isEnding = true;
    this.#update();
    for (const fetcher of this.#fetchers.values()) fetcher.pause();
    await this.#whenIdle();
    // Closing a channel waits for its acknowledgements. Closing the connection would overtake them.
    const closing = Promise.all([...this.#fetchers.values()].map((fetcher) => fetcher.stop())).then(() => {
      this.abandon();
      return Promise.allSettled([this.#connections.publishing.model.close(), this.consuming.model.close()]);
    });
    await Promise.race([closing, this.lost, this.broker.monitor.clock.sleep(GRACE_MS)]);
    this.abandon();
  }

  abandon(): void {
    this.#isEnding = true;
    this.#redeclaring.cancel();
    this.#repairing.cancel();
    this.#cancelRefresh?.();
    for (const worker of this.#workers()) worker.stop();
    this.#forwarders.clear();
    this.#fetchers.clear();
    this.#onSettled();
  }

  #workers(): (Forwarder | Fetcher)[] {
    return [...this.#forwarders.values(), ...this.#fetchers.values()];
  }

  async #whenIdle(): Promise<void> {
    const { clock } = this.broker.monitor;
    const deadline = clock.now() + GRACE_MS;
    while (clock.now() < deadline && !this.#workers().every(({ isIdle }) => isIdle)) {
      await new Promise<void>((resolve) => {
        this.#onSettled = resolve;
        clock.at(deadline, resolve);
      });
    }
  }

  #update(): void {
    for (const forwarder of this.#forwarders.values()) forwarder.update();
  }

  /** There may be more queues to forward than a connection has channels. One sweep serves all that found none. */
  #freeChannelsSoon(): void {
    if (this.#isFreeingChannels) return;
    this.#isFreeingChannels = true;
    this.broker.monitor.scheduler.soon(() => {
      this.#isFreeingChannels = false;
      for (const forwarder of this.#forwarders.values()) forwarder.releaseIdleChannel();
    });
  }

  #followBlocking(connection: Connection): void {
    const unblock = (): void => {
      if (!this.#blocked.delete(connection) || this.isBlocked || this.#isEnding) return;
      this.report.resolve('publishing');
      this.#update();
    };
    connection.model.on('unblocked', unblock).on('close', unblock);
    connection.model.on('blocked', (reason) => {
      this.#blocked.add(connection);
      this.report.raise('publishing', `blocked by the upstream: ${reason}`);
      this.#update();
    });
  }

  async #declare(): Promise<void> {
    if (this.#isDeclaring || this.#isEnding) return;
    this.#isDeclaring = true;
    try {
      do {
        const all = this.#isStale ? this.#plan.declarations : undefined;
        this.#isStale = false;
        const startedAt = this.broker.monitor.clock.now();
        await this.#declarer.declare(all);
        if (all) this.#refreshLater(startedAt);
      } while (this.#isStale && !this.#isEnding);
      if (!this.#isEnding) this.#startWorkers();
    } catch (error) {
      this.#lose(error);
    }
    this.#isDeclaring = false;
  }

  #refreshLater(startedAt: number): void {
    const { clock } = this.broker.monitor;
    this.#cancelRefresh?.();
    if (this.#isEnding) return;
    this.#cancelRefresh = clock.after(Math.max(REFRESH_MS, (clock.now() - startedAt) / REFRESH_SHARE), () => {
      this.#isStale = true;
      this.#declare();
    });
  }

  #startWorkers(): void {
    const { unfinished } = this.#declarer;
    this.#waiting = this.#plan.routes.leadingTo(unfinished);
    const hasAllForwarders = this.#startForwarders();
    this.#startFetchers(new Set(unfinished));
    this.#update();
    if (unfinished.length === 0 && hasAllForwarders) this.#redeclaring.reset();
    else this.#redeclaring.retry(() => this.#declare());
  }

  #startForwarders(): boolean {
    const { forwards } = this.#plan;
    for (const [queue, forwarder] of this.#forwarders) {
      if (isDeepStrictEqual(forwards.get(queue), forwarder.target)) continue;
      forwarder.stop();
      this.#forwarders.delete(queue);
    }
    for (const [queue, target] of forwards) {
      if (this.#forwarders.has(queue)) continue;
      const subject = `forwarding from queue '${queue.name}'`;
      try {
        this.#forwarders.set(queue, new Forwarder(this, queue, target));
        this.report.resolve(subject);
      } catch (error) {
        this.report.raise(subject, causeOf(error));
      }
    }
    return this.#forwarders.size === forwards.size;
  }

  #startFetchers(unfinished: ReadonlySet<string>): void {
    const wanted = new Map(this.#plan.inboxes.map((pair) => [pair.remote, pair]));
    for (const [name, fetcher] of this.#fetchers) {
      if (wanted.has(name)) continue;
      fetcher.stop();
      this.#fetchers.delete(name);
    }
    for (const [name, pair] of wanted) {
      if (this.#fetchers.has(name) || unfinished.has(entityName('queue', name))) continue;
      this.#fetchers.set(name, new Fetcher(this, pair));
    }
  }
}
