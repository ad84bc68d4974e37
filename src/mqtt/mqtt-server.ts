import type { IncomingMessage } from 'node:http';
import { isDeepStrictEqual } from 'node:util';
import type { Authenticator } from '../auth/login.js';
import type { Broker } from '../broker/broker.js';
import type { SetAsideRecord } from '../broker/set-aside-record.js';
import { REPLIES_QUEUE } from '../broker/specs.js';
import type { DevicePublish } from '../message/device-publish.js';
import type { Link } from '../net/link.js';
import type { DownlinkRule } from '../rules/downlink-rule.js';
import { Connection } from './connection/connection.js';
import type { Context } from './connection/context.js';
import { type AedesHooks, Hooks } from './connection/hooks.js';
import { PublishRates } from './connection/publish-rate.js';
import { type DeviceDetails, type DeviceStatus, statusOf } from './devices.js';
import { Dispatcher, type Uplink } from './dispatcher.js';
import { Downlink, type Source } from './downlink/downlink.js';
import { translateCommand, translateReply } from './downlink/translate.js';
import { Group } from './group/group.js';
import type { GroupOptions } from './group/peers.js';
import { notePresence } from './group/presence-order.js';
import { announce } from './presence.js';
import { publicationOf } from './publication.js';
import type { Retained } from './retained.js';
import type { Session } from './session/session.js';
import { Sessions } from './session/sessions.js';
import { SystemTopics } from './system-topics.js';
import { type QoS, Reason } from './wire/protocol.js';

export interface MqttServices {
  readonly broker: Broker;
  readonly auth: Authenticator;
  readonly uplink: Uplink;
  /** Resolves once downlink has handed out every command that the upstream has now. A group needs it. */
  readonly caughtUp?: () => Promise<void>;
  readonly hooks?: AedesHooks | undefined;
}

export interface MqttOptions {
  /** With `isShared`, other gateways get a rule's commands too. */
  readonly downlink: readonly { readonly rule: DownlinkRule; readonly isShared: boolean }[];
  readonly presence: { readonly exchange: string } | undefined;
  /** The upstream queue that `reply_to` must name, where there is an upstream. */
  readonly replyQueue: string | undefined;
  readonly group?: GroupOptions | undefined;
}

/** The MQTT side of the gateway: connections, sessions, retained messages, and the way back to devices. */
export class MqttServer {
  readonly counts: Context['counts'] & Readonly<Record<'sessions' | 'sessionBytes' | 'retained', number>>;
  /** Commands sent to devices, by downlink rule. */
  readonly downlinkCounts = new Map<string, number>();
  readonly #broker: Broker;
  readonly #context: Context;
  readonly #connections = new Set<Connection>();
  #sources: readonly Source[] = [];
  #downlinks: Downlink[] = [];
  #presence: MqttOptions['presence'];
  readonly #caughtUp: () => Promise<void>;
  /** For a group: the clients whose last presence event here was `offline`. */
  readonly #left = new Set<string>();
  #groupOptions: GroupOptions | undefined;
  #isRetiring = false;
  #isClosed = false;

