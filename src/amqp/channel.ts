import { describe, inVhost, Refusal } from '../broker/refusal.js';
import type { ByteReader } from '../message/byte-reader.js';
import type { Cancel } from '../monitor/clock.js';
import { idOf, type Method, type MethodName } from './codec.js';
import { Consumers } from './consumers.js';
import { ContentAssembler } from './content-assembler.js';
import { Deliveries, timeoutOf } from './deliveries.js';
import { ConnectionError, closeFields } from './errors.js';
import { FrameType } from './frames.js';
import { Publisher } from './publisher.js';
import { ChannelWriter, type Session } from './session.js';
import {
  changeBinding,
  declareExchange,
  declareQueue,
  deleteExchange,
  deleteQueue,
  purgeQueue,
} from './topology-methods.js';
import { Transaction } from './transaction.js';
import type { ChannelConsumer, Outcome, Sent } from './unacknowledged.js';

/** Each look for overdue deliveries goes through all of them, so two looks are at least this far apart. */
const TIMEOUT_CHECK_MS = 100;

/** One channel: passes each method to the part that knows it, and closes when one of them refuses. */
export class Channel {
  /** Stands in for a consumer's id where the client uses `basic.get`. */
  readonly id: number;
  readonly writer: ChannelWriter;
  readonly #onClosed: () => void;
  readonly #deliveries: Deliveries;
  readonly #consumers: Consumers;
  readonly #publisher: Publisher;
  readonly #assembler: ContentAssembler;
  #transaction: Transaction | undefined;
  #isClosing = false;
  /** The queue that an empty name stands for. */
  #lastQueue: string | undefined;
  #timeoutCheckAt = Infinity;
  #cancelTimeoutCheck: Cancel | undefined;

