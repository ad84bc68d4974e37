import { type Delivery, requeue } from '../broker/delivery.js';
import type { Queue } from '../broker/queue.js';
import { Refusal } from '../broker/refusal.js';
import { REJECTED_QUEUE } from '../broker/specs.js';
import type { Message } from '../message/message.js';
import { idOf, type Method } from './codec.js';
import { ConnectionError } from './errors.js';
import { beginFrame, endFrame, FrameType, fitsFrame } from './frames.js';
import type { ChannelWriter } from './session.js';
import { type Outcome, type Sent, Unacknowledged } from './unacknowledged.js';

const DELIVER = idOf('basic.deliver');

/** Dead letters are in memory until their commit, so a channel waits for one each time it has made this much of them. */
const DEAD_LETTER_BYTES = 4 * 1024 * 1024;

/** A consumer, as the channel's flow control sees it. */
export interface ChannelConsumer {
  readonly noAck: boolean;
  resume(): void;
  settled(): void;
}

/** The delivering half of a channel: delivery tags, what is unacknowledged, and the limits shared by its consumers. */
export class Deliveries {
  readonly unacknowledged = new Unacknowledged();
  /** The prefetch count that new consumers get. 0 is no limit. */
  consumerPrefetch = 0;
  #channelPrefetch = Infinity;
  #isFlowing = true;
  #lastTag = 0;
  /** Unsettled deliveries: all of them, and those that went to consumers. */
  #unsettled = 0;
  #prefetched = 0;
  /** Consumers to resume when there is room, in the order of their turns. */
  readonly #waiting = new Set<ChannelConsumer>();
  #deadLetterBytes = 0;
  /** Rejected, and waiting for the commit of earlier dead letters. */
  #toReject: Sent[] = [];

  constructor(readonly writer: ChannelWriter) {}

  setPrefetch({ prefetchSize, prefetchCount, global }: Method<'basic.qos'>): void {
    if (prefetchSize !== 0) throw new ConnectionError('NOT_IMPLEMENTED', `prefetch_size!=0 (${prefetchSize})`);
    // As in RabbitMQ, a limit per consumer lifts that of the channel.
    this.#channelPrefetch = (global && prefetchCount) || Infinity;
    if (!global) this.consumerPrefetch = prefetchCount;
    this.writer.send('basic.qos-ok', {});
    this.#wakeSoon();
  }

  setFlow(active: boolean): void {
    this.#isFlowing = active;
    this.writer.send('channel.flow-ok', { active });
    this.#wakeSoon();
  }

