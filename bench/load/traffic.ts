import type { Server } from '../servers/server.js';
import { inParallel, type Trial, timed } from '../trial.js';
import { AmqpClient } from './amqp-client.js';
import type { Client, Listener } from './client.js';
import { Ledger } from './ledger.js';
import {
  DEFAULT_LOAD,
  deviceName,
  type Load,
  queueName,
  receiverCount,
  receiverFilter,
  subscriberName,
} from './load.js';
import { MqttClient, type MqttOptions } from './mqtt-client.js';
import { Publisher } from './publisher.js';

/** Below the accept backlog of every contender. */
export const CONNECTING = 100;
const TICK_MS = 1;
/** More than any timed run sends, and still a small integer to V8. */
const ENDLESS = 2 ** 30 - 1;

/** The publishers and consumers of one load. */
export class Traffic {
  readonly load: Load;
  readonly ledger: Ledger;
  readonly #trial: Trial;
  readonly #streams: number;
  readonly #clients = new Set<Client>();
  readonly #refilled: Publisher[] = [];
  #publishers: Publisher[] = [];
  #pacer: NodeJS.Timeout | undefined;

  constructor(trial: Trial, load: Partial<Load>) {
    this.load = { ...DEFAULT_LOAD, ...load };
    const { devices, priorities = 1, copies, bytes, deliveredBytes = bytes } = this.load;
    this.#trial = trial;
    this.#streams = devices * priorities;
    this.ledger = new Ledger(this.#streams, copies, deliveredBytes, trial.fail);
  }

  /** Messages that have reached all their consumers. */
  get delivered(): number {
    return this.ledger.received / this.load.copies;
  }

  async connectPublishers(server: Server): Promise<void> {
    const { load } = this;
    const count = load.publishers ?? load.devices;
    this.#publishers = await inParallel(count, CONNECTING, async (index) => {
      const client = await (load.from === 'amqp'
        ? this.#connectAmqp(server)
        : this.connectMqtt(server.url(load.from), deviceName(load, index)));
      const streams = Array.from({ length: Math.ceil((this.#streams - index) / count) }, (_, i) => index + i * count);
      return new Publisher(client, load, this.ledger, streams);
    });
  }

  async connectConsumers(server: Server): Promise<void> {
    const { load } = this;
    if (load.to === 'mqtt') {
      await inParallel(receiverCount(load), CONNECTING, async (index) => {
        await (await this.connectSubscriber(server, index)).subscribe(receiverFilter(load, index));
      });
      return;
    }
    await inParallel(load.copies, CONNECTING, async (copy) => {
      const client = await this.#connectAmqp(server);
      client.listener = this.#consumer(copy);
      for (let queue = copy; queue < receiverCount(load); queue += load.copies) {
        await client.consume(queueName(load, queue));
      }
    });
  }

  connectSubscriber(server: Server, index: number): Promise<MqttClient> {
    const { qos, copies, persistent = false } = this.load;
    const listener = this.#consumer(index % copies);
    return this.connectMqtt(server.url('mqtt'), subscriberName(this.load, index), { qos, persistent }, listener);
  }

  async connectMqtt(url: string, id: string, options: MqttOptions = this.load, listener = {}): Promise<MqttClient> {
    const client = this.#own(new MqttClient(url, this.#trial.fail, options));
    client.listener = listener;
    await client.connect(id);
    return client;
  }

  /** Sends until `finish`. */
  start(): void {
    if (this.load.perSecond) this.#pace(this.load.perSecond);
    else this.#allow(() => ENDLESS);
  }

  /** Sends `count` messages, and returns how many were acknowledged per second. */
  async send(count: number): Promise<number> {
    const target = this.ledger.acknowledged + count;
    const ms = await timed(() => {
      this.#allow((index) => Math.ceil((count - index) / this.#publishers.length));
      return this.#trial.until('acknowledgements', () => target - this.ledger.acknowledged);
    });
    return (count / ms) * 1000;
  }

  /** Stops sending, and waits for every message that was sent. */
  async finish(): Promise<void> {
    clearInterval(this.#pacer);
    this.#allow(() => 0);
    await this.#trial.until('messages', () => this.ledger.sent - this.delivered);
  }

  async disconnect(): Promise<void> {
    clearInterval(this.#pacer);
    const clients = [...this.#clients];
    this.#clients.clear();
    this.#publishers = [];
    await Promise.all(clients.map((client) => client.close()));
  }

  /** Removes the subscribers' sessions from a server that outlives the trial, by a clean start of each. */
  async endSessions(server: Server): Promise<void> {
    await inParallel(receiverCount(this.load), CONNECTING, async (index) => {
      const client = new MqttClient(server.url('mqtt'), this.#trial.fail, { qos: 0 });
      await client.connect(subscriberName(this.load, index));
      await client.close();
    });
  }

  #own<T extends Client>(client: T): T {
    const first = this.#clients.size === 0;
    this.#clients.add(client);
    if (first) this.#trial.defer(() => this.disconnect());
    return client;
  }

  async #connectAmqp(server: Server): Promise<AmqpClient> {
    const client = this.#own(new AmqpClient(server.url('amqp'), this.#trial.fail, this.load));
    await client.connect();
    return client;
  }

  #consumer(copy: number): Listener {
    const refills = this.load.landing === 'delivery' && copy === this.load.copies - 1;
    return {
      onMessage: (bytes, at, size, now) => {
        const stream = this.ledger.receive(copy, bytes, at, size, now);
        const publisher = refills && this.#publishers[stream % this.#publishers.length];
        if (publisher && publisher.credit++ === 0 && this.#refilled.push(publisher) === 1) setImmediate(this.#pump);
      },
    };
  }

  readonly #pump = (): void => {
    for (const publisher of this.#refilled.splice(0)) publisher.pump();
  };

  #allow(quota: (index: number) => number): void {
    for (const [index, publisher] of this.#publishers.entries()) {
      publisher.quota = quota(index);
      publisher.pump();
    }
  }

  /**
   * The schedule never waits for the server. A message that goes out more than a timer tick after it was due
   * is timed from the end of that tick, so a stall of this process counts too.
   */
  #pace(perSecond: number): void {
    const began = performance.now();
    const due = (index: number) => began + (index * 1000) / perSecond;
    let next = 0;
    this.#pacer = setInterval(() => {
      for (const now = performance.now(); due(next) <= now; next++) {
        const publisher = this.#publishers[next % this.#publishers.length] as Publisher;
        publisher.append(Math.min(now, due(next) + TICK_MS));
        publisher.client.flush();
      }
    }, TICK_MS);
  }
}