  constructor(session: Session, number: number, onClosed: () => void) {
    this.id = ++session.server.lastConsumerId;
    this.writer = new ChannelWriter(session, number);
    this.#onClosed = onClosed;
    this.#deliveries = new Deliveries(this.writer, (time) => this.#checkTimeoutsAt(time));
    this.#consumers = new Consumers(this.#deliveries);
    this.#publisher = new Publisher(this.writer, this.#consumers);
    this.#assembler = new ContentAssembler(session, (method, message) => {
      const publish = this.#publisher.route(method, message);
      if (this.#transaction) this.#transaction.publish(publish);
      else this.#publisher.enqueue(publish);
    });
  }

  get hasUncommittedPublishes(): boolean {
    return this.#transaction?.hasPublishes ?? false;
  }

  get consumers(): readonly ChannelConsumer[] {
    return this.#consumers.ofQueues;
  }

  /** The deliveries that are out with the client. */
  get held(): Sent[] {
    return (this.#transaction?.settling ?? []).concat(this.#deliveries.unacknowledged.all);
  }

  handleMethod(method: Method): void {
    try {
      if (this.#isClosing) this.#handleWhileClosing(method);
      else if (this.#assembler.isIdle) this.#dispatch(method);
      else throw new ConnectionError('UNEXPECTED_FRAME', `expected content, but got '${method.name}'`);
    } catch (error) {
      this.#refuse(error, method.name);
    }
  }

  handleContent(type: number, payload: ByteReader): void {
    if (this.#isClosing) return;
    try {
      if (type === FrameType.header) this.#assembler.header(payload);
      else this.#assembler.body(payload);
    } catch (error) {
      this.#refuse(error, 'basic.publish');
    }
  }

  finishRun(): void {
    this.#publisher.confirms?.flush();
    this.#assembler.compact();
  }

  halt(): void {
    this.#cancelTimeoutCheck?.();
  }

  /** Gives back all that the channel holds. Its deliveries are back in place before another consumer takes over. */
  release(): void {
    if (this.#isClosing) return;
    this.#isClosing = true;
    this.halt();
    this.finishRun();
    this.#assembler.reset();
    this.#transaction?.rollBack();
    this.#deliveries.close();
    this.#consumers.cancelAll();
  }

  #dispatch(method: Method): void {
    const { writer } = this;
    switch (method.name) {
      case 'basic.publish':
        this.#assembler.begin(method);
        break;
      case 'basic.ack':
        this.#settle(method.deliveryTag, method.multiple, 'ack');
        break;
      case 'basic.nack':
        this.#settle(method.deliveryTag, method.multiple, method.requeue ? 'returned' : 'reject');
        break;
      case 'basic.reject':
        this.#settle(method.deliveryTag, false, method.requeue ? 'failed' : 'reject');
        break;
      case 'basic.get':
        this.#deliveries.get(this.#queueName(method.queue), method.noAck);
        break;
      case 'basic.consume':
        this.#consumers.consume(method, this.#queueName(method.queue));
        break;
      case 'basic.cancel':
        this.#consumers.cancel(method);
        break;
      case 'basic.qos':
        this.#consumers.setPrefetch(method);
        break;
      case 'basic.recover':
      case 'basic.recover-async':
        this.#deliveries.recover(method);
        break;
      case 'channel.flow':
        this.#deliveries.setFlow(method.active);
        break;
      case 'exchange.declare':
        declareExchange(writer, method);
        break;
      case 'exchange.delete':
        deleteExchange(writer, method);
        break;
      case 'exchange.bind':
      case 'exchange.unbind':
        changeBinding(writer, method, method.destination, method.routingKey);
        break;
      case 'queue.bind':
      case 'queue.unbind': {
        const queue = this.#queueName(method.queue);
        changeBinding(writer, method, queue, method.queue === '' ? method.routingKey || queue : method.routingKey);
        break;
      }
      case 'queue.declare':
        this.#lastQueue = declareQueue(writer, method);
        break;
      case 'queue.delete':
        deleteQueue(writer, method, this.#queueName(method.queue));
        break;
      case 'queue.purge':
        purgeQueue(writer, method, this.#queueName(method.queue));
        break;
      case 'confirm.select':
        if (this.#transaction) throw new Refusal('PRECONDITION_FAILED', 'cannot switch from tx to confirm mode');
        this.#publisher.selectConfirms(method);
        break;
      case 'tx.select':
        if (this.#publisher.confirms) throw new Refusal('PRECONDITION_FAILED', 'cannot switch from confirm to tx mode');
        this.#transaction ??= new Transaction(this.#publisher, this.#deliveries);
        writer.send('tx.select-ok', {});
        break;
      case 'tx.commit': {
        const durability = this.hasUncommittedPublishes ? 'success' : 'attempt';
        this.#openTransaction().commit();
        writer.answer(method, 'tx.commit-ok', {}, durability);
        break;
      }
      case 'tx.rollback':
        this.#openTransaction().rollBack();
        writer.send('tx.rollback-ok', {});
        break;
      case 'access.request':
        writer.send('access.request-ok', { ticket: 1 });
        break;
      case 'channel.close':
        this.#confirmClose();
        break;
      case 'channel.open':
        throw new ConnectionError('CHANNEL_ERROR', "second 'channel.open' seen");
      // Some clients answer the notice that their consumer was cancelled.
      case 'basic.cancel-ok':
        break;
      default:
        throw new ConnectionError('COMMAND_INVALID', `unexpected method '${method.name}' on channel ${writer.number}`);
    }
  }

  #settle(tag: number, multiple: boolean, outcome: Outcome): void {
    const sent = this.#deliveries.unacknowledged.take(tag, multiple);
    if (this.#transaction) this.#transaction.settle(sent, outcome);
    else if (outcome === 'reject') this.#deliveries.reject(sent);
    else this.#deliveries.settle(sent, outcome);
  }

  #checkTimeoutsAt(time: number): void {
    if (time >= this.#timeoutCheckAt) return;
    this.#cancelTimeoutCheck?.();
    this.#timeoutCheckAt = time;
    this.#cancelTimeoutCheck = this.writer.session.monitor.clock.at(time, () => this.#checkTimeouts());
  }

  /** As in RabbitMQ 4.0, a delivery that is overdue closes the channel, which requeues all that it holds. */
  #checkTimeouts(): void {
    const { number, session, isWaiting } = this.writer;
    const now = session.monitor.clock.now();
    let next = Infinity;
    this.#timeoutCheckAt = Infinity;
    for (const sent of this.held) {
      if (sent.delivery.queue.isDeleted) continue;
      next = Math.min(next, sent.sentAt + timeoutOf(sent));
      // While a method waits, the acknowledgement may be among the frames behind it.
      if (next > now || isWaiting) continue;
      const queue = describe('queue', sent.delivery.queue.name);
      const problem = `delivery acknowledgement on channel ${number} timed out after ${timeoutOf(sent)} ms, for ${queue}`;
      this.#refuse(new Refusal('PRECONDITION_FAILED', problem));
      return;
    }
    this.#checkTimeoutsAt(Math.max(next, now + TIMEOUT_CHECK_MS));
  }

  #queueName(given: string): string {
    const name = given || this.#lastQueue;
    if (name === undefined) throw new Refusal('NOT_FOUND', 'no previously declared queue');
    return name;
  }

  #openTransaction(): Transaction {
    if (!this.#transaction) throw new Refusal('PRECONDITION_FAILED', 'channel is not transactional');
    return this.#transaction;
  }

  #handleWhileClosing({ name }: Method): void {
    if (name === 'channel.close') this.#confirmClose();
    if (name === 'channel.close-ok') this.#onClosed();
  }

  /** A client that sees `close-ok` has had its confirms, and knows that its acknowledgements are stored. */
  #confirmClose(): void {
    this.release();
    this.writer.afterCommit(() => {
      this.writer.send('channel.close-ok', {});
      this.#onClosed();
    });
  }

  /** The confirms of earlier publishes go first, so that a publisher knows which one was refused. */
  #refuse(error: unknown, cause?: MethodName): void {
    if (!(error instanceof Refusal)) throw error;
    const { monitor, client, negotiated } = this.writer.session;
    error.message = inVhost(error.message, negotiated.vhost);
    // Clients ask whether something exists by being refused.
    const level = error.codeName === 'NOT_FOUND' && cause?.endsWith('.declare') ? 'debug' : 'warn';
    monitor.log(level, 'closing an AMQP channel', { client, code: error.code, reason: error.message });
    this.release();
    this.writer.afterCommit(() => this.writer.send('channel.close', closeFields(error, cause ? idOf(cause) : 0)));
  }
}
