import { type Delivery, requeue } from '../broker/delivery.js';
import type { Queue } from '../broker/queue.js';
import { Refusal } from '../broker/refusal.js';
import { REJECTED_QUEUE } from '../broker/specs.js';
import type { Message } from '../message/message.js';
import { costOf } from '../monitor/scheduler.js';
import { idOf, type Method } from './codec.js';
import { ConnectionError } from './errors.js';
import { beginFrame, endFrame, FrameType, fitsFrame } from './frames.js';
import type { ChannelWriter } from './session.js';
import { type ChannelConsumer, type Outcome, type Sent, Unacknowledged } from './unacknowledged.js';

const DELIVER = idOf('basic.deliver');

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
  /** Rejected, and waiting for their turn to become dead letters. */
  #toReject: Sent[] = [];

  constructor(
    readonly writer: ChannelWriter,
    /** Hears of each delivery that must be settled by some time. */
    readonly onDeadline: (time: number) => void,
  ) {}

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
    else if (this.#isAtLimit()) this.#reportLimit();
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
    const sent = { tag: this.#lastTag, delivery, consumer, sentAt: this.writer.session.monitor.clock.turn.now };
    this.unacknowledged.add(sent);
    if (timeoutOf(sent) !== Infinity) this.onDeadline(sent.sentAt + timeoutOf(sent));
  }

  /**
   * Moves a message whose properties exceed this client's frames to `causeway.rejected`, and says whether it did.
   * From there it is delivered with fewer headers.
   */
  divertsOversized(delivery: Delivery, message: Message): boolean {
    const { broker, negotiated } = this.writer.session;
    if (fitsFrame(message, negotiated.frameMax) || delivery.queue.name === REJECTED_QUEUE) return false;
    const reason = `its properties do not fit a consumer's frame_max of ${negotiated.frameMax} bytes`;
    const { queue, expiresAt } = delivery;
    broker.setAside.keep({ message, to: { kind: 'queue', name: queue.name }, reason, expiresAt });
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
    this.#reportLimit();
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
    if (outcome === 'failed' || outcome === 'returned')
      requeue(
        all.map(({ delivery }) => delivery),
        outcome,
      );
    else for (const { delivery } of all) delivery[outcome]();
    if (this.#waiting.size > 0) this.#wakeSoon();
  }

  /** Like `settle`, but dead letters wait for their turn, and the channel's later frames wait with them. */
  reject(all: Sent[]): void {
    const { scheduler } = this.writer.session.monitor;
    const paused = all.findIndex(({ delivery: { queue, entry } }) => {
      return queue.passesDeadOn && !scheduler.admit('move', this.#rejectMore, costOf(entry.bodySize));
    });
    if (paused >= 0) this.#toReject = all.splice(paused);
    this.writer.isWaiting = paused >= 0;
    this.settle(all, 'reject');
  }

  readonly #rejectMore = (): void => {
    const { session } = this.writer;
    if (session.isClosing || this.#toReject.length === 0) return;
    this.reject(this.#toReject.splice(0));
    session.connection.read();
  };

  recover(method: Method<'basic.recover' | 'basic.recover-async'>): void {
    if (!method.requeue) throw new ConnectionError('NOT_IMPLEMENTED', 'requeue=false');
    if (method.name === 'basic.recover') this.writer.send('basic.recover-ok', {});
    this.settle(this.unacknowledged.take(0, true), 'returned');
  }

  close(): void {
    this.#isFlowing = false;
    this.settle(this.#toReject.splice(0).concat(this.unacknowledged.take(0, true)), 'failed');
  }

  #getFrom(queue: Queue, noAck: boolean, mayWait = true): void {
    const { writer } = this;
    const delivery = queue.get();
    if (!delivery) {
      // The queue's count includes messages that are held until their commit, so a client expects them.
      const isDue = mayWait && queue.depth > 0 && !queue.isDamaged && !queue.hasTooManyDelayed;
      if (isDue) writer.afterCommit((stored) => this.#getFrom(queue, noAck, stored));
      else writer.send('basic.get-empty', {});
      return;
    }
    const { redelivered } = delivery;
    const message = asDelivered(delivery);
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
    return this.#unsettled >= this.writer.session.login.limits.unacknowledged;
  }

  #reportLimit(): void {
    const { monitor, client, login } = this.writer.session;
    monitor.limitReached('unacknowledged', client, this.#unsettled, login.limits.unacknowledged);
  }

  #wakeSoon(): void {
    this.writer.session.waking.add(this);
  }
}

/** The message, with the count that a quorum queue adds to a redelivery. */
export function asDelivered({ message, returns }: Delivery): Message {
  return returns === 0 ? message : message.withHeaders({ 'x-delivery-count': returns });
}

/** How long the client may take to settle a delivery. */
export function timeoutOf({ consumer, delivery }: Sent): number {
  return consumer?.timeoutMs ?? delivery.queue.options.consumerTimeoutMs;
}

export function encodeTag(consumerTag: string): Buffer {
  return Buffer.concat([Buffer.of(Buffer.byteLength(consumerTag)), Buffer.from(consumerTag)]);
}
