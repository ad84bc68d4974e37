import type { ErrorWithSubackPacket, MqttClient } from 'mqtt';
import { unlessDamaged } from '../broker/backlog/unless-damaged.js';
import type { Table } from '../broker/table.js';
import { matchesFilter } from '../topic/filter.js';
import { type BridgeOptions, type Level, unshared } from './bridge-options.js';
import type { BridgeReport } from './report.js';

/** MQTT 5's Retain Handling. */
const SEND_RETAINED = { ifNew: 1, never: 2 };

interface Subscription {
  /** The QoS and protocol level with which the remote session holds it. Unset until the broker has granted it. */
  granted?: string;
  /** Its retained messages came with an earlier subscription. */
  hadRetained?: boolean;
}

/**
 * What the remote session holds, as far as the gateway knows. It is stored, so that a filter is subscribed once and
 * not at each connection, which would bring its retained messages again, and so that a removed one can be unsubscribed.
 */
export class Subscriptions {
  /**
   * A CONNECT went unanswered, and no message has come since. If the broker had lost the session, that CONNECT began an
   * empty one, which the next CONNACK reports as present.
   */
  isInDoubt = false;
  readonly #table: Table;
  readonly #report: BridgeReport;
  #held: Map<string, Subscription>;
  /** Of the last connection. */
  #session: { host: string; clientId: string; level: Level } | undefined;

  constructor(table: Table, report: BridgeReport) {
    this.#table = table;
    this.#report = report;
    const { session, held } = JSON.parse(unlessDamaged(() => table.get('subscriptions'))?.toString() ?? '{}');
    this.#session = session;
    this.#held = new Map(held);
  }

  /** Takes the news of a CONNACK. Returns whether the broker has lost a session that had subscriptions. */
  connected(url: string, clientId: string, level: Level, isPresent: boolean): boolean {
    const { host } = new URL(url);
    if (!isPresent && (host !== this.#session?.host || clientId !== this.#session.clientId)) this.#held = new Map();
    const isLost = !isPresent && [...this.#held.values()].some(({ granted }) => granted);
    if (!isPresent) this.forgetGrants();
    this.#session = { host, clientId, level };
    this.#save();
    return isLost;
  }

  /** An attempt to connect has ended without a session. */
  unanswered(level: Level): void {
    if (level === this.#session?.level) this.isInDoubt = true;
  }

  /** Makes the next `update` subscribe to every filter again. */
  forgetGrants(): void {
    this.isInDoubt = false;
    for (const [filter, { granted }] of this.#held) if (granted) this.#held.set(filter, { hadRetained: true });
  }

  levelSpokenBy(url: string): Level | undefined {
    return this.#session?.host === new URL(url).host ? this.#session.level : undefined;
  }

  /** The filters that the broker will send a publish on this topic for. */
  matching(topic: string): string[] {
    return [...this.#held.keys()].filter((filter) => matchesFilter(unshared(filter), topic));
  }

  /** Whether a retained message on this topic has come before. MQTT 3.1.1 sends them with every SUBSCRIBE. */
  hasHadRetained(topic: string): boolean {
    const filters = this.matching(topic);
    return filters.length > 0 && filters.every((filter) => this.#held.get(filter)?.hadRetained);
  }

  /** Brings the remote session in line with the options. Returns `false` if the broker refused something. */
  async update(client: MqttClient, level: Level, { filters, qos }: Pick<BridgeOptions, 'filters' | 'qos'>) {
    const removed = [...this.#held.keys()].filter((filter) => !filters.includes(filter));
    // One filter to a packet: brokers bound how many a packet may hold. New ones go first, so that a topic that moves
    // from one filter to another is never without both.
    const results = await Promise.all([
      ...filters.map((filter) => this.#subscribe(client, filter, qos, level)),
      ...removed.map((filter) => this.#unsubscribe(client, filter)),
    ]);
    return !results.includes(false);
  }

  async #subscribe(client: MqttClient, filter: string, qos: BridgeOptions['qos'], level: Level): Promise<boolean> {
    const wanted = `${qos}/${level}`;
    const earlier = this.#held.get(filter);
    if (earlier?.granted === wanted) return true;
    const subscription: Subscription = { hadRetained: Boolean(earlier?.granted ?? earlier?.hadRetained) };
    this.#held.set(filter, subscription);
    this.#save();
    // [MQTT-3.8.3-4] A shared subscription cannot ask for No Local.
    const nl = unshared(filter) === filter;
    const rh = subscription.hadRetained ? SEND_RETAINED.never : SEND_RETAINED.ifNew;
    try {
      const [grant] = await client.subscribeAsync(filter, { qos, nl, rap: true, rh });
      subscription.granted = wanted;
      this.#save();
      this.#report.resolve(`filter ${filter}`);
      if (grant && grant.qos < qos)
        this.#report.log('warn', 'a remote broker granted a lower QoS', { filter, asked: qos, granted: grant.qos });
      return true;
    } catch (error) {
      return this.#refused(filter, 'the filter', error);
    }
  }

  async #unsubscribe(client: MqttClient, filter: string): Promise<boolean> {
    // If the file names it again before the answer comes, it has to be subscribed again.
    const leaving = { hadRetained: true };
    this.#held.set(filter, leaving);
    this.#save();
    try {
      await client.unsubscribeAsync(filter);
    } catch (error) {
      return this.#refused(filter, 'to unsubscribe', error);
    }
    if (this.#held.get(filter) === leaving) this.#held.delete(filter);
    this.#save();
    this.#report.resolve(`filter ${filter}`);
    return true;
  }

  /** An error without the broker's answer is the end of the connection, which is reported by itself. */
  #refused(filter: string, what: string, error: unknown): false {
    const { packet, code, message } = error as ErrorWithSubackPacket & { code?: unknown };
    if (packet || typeof code === 'number') {
      this.#report.raise(`filter ${filter}`, `the broker refused ${what} ${filter}: ${message.replace(/^.*?: /, '')}`);
    }
    return false;
  }

  #save(): void {
    this.#table.put('subscriptions', Buffer.from(JSON.stringify({ session: this.#session, held: [...this.#held] })));
  }
}
