import type { Message as AmqplibMessage } from 'amqplib';
import type { Broker } from '../broker/broker.js';
import type { Consumer } from '../broker/consumers.js';
import { type Delivery, requeue } from '../broker/delivery.js';
import { CARRIES_SESSION, GROUP_OUTBOX } from '../broker/group-queues.js';
import type { Queue } from '../broker/queue.js';
import { RefusalCode } from '../broker/refusal.js';
import { type Destination, type SetAsideRecord, shareName, shareOf } from '../broker/set-aside-record.js';
import { REJECTED_QUEUE } from '../broker/specs.js';
import type { Message } from '../message/message.js';
import { Backoff } from '../monitor/backoff.js';
import { costOf } from '../monitor/scheduler.js';
import { receive } from './amqplib-message.js';
import { ConfirmWindow } from './confirm-window.js';
import { causeOf, type PublishChannel, replyCodeOf } from './dial.js';
import type { LocalCopies } from './local-copies.js';
import { type InFlight, type Outcomes, Publisher } from './publisher.js';
import type { UpstreamReport } from './report.js';
import { declareEntryExchange, type Target } from './target.js';
import { remainingTtlMs } from './time-to-live.js';

/** amqplib takes some 10 µs a message, so a turn that sent as many as it delivers would keep devices waiting. */
const AMQPLIB_COST = 12;

/** A message is at fault once its own connection has been dropped this often in a row, while the others lived. */
const MAX_DROPS = 3;

export interface ForwarderHost {
  readonly copies: LocalCopies;
  readonly broker: Broker;
  readonly report: UpstreamReport;
  openChannel(): Promise<PublishChannel>;
  mayPublish(target: Target): boolean;
  /** Whether the file has bindings on this exchange, and none for this message. */
  isUnwanted(exchange: string, message: Message): boolean;
  /** When the file's routes last changed. */
  readonly routesChangedAt: number;
  /** For a returned message: whether the file has a queue for it, which has gone and is then declared again. */
  repairFor(exchange: string, message: Message): boolean;
  /** Something that was declared has gone. */
  redeclare(): void;
  onIdle(): void;
}

/** Sends one embedded queue to RabbitMQ, for as long as one connection lasts. A message leaves only on a confirm. */
export class Forwarder implements Consumer, Outcomes {
  readonly #host: ForwarderHost;
  readonly #queue: Queue;
  readonly target: Target;
  /** The connection went while messages were unconfirmed. */
  wasCutOff = false;
  readonly #subject: string;
  readonly #window: ConfirmWindow;
  readonly #reopening: Backoff;
  readonly #retrying: Backoff;
  readonly #awaitingRoom: Backoff;
  readonly #resume = (): void => {
    if (this.#isAllowed) this.#queue.resume(this);
  };
  /** They keep their places in the window while others flow past. */
  readonly #nacked: InFlight[] = [];
  /** So do these, with their reasons, until there is room to set them aside. */
  readonly #refused = new Map<InFlight, string>();
  #publisher: Publisher | undefined;
  #drops = 0;
  #isAllowed = false;
  #isOpening = false;
  /** A retry is due, and waits for the channel to fall idle. */
  #isRetryDue = false;
  #isStopped = false;

  /** @throws Refusal if the queue has an exclusive consumer. */
  constructor(host: ForwarderHost, queue: Queue, target: Target) {
    this.#host = host;
    this.#queue = queue;
    this.target = target;
    this.#subject = `forwarding to ${target.kind} '${target.name}'`;
    this.#window = new ConfirmWindow(host.broker.storage, this.#resume);
    this.#reopening = new Backoff(host.broker.monitor.clock);
    this.#retrying = new Backoff(host.broker.monitor.clock);
    this.#awaitingRoom = new Backoff(host.broker.monitor.clock);
    queue.subscribe(this);
  }

  get isIdle(): boolean {
    return this.#publisher?.isIdle ?? true;
  }

  /** Call it whenever the host's answer to `mayPublish` may have changed. */
  update(): void {
    this.#isAllowed = !this.#isStopped && this.#host.mayPublish(this.target);
    this.#retrySoon();
    this.#resume();
  }

  /** What is unconfirmed goes back into the queue. */
  stop(): void {
    this.#isStopped = true;
    this.#isAllowed = false;
    this.#reopening.cancel();
    this.#host.broker.monitor.scheduler.cancel(this.#resume);
    this.#queue.unsubscribe(this);
    this.#host.report.forget(this.#subject);
    this.#awaitingRoom.cancel();
    this.#requeue([...this.#refused.keys(), ...(this.#publisher?.close() ?? [])]);
    this.#refused.clear();
  }

