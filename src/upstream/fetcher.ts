import type { Channel, ConsumeMessage } from 'amqplib';
import type { Broker } from '../broker/broker.js';
import { GROUP_INBOX } from '../broker/group-queues.js';
import { Refusal, RefusalCode } from '../broker/refusal.js';
import type { Table } from '../broker/table.js';
import { Backoff } from '../monitor/backoff.js';
import type { Cancel } from '../monitor/clock.js';
import { receive } from './amqplib-message.js';
import { type Connection, causeOf, replyCodeOf, unlessClosing } from './dial.js';
import type { QueuePair } from './plan.js';
import type { UpstreamReport } from './report.js';
import { enqueueAged, type Fetch } from './time-to-live.js';
import { WaitEstimate } from './wait-estimate.js';

/** At most this many wait in the embedded queue, and as many again in memory. The backlog stays on RabbitMQ. */
export const PREFETCH = 256;
const FULL_POLL_MS = 10;

/** Half of RabbitMQ's default limit. A message that lost links have sent back so often is stored, room or no room. */
const MAX_DELIVERY_COUNT = 10;

export interface FetcherHost {
  readonly broker: Broker;
  readonly report: UpstreamReport;
  readonly consuming: Connection;
  readonly emptyTimes: Table;
  redeclare(): void;
  onIdle(): void;
  /** The messages that wait in a queue on RabbitMQ, if it says. */
  depthOf(queue: string): Promise<number | undefined>;
}

/** Brings one queue down from RabbitMQ, for as long as one connection lasts. It acknowledges what is fsynced. */
export class Fetcher {
  readonly #host: FetcherHost;
  readonly #pair: QueuePair;
  readonly #subject: string;
  readonly #reopening: Backoff;
  readonly #wait: WaitEstimate;
  readonly #take = (): void => this.#takeWaiting();
  #waiting: (Fetch & { readonly fetched: ConsumeMessage })[] = [];
  #channel: Channel | undefined;
  #cancelPoll: Cancel | undefined;
  #commits = 0;
  #acknowledged = 0;
  /** The last delivery tag, once the channel consumes. */
  #received: number | undefined;
  #isTaking = false;
  #isPaused = false;