  /** If there is none, `consumer` is resumed once there may be. */
  hasRoomFor(consumer: ChannelConsumer): boolean {
    const { session } = this.writer;
    if (session.isClosing || session.link.isClosed) return false;
    if (session.link.isCongested) session.waking.add(this);
    else if (this.#allows(consumer)) return true;
    else if (this.#isAtLimit()) session.monitor.limitReached('unacknowledged', session.client, this.#unsettled);
    this.#waiting.add(consumer);
    return false;
  }

  /** Gives `consumer` a turn at the end of this run of input. */
  schedule(consumer: ChannelConsumer): void {
    this.#waiting.add(consumer);
    this.#wakeSoon();
  }

  forget(consumer: ChannelConsumer): void {
    this.#waiting.delete(consumer);
  }

  wake(): void {
    const { link } = this.writer.session;
    for (const consumer of this.#waiting) {
      if (!this.#isOpen) return;
      if (link.isCongested) {
        this.#wakeSoon();
        return;
      }
      if (!this.#allows(consumer)) continue;
      this.#waiting.delete(consumer);
      consumer.resume();
    }
  }

  /** Writes `basic.deliver`. `consumerTag` is encoded already, and the message holds its address as AMQP sends it. */
  push(consumerTag: Buffer, message: Message, redelivered: boolean): void {
    const { writer } = this;
    const { out } = writer.session.link;
    const frame = beginFrame(out, FrameType.method, writer.number);
    out.u32(DELIVER);
    out.append(consumerTag);
    out.u64(++this.#lastTag);
    out.u8(redelivered ? 1 : 0);
    out.copy(message.bytes, message.start, message.propertiesStart);
    endFrame(out, frame);
    writer.sendContent(message);
  }

  /** Keeps the delivery that was sent last until the client settles it. */
  track(delivery: Delivery, consumer?: ChannelConsumer): void {
    this.#unsettled++;
    if (consumer) this.#prefetched++;
    this.unacknowledged.add({ tag: this.#lastTag, delivery, consumer });
  }

  /**
   * Moves a message whose properties exceed this client's frames to `causeway.rejected`, and says whether it did.
   * From there it is delivered with fewer headers.
   */
  divertsOversized(delivery: Delivery, message: Message): boolean {
    const { broker, negotiated } = this.writer.session;
    if (fitsFrame(message, negotiated.frameMax) || delivery.queue.name === REJECTED_QUEUE) return false;
    const reason = `its properties do not fit a consumer's frame_max of ${negotiated.frameMax} bytes`;
    broker.park(message, reason, { 'causeway-queue': delivery.queue.name });
    delivery.moved();
    return true;
  }

  /** @throws Refusal */
  get(name: string, noAck: boolean): void {
    const { session } = this.writer;
    session.authorize('read', 'queue', name);
    const queue = session.queue(name);
    if (noAck || !this.#isAtLimit()) {
      this.#getFrom(queue, noAck);
      return;
    }
    session.monitor.limitReached('unacknowledged', session.client, this.#unsettled);
    throw new Refusal(
      'PRECONDITION_FAILED',
      `this channel has ${this.#unsettled} unacknowledged messages, which is the limit`,
    );
  }

  settle(all: readonly Sent[], outcome: Outcome): void {
    this.#unsettled -= all.length;
    for (const { consumer } of all) {
      if (!consumer) continue;
      this.#prefetched--;
      consumer.settled();
    }
    if (outcome === 'requeue') requeue(all.map(({ delivery }) => delivery));
    else for (const { delivery } of all) delivery[outcome]();
    if (this.#waiting.size > 0) this.#wakeSoon();
  }

  /** Like `settle`, but no faster than the dead letters are stored. The channel's later frames wait meanwhile. */
  reject(all: Sent[]): void {
    const last = all.findIndex(({ delivery: { queue, entry } }) => {
      if (queue.passesDeadOn) this.#deadLetterBytes += entry.bodySize;
      return this.#deadLetterBytes > DEAD_LETTER_BYTES;
    });
    if (last >= 0) {
      this.#toReject = all.splice(last + 1);
      this.writer.afterCommit(() => {
        this.#deadLetterBytes = 0;
        this.reject(this.#toReject.splice(0));
      });
    }
    this.settle(all, 'reject');
  }

  recover(method: Method<'basic.recover' | 'basic.recover-async'>): void {
    if (!method.requeue) throw new ConnectionError('NOT_IMPLEMENTED', 'requeue=false');
    if (method.name === 'basic.recover') this.writer.send('basic.recover-ok', {});
    this.settle(this.unacknowledged.take(0, true), 'requeue');
  }

  close(): void {
    this.#isFlowing = false;
    this.settle(this.#toReject.splice(0).concat(this.unacknowledged.take(0, true)), 'requeue');
  }

  #getFrom(queue: Queue, noAck: boolean, mayWait = true): void {
    const { writer } = this;
    const delivery = queue.get();
    if (!delivery) {
      // The queue's count includes messages that are held until their commit, so a client expects them.
      const isDue = mayWait && queue.depth > 0 && !queue.isDamaged;
      if (isDue) writer.afterCommit((stored) => this.#getFrom(queue, noAck, stored));
      else writer.send('basic.get-empty', {});
      return;
    }
    const { message, redelivered } = delivery;
    if (this.divertsOversized(delivery, message)) {
      writer.afterCommit(() => this.#getFrom(queue, noAck));
      return;
    }
    const { exchange, routingKey } = message;
    const deliveryTag = ++this.#lastTag;
    writer.send('basic.get-ok', { deliveryTag, redelivered, exchange, routingKey, messageCount: queue.depth });
    writer.sendContent(message);
    if (noAck) delivery.ack();
    else this.track(delivery);
  }

  get #isOpen(): boolean {
    return this.#isFlowing && this.#prefetched < this.#channelPrefetch;
  }

  #allows({ noAck }: ChannelConsumer): boolean {
    return this.#isOpen && (noAck || !this.#isAtLimit());
  }

  #isAtLimit(): boolean {
    return this.#unsettled >= this.writer.session.monitor.limits.unacknowledged;
  }

  #wakeSoon(): void {
    this.writer.session.waking.add(this);
  }
}

export function encodeTag(consumerTag: string): Buffer {
  return Buffer.concat([Buffer.of(Buffer.byteLength(consumerTag)), Buffer.from(consumerTag)]);
}