  /** Gives up its channel if it has nothing to send. The next message opens another. */
  releaseIdleChannel(): void {
    if (this.#queue.depth > 0 || this.#nacked.length > 0 || !this.isIdle) return;
    this.#publisher?.close();
    this.#publisher = undefined;
  }

  ready(): boolean {
    if (!this.#isAllowed) return false;
    const { scheduler } = this.#host.broker.monitor;
    if (this.#publisher) return this.#window.hasRoom && !this.#isRetryDue && scheduler.admit('send', this.#resume, 0);
    // Most outboxes never see a message, and so never need a channel.
    if (!this.#isOpening && !this.#reopening.isWaiting) this.#open();
    return false;
  }

  deliver(delivery: Delivery): void {
    const { message } = delivery;
    this.#host.broker.monitor.scheduler.charge('send', AMQPLIB_COST + costOf(message.size));
    this.#window.enter(message.size);
    this.#send({ delivery, message, wasNacked: false });
  }

  cancelled(): void {
    this.stop();
  }

  confirmed(sent: InFlight, isReturned: boolean): void {
    const { report } = this.#host;
    this.#drops = 0;
    if (!isReturned) {
      if (this.#queue.name !== GROUP_OUTBOX) report.counts.forwarded++;
      sent.delivery.ack();
    } else if (this.#keepReturned(sent.message, sent.delivery)) {
      sent.delivery.moved();
    } else {
      this.#retryLater(sent, 'the upstream returns messages, and their share of causeway.rejected is full');
      return;
    }
    this.#window.leave(sent.message.size);
    if (sent.wasNacked) {
      this.#retrying.cancel();
      this.#retrying.reset();
      this.#retrySoon();
      this.#retry(2);
    }
    this.#renewIfDue();
    if (this.#nacked.length > 0) return;
    this.#reopening.reset();
    if (this.#refused.size === 0) report.resolve(this.#subject);
  }

  nacked(sent: InFlight): void {
    this.#host.report.counts.nacked++;
    this.#retryLater(sent, 'the upstream nacks messages: a queue is full or unavailable');
  }

  returnedUnmatched(returned: AmqplibMessage): void {
    const message = receive(this.#host.broker, returned);
    if (message) this.#keepReturned(message);
  }

  closed(unconfirmed: InFlight[], error: Error | undefined): void {
    this.#publisher = undefined;
    if (!error) {
      // The connection has gone, and this forwarder is about to be stopped.
      this.#isAllowed = false;
      this.wasCutOff = unconfirmed.length > 0;
    } else if (replyCodeOf(error) === undefined && (!this.#window.isNarrow || ++this.#drops < MAX_DROPS)) {
      // Its own connection was dropped without a word, which a bad link does too.
      this.#window.narrow(unconfirmed.length);
      this.#fail(error);
    } else if (!isMessageAtFault(error)) {
      this.#window.narrow(0);
      this.#fail(error);
    } else if (unconfirmed.length === 1) {
      this.#drops = 0;
      this.#window.narrow(0);
      this.#setAside(unconfirmed.pop() as InFlight, `the upstream refused it: ${causeOf(error)}`);
    } else {
      // The error does not say which message it is about.
      this.#window.narrow(unconfirmed.length);
    }
    this.#requeue(unconfirmed);
    this.#host.onIdle();
    this.#resume();
  }

  async #open(): Promise<void> {
    this.#isOpening = true;
    try {
      const opened = await this.#host.openChannel();
      const { channel } = opened;
      await declareEntryExchange(channel, this.target);
      if (this.#isStopped) await channel.close();
      else this.#publisher = new Publisher(opened, this.target.entryExchange ?? this.target.name, this);
    } catch (error) {
      if (!this.#isStopped) this.#fail(error);
      this.#requeue([]);
    }
    this.#isOpening = false;
    this.#retry(1);
    this.#retrySoon();
    this.#resume();
  }

  #fail(error: unknown): void {
    this.#host.report.raise(this.#subject, causeOf(error));
    this.#reopening.retry(() => {
      if (replyCodeOf(error) === RefusalCode.NOT_FOUND) this.#host.redeclare();
      this.#resume();
    });
  }

  #ttlMs({ delivery, message }: InFlight): number {
    return remainingTtlMs(delivery, message, this.#host.broker.monitor.clock);
  }

  #send(sent: InFlight): void {
    try {
      (this.#publisher as Publisher).publish(sent, this.#ttlMs(sent));
    } catch (error) {
      this.#setAside(sent, `it cannot be sent upstream: ${causeOf(error)}`);
    }
  }

  #retryLater(sent: InFlight, problem: string): void {
    this.#host.report.raise(this.#subject, problem);
    sent.wasNacked = true;
    this.#nacked.push(sent);
    this.#retrySoon();
    this.#renewIfDue();
  }

  /** Each retry is repeated in the queues that did take it, so one message tries first, and each success frees two. */
  #retrySoon(): void {
    if (this.#nacked.length === 0) return;
    this.#retrying.retry(() => {
      this.#isRetryDue = this.#isAllowed && !this.#isOpening && this.#nacked.length > 0;
      this.#renewIfDue();
    });
  }

  /** A channel that has once found a quorum queue without a leader may nack for good, so a retry takes a new one. */
  #renewIfDue(): void {
    if (this.isIdle) this.#host.onIdle();
    if (!this.#isRetryDue || !this.#publisher?.isIdle) return;
    this.#isRetryDue = false;
    this.#publisher.close();
    this.#publisher = undefined;
    this.#open();
  }

  #retry(count: number): void {
    for (let left = count; left > 0 && this.#nacked.length > 0 && this.#isAllowed; ) {
      const sent = this.#nacked.shift() as InFlight;
      if (this.#ttlMs(sent) > 0) {
        this.#send(sent);
        left--;
      } else {
        sent.delivery.reject('expired');
        this.#window.leave(sent.message.size);
      }
    }
  }

  #requeue(unconfirmed: readonly InFlight[]): void {
    const pending = [...unconfirmed, ...this.#nacked.splice(0)];
    this.#retrying.cancel();
    this.#isRetryDue = false;
    for (const { message } of pending) this.#window.withdraw(message.size);
    requeue(pending.map(({ delivery }) => delivery));
  }

  /** Returns `false` if the message has to stay in its queue. One without a `delivery` cannot. */
  #keepReturned(message: Message, delivery?: Delivery): boolean {
    const { broker, report, routesChangedAt } = this.#host;
    const { arrivedAt = broker.monitor.clock.now(), expiresAt = arrivedAt + message.ttlMs } = delivery ?? {};
    const isGroups = this.#queue.name === GROUP_OUTBOX;
    // The gateway that it was for has left the group.
    if (isGroups && !message.properties.headers?.has(CARRIES_SESSION)) return true;
    report.counts.returned++;
    const { kind, name, entryExchange } = this.target;
    const exchange = kind === 'queue' ? (entryExchange as string) : name;
    const { copies } = this.#host;
    const holders = copies.holders(this.#queue, message, arrivedAt);
    const isWanted = this.#host.repairFor(exchange, message);
    // A local alternate exchange is there for what RabbitMQ has no queue for.
    const bound = copies.holders(this.#queue, message, arrivedAt, ({ via }) => via !== 'alternate');
    if (!isWanted && holders.length > bound.length) return true;
    const isUnwanted = arrivedAt >= routesChangedAt && this.#host.isUnwanted(exchange, message);
    if (isUnwanted && holders.length > 0) return true;
    // Through its exchange, a replay also finds the local queues that are bound by then.
    const isDirect = broker.router.exchanges.get(message.exchange)?.spec.outbox === this.#queue.name;
    const to: Destination = isDirect
      ? { kind: 'exchange', served: holders }
      : { kind: 'queue', name: this.#queue.name, served: holders };
    if (isUnwanted) {
      broker.setAside.keep({ message, to, reason: 'no binding matched', expiresAt }, { isUnrouted: true });
      return true;
    }
    const reason = `the upstream returned it: no queue is bound to exchange '${exchange}' for it`;
    const record = { message, to, reason, expiresAt };
    // Its queue is being declared again, so it can wait for that.
    if (isWanted && delivery && !isGroups && !broker.setAside.hasRoomFor(shareOf(record))) return false;
    // A backlog from before a change of routes only moves, and may have been meant for a queue.
    this.#keep(record, !isWanted && !isGroups && arrivedAt >= routesChangedAt);
    return true;
  }

  /** For a message that RabbitMQ will never take. Past its queue's share, it waits for room. */
  #setAside(sent: InFlight, reason: string): void {
    const { delivery, message } = sent;
    const { broker, copies, report } = this.#host;
    const { name } = this.#queue;
    if (!broker.setAside.hasRoomFor(shareName('queue', name))) {
      if (!this.#refused.has(sent)) this.#window.hold();
      this.#refused.set(sent, reason);
      report.raise(this.#subject, 'the upstream refuses messages, and their share of causeway.rejected is full');
      this.#awaitingRoom.retry(this.#setAsideRefused);
      return;
    }
    // Through its exchange, a replay would give it to local queues again.
    const served = copies.holders(this.#queue, message, delivery.arrivedAt);
    this.#keep({ message, to: { kind: 'queue', name, served }, reason, expiresAt: delivery.expiresAt }, false);
    if (this.#refused.delete(sent)) this.#window.endHold();
    delivery.moved();
    this.#window.leave(message.size);
  }

  readonly #setAsideRefused = (): void => {
    for (const [sent, reason] of this.#refused) {
      if (!this.#host.broker.monitor.scheduler.admit('move', this.#setAsideRefused)) return;
      this.#setAside(sent, reason);
      if (this.#refused.has(sent)) return;
    }
    this.#awaitingRoom.reset();
  };

  #keep(record: SetAsideRecord, mayOverflow: boolean): void {
    const { broker, report } = this.#host;
    if (broker.setAside.keep(record, { mayOverflow }) !== REJECTED_QUEUE) return;
    report.counts.parked++;
    broker.monitor.log('warn', 'a message for the upstream is set aside in causeway.rejected', {
      reason: record.reason,
    });
  }
}

/** A missing or forbidden exchange would refuse every message. A topic permission refuses only some. */
function isMessageAtFault(error: Error): boolean {
  const code = replyCodeOf(error);
  if (code === RefusalCode.ACCESS_REFUSED) return /^ACCESS_REFUSED - (write )?access to topic/.test(causeOf(error));
  return code !== RefusalCode.NOT_FOUND;
}