  private constructor(
    { broker, auth, uplink, caughtUp }: MqttServices,
    options: MqttOptions,
    hooks: Hooks | undefined,
  ) {
    const { storage, monitor } = broker;
    const dispatcher = new Dispatcher(broker, uplink);
    const { retained, fanOut } = dispatcher;
    const sessions = new Sessions(broker, auth, dispatcher, {
      isWatched: () => this.#presence !== undefined,
      changed: (session, reason) => this.#announce(session, reason),
    });
    this.counts = {
      connections: 0,
      connects: 0,
      received: 0,
      sent: 0,
      receivedBytes: 0,
      sentBytes: 0,
      get sessions() {
        return sessions.byId.size;
      },
      get sessionBytes() {
        return sessions.stores.mailboxes.diskBytes;
      },
      get retained() {
        return retained.count;
      },
    };
    this.#broker = broker;
    this.#caughtUp = caughtUp ?? (async () => {});
    this.#groupOptions = options.group;
    const systemTopics = new SystemTopics(monitor, fanOut.index, this.counts);
    const rates = new PublishRates(monitor.clock);
    this.#context = {
      monitor,
      storage,
      auth,
      hooks,
      rates,
      sessions,
      dispatcher,
      systemTopics,
      group: undefined,
      counts: this.counts,
    };
    this.#presence = options.presence;
    dispatcher.replies.replyQueue = options.replyQueue;
  }

  static async start(services: MqttServices, options: MqttOptions): Promise<MqttServer> {
    const hooks = services.hooks && (await Hooks.start(services.hooks, services.broker.monitor));
    const server = new MqttServer(services, options, hooks);
    try {
      server.#context.sessions.recover();
      server.configure(options);
      return server;
    } catch (error) {
      await server.close();
      throw error;
    }
  }

  /** Unlike `counts.connections`, it includes those that have not logged in. */
  get openConnections(): number {
    return this.#connections.size;
  }

  accept(link: Link, upgrade?: IncomingMessage): void {
    if (this.#isClosed || this.#isRetiring) link.destroy();
    else this.#connections.add(new Connection(link, this.#context, this.#forget, upgrade));
  }

  /** Called on each reload, once the broker has applied the new topology. */
  configure({ downlink, presence, replyQueue, group }: MqttOptions): void {
    const { dispatcher, sessions } = this.#context;
    const { replies } = dispatcher;
    this.#presence = presence;
    sessions.review();
    replies.replyQueue = replyQueue;
    this.#join(group);

    const counts = this.downlinkCounts;
    for (const name of counts.keys()) if (!downlink.some(({ rule }) => rule.name === name)) counts.delete(name);
    for (const { rule } of downlink) counts.set(rule.name, counts.get(rule.name) ?? 0);
    const sources = downlink.map(
      ({ rule, isShared }): Source => ({
        queue: rule.queue,
        group: isShared ? this.group?.unclaimed : undefined,
        translate: (delivery) => translateCommand(delivery, rule, replies),
        sent: () => counts.set(rule.name, (counts.get(rule.name) ?? 0) + 1),
      }),
    );
    sources.push({ queue: REPLIES_QUEUE, translate: (delivery) => translateReply(delivery, replies) });
    this.#consume(sources);
  }

  get group(): Group | undefined {
    return this.#context.group;
  }

  get isRetiring(): boolean {
    return this.#isRetiring;
  }

  /** While it is set, the gateway has no connections. */
  setRetiring(isRetiring: boolean): void {
    this.#isRetiring = isRetiring;
    if (isRetiring)
      for (const connection of this.#connections) connection.close(Reason.shuttingDown, 'gateway stopped');
  }

  get retained(): Retained {
    return this.#context.dispatcher.retained;
  }

  /** Every client that has a session. It is safe to pause between them. */
  *devices(): Iterable<DeviceStatus> {
    const wallOffset = this.#broker.monitor.clock.toWall(0);
    for (const session of this.#context.sessions.byId.values()) yield statusOf(session, wallOffset);
  }

  /** The latest clients that left no session behind, and have not returned. */
  departed(): Iterable<DeviceStatus> {
    return this.#context.sessions.departed.byId.values();
  }

  device(id: string): DeviceDetails | undefined {
    const { byId, departed } = this.#context.sessions;
    const session = byId.get(id);
    const status = session ? statusOf(session, this.#broker.monitor.clock.toWall(0)) : departed.byId.get(id);
    const subscriptions = session?.subscriptions.values() ?? [];
    const filters = Array.from(subscriptions, ({ request }) => ({ filter: request.topic, qos: request.qos }));
    return status && { ...status, filters };
  }

  /** Closes a client's connection as if it were lost, so its will is sent. Returns whether it had one. */
  kick(id: string): boolean {
    const connection = this.#context.sessions.byId.get(id)?.connection;
    connection?.close(Reason.administrativeAction, 'kicked');
    return connection !== undefined;
  }

  /** Kicks a client and ends its session. Returns whether anything was known of it. */
  forget(id: string): boolean {
    this.kick(id);
    return this.#context.sessions.forget(id);
  }

  /** The clients that would get a publish now, with each shared subscription by its own name. It changes nothing. */
  subscribersOf(topic: string, qos: QoS = 1): string[] {
    return this.#context.dispatcher.fanOut.index.namesFor(topic, qos);
  }

  /** Takes a publish as if a client had sent it, without asking for its rights. Returns whether anything wanted it. */
  publishAs(publish: DevicePublish): boolean {
    return this.#context.dispatcher.fromOperator(publish);
  }

  /** For a replay: takes a message to the one session, group or retained slot that it missed. Says why not, if it cannot. */
  resume(record: SetAsideRecord): string | undefined {
    const { to, message, publish } = record;
    const { dispatcher, sessions, monitor } = this.#context;
    const { fanOut } = dispatcher;
    if (to.kind === 'retained') return dispatcher.retainAgain(record, to.serial);
    if (to.kind !== 'session' && to.kind !== 'group') return record.reason;
    const target = to.kind === 'group' ? fanOut.index.groups.get(to.name) : sessions.byId.get(to.name);
    if (!target) return to.kind === 'group' ? 'its shared subscription has no member' : 'its subscriber has no session';
    if (publish) return fanOut.deliverTo(target, publicationOf(publish, monitor.clock.now()), publish.client);
    const source = this.#sources.find(({ queue }) => queue === to.queue);
    const queue = source && this.#broker.router.queues.get(source.queue);
    if (!source || !queue) return `no downlink rule reads queue ${to.queue}`;
    // One that has expired, and is replayed all the same, starts its time to live anew.
    const expiresAt = record.expiresAt > monitor.clock.now() ? record.expiresAt : queue.deadlineFor(message);
    const publication = source.translate({ queue, message, expiresAt });
    return 'problem' in publication ? publication.problem : fanOut.deliverTo(target, publication);
  }

  /** Acknowledges what is stored, and closes every connection. The store is still open. */
  async close(): Promise<void> {
    const { sessions, dispatcher, hooks, storage } = this.#context;
    this.#isClosed = true;
    this.#consume([]);
    this.group?.stop();
    dispatcher.fanOut.finishAll();
    for (const connection of this.#connections) connection.close(Reason.shuttingDown, 'gateway stopped');
    this.#context.systemTopics.stop();
    sessions.stop();
    dispatcher.fanOut.finishAll();
    dispatcher.retained.stop();
    await new Promise((resolve) => storage.whenDurable(resolve));
    await hooks?.close();
  }

  #announce(session: Session, reason: string): void {
    if (!this.#presence) return;
    announce(this.#broker, this.#presence.exchange, session, reason);
    if (this.#groupOptions) notePresence(this.#left, session.id, session.isOnline);
  }

  #join(options: GroupOptions | undefined): void {
    const { auth, sessions, group } = this.#context;
    this.#groupOptions = options;
    if (isDeepStrictEqual(options, group?.options)) return;
    // What the old group holds goes back to its queues, and must find the new one there.
    this.#consume([]);
    group?.stop();
    const presence = {
      exchange: () => this.#presence?.exchange,
      repeatOnline: (id: string) => {
        const session = sessions.byId.get(id);
        if (session?.isOnline) this.#announce(session, 'resumed');
      },
    };
    const services = { broker: this.#broker, auth, sessions, caughtUp: this.#caughtUp };
    this.#context.group = options && new Group(services, options, presence, this.#left);
  }

  #consume(sources: readonly Source[]): void {
    for (const downlink of this.#downlinks) downlink.stop();
    this.#sources = sources;
    this.#downlinks = sources.map((source) => new Downlink(this.#broker, this.#context.dispatcher, source));
  }

  readonly #forget = (connection: Connection): void => {
    this.#connections.delete(connection);
  };
}