  constructor(host: FetcherHost, pair: QueuePair) {
    this.#host = host;
    this.#pair = pair;
    this.#subject = `fetching from queue '${pair.remote}'`;
    this.#reopening = new Backoff(host.broker.monitor.clock);
    this.#wait = new WaitEstimate(host.broker.monitor.clock, host.emptyTimes, pair.remote, () =>
      host.depthOf(pair.remote),
    );
    this.#open();
  }

  /** Everything that was taken has been acknowledged. */
  get isIdle(): boolean {
    return this.#commits === 0;
  }

  /** Resolves to `true` once all that the queue on RabbitMQ holds now is in the embedded one, or else to `false`. */
  async catchUp(): Promise<boolean> {
    const channel = this.#channel;
    let target = Infinity;
    while (channel && this.#received !== undefined) {
      const depth = await this.#host.depthOf(this.#pair.remote);
      // The depth leaves out what is on its way here. An answer on the consumer's own channel comes after that.
      await channel.prefetch(PREFETCH).catch(() => {});
      if (channel !== this.#channel) break;
      // Where RabbitMQ does not say, a window with room shows that it holds nothing back.
      const upstream = depth ?? (this.#received - this.#acknowledged < PREFETCH / 2 ? 0 : Infinity);
      target = Math.min(target, this.#received + upstream);
      if (this.#received - this.#waiting.length >= target) return true;
      await this.#host.broker.monitor.clock.sleep(FULL_POLL_MS);
    }
    return false;
  }

  /** Takes no more messages, for good. */
  pause(): void {
    this.#isPaused = true;
    this.#reopening.cancel();
    this.#cancelPoll?.();
    this.#host.broker.monitor.scheduler.cancel(this.#take);
    this.#host.report.forget(this.#subject);
    this.#wait.stop(this.#waiting[0]?.notBefore, this.#host.consuming.silentMs);
  }

  /** RabbitMQ takes back what is unacknowledged. */
  async stop(): Promise<void> {
    this.pause();
    await this.#close();
  }

  async #open(): Promise<void> {
    const { consuming, report } = this.#host;
    try {
      const channel = await consuming.model.createChannel();
      this.#channel = channel;
      channel.on('error', (error) => this.#fail(error));
      channel.on('close', () => this.#forgetChannel());
      await channel.prefetch(PREFETCH);
      await this.#wait.start();
      if (this.#isPaused) return await this.#close();
      await channel.consume(this.#pair.remote, (fetched) => this.#onMessage(fetched));
      if (channel === this.#channel) this.#received ??= 0;
      this.#reopening.reset();
      report.resolve(this.#subject);
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): void {
    if (this.#isPaused) return;
    this.#host.report.raise(this.#subject, causeOf(error));
    this.#reopening.retry(() => {
      if (replyCodeOf(error) === RefusalCode.NOT_FOUND) this.#host.redeclare();
      this.#open();
    });
  }

  #onMessage(fetched: ConsumeMessage | null): void {
    if (!fetched) {
      this.#close().then(() => this.#fail(new Refusal('NOT_FOUND', 'the queue was deleted or is unavailable')));
      return;
    }
    const { deliveryTag, redelivered } = fetched.fields;
    this.#received = deliveryTag;
    const notBefore = this.#wait.earliestArrival(redelivered, deliveryTag - this.#acknowledged >= PREFETCH);
    this.#waiting.push({ fetched, at: this.#host.broker.monitor.clock.now(), notBefore });
    if (this.#isTaking) return;
    this.#isTaking = true;
    queueMicrotask(this.#take);
  }

  #takeWaiting(): void {
    if (this.#isPaused) return;
    const { broker, report } = this.#host;
    const { clock, scheduler } = broker.monitor;
    const channel = this.#channel;
    const inbox = broker.router.queues.get(this.#pair.local);
    let last: ConsumeMessage | undefined;
    this.#isTaking = false;
    for (let next = this.#waiting[0]; next; next = this.#waiting[0]) {
      const isAtRisk = next.fetched.properties.headers?.['x-delivery-count'] >= MAX_DELIVERY_COUNT;
      const isFull = !inbox || (inbox.depth >= PREFETCH && !isAtRisk);
      if (isFull || !scheduler.admit('ingest', this.#take)) {
        this.#isTaking = true;
        if (isFull) this.#cancelPoll = clock.after(FULL_POLL_MS, this.#take);
        break;
      }
      this.#waiting.shift();
      last = next.fetched;
      if (inbox.name !== GROUP_INBOX) report.counts.fetched++;
      const message = receive(broker, last);
      if (message) enqueueAged(broker, inbox, message, next);
    }
    if (channel && last) this.#acknowledgeOnceStored(channel, last);
  }

  #acknowledgeOnceStored(channel: Channel, last: ConsumeMessage): void {
    this.#commits++;
    this.#host.broker.storage.whenDurable((stored) => {
      if (--this.#commits === 0) this.#host.onIdle();
      // An acknowledgement covers all before it, and RabbitMQ refuses to hear of a message twice.
      if (channel !== this.#channel || last.fields.deliveryTag <= this.#acknowledged) return;
      if (!stored) return this.#acknowledgeOnceStored(channel, last);
      this.#acknowledged = last.fields.deliveryTag;
      unlessClosing(() => channel.ack(last, true));
    });
  }

  async #close(): Promise<void> {
    const channel = this.#channel;
    this.#forgetChannel();
    await channel?.close().catch(() => {});
  }

  #forgetChannel(): void {
    if (this.#channel) this.#wait.stop(this.#waiting[0]?.notBefore, this.#host.consuming.silentMs);
    this.#channel = undefined;
    this.#received = undefined;
    this.#waiting = [];
    this.#acknowledged = 0;
  }
}
