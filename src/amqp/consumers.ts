import type { Consumer } from '../broker/consumers.js';
import type { Delivery } from '../broker/delivery.js';
import type { Queue } from '../broker/queue.js';
import { describe, Refusal } from '../broker/refusal.js';
import { integerOf } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import type { Method } from './codec.js';
import { type ChannelConsumer, type Deliveries, encodeTag } from './deliveries.js';
import { ConnectionError } from './errors.js';
import { REPLY_QUEUE, type ReplyTarget, randomName } from './session.js';

/** A channel's consumers, by tag. */
export class Consumers {
  readonly #deliveries: Deliveries;
  readonly #byTag = new Map<string, QueueConsumer | ReplyConsumer>();
  #replies: ReplyConsumer | undefined;

  constructor(deliveries: Deliveries) {
    this.#deliveries = deliveries;
  }

  /** @throws Refusal */
  consume(method: Method<'basic.consume'>, queue: string): void {
    const { writer } = this.#deliveries;
    const { monitor, client } = writer.session;
    const consumerTag = method.consumerTag || randomName('amq.ctag-');
    if (this.#byTag.has(consumerTag)) {
      throw new ConnectionError('NOT_ALLOWED', `attempt to reuse consumer tag '${consumerTag}'`);
    }
    const { size } = this.#byTag;
    if (size >= monitor.limits.subscriptions) {
      monitor.limitReached('subscriptions', client, size + 1);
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
  readonly priority: number;
  readonly exclusive: boolean;
  readonly noAck: boolean;
  readonly #deliveries: Deliveries;
  readonly #queue: Queue;
  readonly #tag: Buffer;
  /** How many more deliveries its prefetch count allows. */
  #credit: number;
  #awaitsCommit = false;

  /** @throws Refusal */
  constructor(
    deliveries: Deliveries,
    queue: Queue,
    tag: string,
    method: Method<'basic.consume'>,
    readonly cancelled: () => void,
  ) {
    this.priority = priorityOf(method, queue);
    this.exclusive = method.exclusive;
    this.noAck = method.noAck;
    this.#deliveries = deliveries;
    this.#queue = queue;
    this.#tag = encodeTag(tag);
    this.#credit = deliveries.consumerPrefetch || Infinity;
    queue.subscribe(this);
  }

  ready(): boolean {
    return this.#credit > 0 && !this.#awaitsCommit && this.#deliveries.hasRoomFor(this);
  }

  deliver(delivery: Delivery): void {
    const deliveries = this.#deliveries;
    const { message } = delivery;
    if (deliveries.divertsOversized(delivery, message)) {
      this.#awaitCommit();
      return;
    }
    deliveries.push(this.#tag, message, delivery.redelivered);
    if (this.noAck) {
      delivery.ack();
    } else {
      this.#credit--;
      deliveries.track(delivery, this);
    }
  }

  settled(): void {
    if (this.#credit++ > 0) return;
    this.#queue.rejoin(this);
    this.#deliveries.schedule(this);
  }

  resume(): void {
    this.#queue.resume(this);
  }

  stop(): void {
    this.#deliveries.forget(this);
    this.#queue.unsubscribe(this);
  }

  /** A diverted message fills neither the prefetch nor the socket, so this is what bounds a turn's work. */
  #awaitCommit(): void {
    const { broker, connection } = this.#deliveries.writer.session;
    this.#awaitsCommit = true;
    broker.storage.whenDurable(() => {
      this.#awaitsCommit = false;
      this.#deliveries.schedule(this);
      connection.read();
    });
  }
}

function priorityOf({ arguments: given }: Method<'basic.consume'>, queue: Queue): number {
  const invalid = (argument: string, problem: string): never => {
    throw new Refusal(
      'PRECONDITION_FAILED',
      `invalid arg '${argument}' for ${describe('queue', queue.name)}: ${problem}`,
    );
  };
  if (given.has('x-stream-offset')) invalid('x-stream-offset', 'streams are not supported');
  if (!given.has('x-priority')) return 0;
  return integerOf(given.get('x-priority')) ?? invalid('x-priority', 'expected an integer');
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
    const { link, monitor, client } = this.#deliveries.writer.session;
    if (link.unsentBytes > monitor.limits.outputBytes) {
      monitor.limitReached('outputBytes', client, link.unsentBytes);
      return false;
    }
    if (this.isActive) this.#deliveries.push(this.#tag, message, false);
    return true;
  }

  stop(): void {
    this.#all.delete(this.address);
  }
}
