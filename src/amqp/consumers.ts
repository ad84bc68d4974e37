import type { Consumer } from '../broker/consumers.js';
import type { Delivery } from '../broker/delivery.js';
import type { Queue } from '../broker/queue.js';
import { QueueArguments } from '../broker/queue-options.js';
import { Refusal } from '../broker/refusal.js';
import type { Message } from '../message/message.js';
import { costOf } from '../monitor/scheduler.js';
import type { Method } from './codec.js';
import { asDelivered, type Deliveries, encodeTag } from './deliveries.js';
import { ConnectionError } from './errors.js';
import { REPLY_QUEUE, type ReplyTarget, randomName } from './session.js';
import type { ChannelConsumer } from './unacknowledged.js';

/** A channel's consumers, by tag. */
export class Consumers {
  readonly #deliveries: Deliveries;
  readonly #byTag = new Map<string, QueueConsumer | ReplyConsumer>();
  #replies: ReplyConsumer | undefined;

  constructor(deliveries: Deliveries) {
    this.#deliveries = deliveries;
  }

  get ofQueues(): QueueConsumer[] {
    return [...this.#byTag.values()].filter((consumer) => consumer instanceof QueueConsumer);
  }

  setPrefetch(method: Method<'basic.qos'>): void {
    this.#deliveries.setPrefetch(method);
    if (method.global || !this.#deliveries.writer.session.negotiated.hasLivePrefetch) return;
    for (const consumer of this.ofQueues) consumer.setPrefetch(method.prefetchCount);
  }

  /** @throws Refusal */
  consume(method: Method<'basic.consume'>, queue: string): void {
    const { writer } = this.#deliveries;
    const { monitor, client, login } = writer.session;
    const consumerTag = method.consumerTag || randomName('amq.ctag-');
    if (this.#byTag.has(consumerTag)) {
      throw new ConnectionError('NOT_ALLOWED', `attempt to reuse consumer tag '${consumerTag}'`);
    }
    const { size } = this.#byTag;
    const { subscriptions } = login.limits;
    if (size >= subscriptions) {
      monitor.limitReached('subscriptions', client, size + 1, subscriptions);
      throw new ConnectionError('NOT_ALLOWED', `reached maximum (${size}) of consumers per channel`);
    }
    const consumer =
      queue === REPLY_QUEUE
        ? this.#consumeReplies(consumerTag, method)
        : this.#consumeQueue(consumerTag, method, queue);
    this.#byTag.set(consumerTag, consumer);
    writer.answer(method, 'basic.consume-ok', { consumerTag });
    if (consumer instanceof QueueConsumer) consumer.resume();
  }

  cancel(method: Method<'basic.cancel'>): void {
    const { consumerTag } = method;
    this.#byTag.get(consumerTag)?.stop();
    this.#byTag.delete(consumerTag);
    this.#deliveries.writer.answer(method, 'basic.cancel-ok', { consumerTag });
  }

  cancelAll(): void {
    const consumers = [...this.#byTag.values()];
    this.#byTag.clear();
    for (const consumer of consumers) consumer.stop();
  }

  /** @throws Refusal */
  replyAddress(): string {
    if (!this.#replies?.isActive) throw new Refusal('PRECONDITION_FAILED', 'fast reply consumer does not exist');
    return this.#replies.address;
  }

  #consumeQueue(consumerTag: string, method: Method<'basic.consume'>, name: string): QueueConsumer {
    const { writer } = this.#deliveries;
    const { session } = writer;
    session.authorize('read', 'queue', name);
    return new QueueConsumer(this.#deliveries, session.queue(name), consumerTag, method, () => {
      this.#byTag.get(consumerTag)?.stop();
      if (this.#byTag.delete(consumerTag) && !session.isClosing && session.understands('consumer_cancel_notify')) {
        writer.send('basic.cancel', { consumerTag, noWait: true });
      }
    });
  }

  #consumeReplies(consumerTag: string, { noAck }: Method<'basic.consume'>): ReplyConsumer {
    if (this.#replies?.isActive) throw new Refusal('PRECONDITION_FAILED', 'reply consumer already set');
    if (!noAck) throw new Refusal('PRECONDITION_FAILED', 'reply consumer cannot acknowledge');
    this.#replies = new ReplyConsumer(this.#deliveries, consumerTag);
    return this.#replies;
  }
}

/** A client's consumer of a queue. */
class QueueConsumer implements Consumer, ChannelConsumer {
  readonly id: number;
  readonly priority: number;
  readonly timeoutMs: number | undefined;
  readonly exclusive: boolean;
  readonly noAck: boolean;
  prefetch: number;
  readonly #deliveries: Deliveries;
  readonly #encodedTag: Buffer;
  #unacked = 0;
  #isPaused = false;

  /** @throws Refusal */
  constructor(
    deliveries: Deliveries,
    readonly queue: Queue,
    readonly tag: string,
    method: Method<'basic.consume'>,
    readonly cancelled: () => void,
  ) {
    const given = new QueueArguments(queue.name, method.arguments);
    if (method.arguments.has('x-stream-offset')) given.refuse('x-stream-offset', 'streams are not supported');
    this.id = ++deliveries.writer.session.server.lastConsumerId;
    this.priority = given.integer('x-priority', -Infinity, Infinity) ?? 0;
    this.timeoutMs = given.integer('x-consumer-timeout', 1, Infinity);
    this.exclusive = method.exclusive;
    this.noAck = method.noAck;
    this.prefetch = deliveries.consumerPrefetch;
    this.#deliveries = deliveries;
    this.#encodedTag = encodeTag(tag);
    queue.subscribe(this);
  }

  ready(): boolean {
    const hasCredit = this.prefetch === 0 || this.#unacked < this.prefetch;
    return hasCredit && !this.#isPaused && this.#deliveries.hasRoomFor(this);
  }

  deliver(delivery: Delivery): void {
    const deliveries = this.#deliveries;
    const message = asDelivered(delivery);
    if (deliveries.divertsOversized(delivery, message)) {
      // It fills neither the prefetch nor the socket, so nothing else would bound this work.
      this.#isPaused = !deliveries.writer.session.monitor.scheduler.admit('move', this.#proceed, costOf(message.size));
      return;
    }
    deliveries.push(this.#encodedTag, message, delivery.redelivered);
    if (this.noAck) {
      delivery.ack();
    } else {
      this.#unacked++;
      deliveries.track(delivery, this);
    }
  }

  settled(): void {
    if (this.#unacked-- === this.prefetch) this.#rejoin();
  }

  setPrefetch(prefetch: number): void {
    this.prefetch = prefetch;
    this.#rejoin();
  }

  resume(): void {
    this.queue.resume(this);
  }

  stop(): void {
    this.#deliveries.forget(this);
    this.queue.unsubscribe(this);
  }

  #rejoin(): void {
    this.queue.rejoin(this);
    this.#deliveries.schedule(this);
  }

  readonly #proceed = (): void => {
    this.#isPaused = false;
    this.resume();
  };
}

/** Direct reply-to: a client consumes a pseudo-queue, and answers to its requests go straight to its channel. */
class ReplyConsumer implements ReplyTarget {
  /** What the `reply_to` of its requests becomes. Knowing it is what entitles a server to answer. */
  readonly address = randomName(`${REPLY_QUEUE}.`);
  readonly #deliveries: Deliveries;
  readonly #tag: Buffer;
  readonly #all: Map<string, ReplyTarget>;

  constructor(deliveries: Deliveries, tag: string) {
    this.#deliveries = deliveries;
    this.#tag = encodeTag(tag);
    this.#all = deliveries.writer.session.server.replies.set(this.address, this);
  }

  get isActive(): boolean {
    return this.#all.has(this.address);
  }

  /** No queue can hold the answer, so it is refused when the requester does not read. */
  reply(message: Message): boolean {
    const { link, monitor, client, login } = this.#deliveries.writer.session;
    if (link.unsentBytes > login.limits.outputBytes) {
      monitor.limitReached('outputBytes', client, link.unsentBytes, login.limits.outputBytes);
      return false;
    }
    if (this.isActive) this.#deliveries.push(this.#tag, message, false);
    return true;
  }

  stop(): void {
    this.#all.delete(this.address);
  }
}
