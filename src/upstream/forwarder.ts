import type { Message as AmqplibMessage } from 'amqplib';
import type { Broker } from '../broker/broker.js';
import type { Consumer } from '../broker/consumers.js';
import { type Delivery, requeue } from '../broker/delivery.js';
import type { Binding } from '../broker/exchanges/exchange.js';
import type { Queue } from '../broker/queue.js';
import { RefusalCode } from '../broker/refusal.js';
import type { Destination, SetAsideRecord } from '../broker/set-aside-record.js';
import type { Message } from '../message/message.js';
import { receive } from './amqplib-message.js';
import { Backoff } from './backoff.js';
import { ConfirmWindow } from './confirm-window.js';
import { causeOf, type Outlet, replyCodeOf } from './dial.js';
import { type Flight, type Outcomes, Publisher } from './publisher.js';
import type { Report } from './report.js';
import { declareFeeder, type Target } from './target.js';

export interface ForwarderHost {
  readonly broker: Broker;
  readonly report: Report;
  openOutlet(): Promise<Outlet>;
  mayPublish(target: Target): boolean;
  /** Whether the file wants no such message from this exchange, and did not when it arrived. */
  isUnwanted(exchange: string, message: Message, arrivedAt: number): boolean;
  /** RabbitMQ had no queue for it. If the file has one, that queue or a binding has gone and is declared again. */
  returned(exchange: string, message: Message): void;
  /** Something that was declared has gone. */
  redeclare(): void;
}

/** Sends one embedded queue to RabbitMQ, for as long as one connection lasts. A message leaves only on a confirm. */
export class Forwarder implements Consumer, Outcomes {
  readonly #host: ForwarderHost;
  readonly #queue: Queue;
  readonly target: Target;
  readonly #subject: string;
  readonly #window: ConfirmWindow;
  readonly #reopening = new Backoff();
  readonly #retrying = new Backoff();
  /** They keep their places in the window while others flow past. */
  readonly #nacked: Flight[] = [];
  #publisher: Publisher | undefined;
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
    this.#window = new ConfirmWindow(host.broker.storage, () => this.#resume());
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
    this.#queue.unsubscribe(this);
    this.#host.report.forget(this.#subject);
    this.#giveBack(this.#publisher?.close() ?? []);
  }

  /** Gives up its channel if it has nothing to send. The next message opens another. */
  rest(): void {
    if (this.#queue.depth > 0 || this.#nacked.length > 0 || !this.isIdle) return;
    this.#publisher?.close();
    this.#publisher = undefined;
  }

  ready(): boolean {
    if (!this.#isAllowed) return false;
    if (this.#publisher) return this.#window.hasRoom && !this.#isRetryDue;
    // Most outboxes never see a message, and so never need a channel.
    if (!this.#isOpening && !this.#reopening.isWaiting) this.#open();
    return false;
  }

  deliver(delivery: Delivery): void {
    const { message } = delivery;
    this.#window.enter(message.size);
    this.#send({ delivery, message, wasNacked: false });
  }

  cancelled(): void {
    this.stop();
  }

  confirmed(flight: Flight, isReturned: boolean): void {
    const { report } = this.#host;
    if (isReturned) {
      this.#keepReturned(flight.message, flight.delivery.arrivedAt, flight.delivery.expiresAt);
      flight.delivery.moved();
    } else {
      report.counts.forwarded++;
      flight.delivery.ack();
    }
    this.#window.leave(flight.message.size);
    if (flight.wasNacked) {
      this.#retrying.cancel();
      this.#retrying.reset();
      this.#retrySoon();
      this.#retry(2);
    }
    this.#renewIfDue();
    if (this.#nacked.length > 0) return;
    this.#reopening.reset();
    report.resolve(this.#subject);
  }

  nacked(flight: Flight): void {
    const { report } = this.#host;
    report.counts.nacked++;
    report.raise(this.#subject, 'the upstream nacks messages: a queue is full or unavailable');
    flight.wasNacked = true;
    this.#nacked.push(flight);
    this.#retrySoon();
    this.#renewIfDue();
  }

  strayed(returned: AmqplibMessage): void {
    const message = receive(this.#host.broker, returned);
    if (message) this.#keepReturned(message, this.#host.broker.monitor.clock.now());
  }

  closed(unconfirmed: Flight[], error: Error | undefined): void {
    this.#publisher = undefined;
    if (!error) {
      // The connection has gone, and this forwarder is about to be stopped.
      this.#isAllowed = false;
    } else if (!isMessageAtFault(error)) {
      this.#window.narrow(0);
      this.#fail(error);
    } else if (unconfirmed.length === 1) {
      this.#window.narrow(0);
      this.#park(unconfirmed.pop() as Flight, `the upstream refused it: ${causeOf(error)}`);
    } else {
      // The error does not say which message it is about.
      this.#window.narrow(unconfirmed.length);
    }
    this.#giveBack(unconfirmed);
    this.#resume();
  }

  #resume(): void {
    if (this.#isAllowed) this.#queue.resume(this);
  }

  async #open(): Promise<void> {
    this.#isOpening = true;
    try {
      const outlet = await this.#host.openOutlet();
      const { channel } = outlet;
      await declareFeeder(channel, this.target);
      if (this.#isStopped) await channel.close();
      else this.#publisher = new Publisher(outlet, this.target.feeder ?? this.target.name, this);
    } catch (error) {
      if (!this.#isStopped) this.#fail(error);
      this.#giveBack([]);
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

  #ttlMs({ delivery: { expiresAt } }: Flight): number {
    return expiresAt === Infinity ? Infinity : expiresAt - this.#host.broker.monitor.clock.now();
  }

  #send(flight: Flight): void {
    try {
      (this.#publisher as Publisher).publish(flight, this.#ttlMs(flight));
    } catch (error) {
      this.#park(flight, `it cannot be sent upstream: ${causeOf(error)}`);
    }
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
    if (!this.#isRetryDue || !this.#publisher?.isIdle) return;
    this.#isRetryDue = false;
    this.#publisher.close();
    this.#publisher = undefined;
    this.#open();
  }

  #retry(count: number): void {
    for (let left = count; left > 0 && this.#nacked.length > 0 && this.#isAllowed; ) {
      const flight = this.#nacked.shift() as Flight;
      if (this.#ttlMs(flight) > 0) {
        this.#send(flight);
        left--;
      } else {
        flight.delivery.reject('expired');
        this.#window.leave(flight.message.size);
      }
    }
  }

  #giveBack(unconfirmed: readonly Flight[]): void {
    const flights = [...unconfirmed, ...this.#nacked.splice(0)];
    this.#retrying.cancel();
    this.#isRetryDue = false;
    for (const { message } of flights) this.#window.withdraw(message.size);
    requeue(flights.map(({ delivery }) => delivery));
  }

  #keepReturned(message: Message, arrivedAt: number, expiresAt = arrivedAt + message.ttlMs): void {
    const { broker, report } = this.#host;
    report.counts.returned++;
    const { kind, name, feeder } = this.target;
    const exchange = kind === 'queue' ? (feeder as string) : name;
    this.#host.returned(exchange, message);
    const to: Destination = this.#isOnlyCopy(message)
      ? { kind: 'exchange' }
      : { kind: 'queue', name: this.#queue.name };
    if (this.#host.isUnwanted(exchange, message, arrivedAt)) {
      broker.setAside.keep({ message, to, reason: 'no binding matched', expiresAt }, { isUnrouted: true });
    } else {
      const reason = `the upstream returned it: no queue is bound to exchange '${exchange}' for it`;
      this.#keep({ message, to, reason, expiresAt });
    }
  }

  /** No local queue had it, so a replay may go through its exchange, and find those that are bound by then. */
  #isOnlyCopy(message: Message): boolean {
    const exchange = this.#host.broker.router.exchanges.get(message.exchange);
    if (exchange?.spec.outbox !== this.#queue.name || exchange.alternate !== undefined) return false;
    const found: Binding<Queue>[] = [];
    exchange.matcher.match(message.routingKey, message, found);
    return found.length === 0;
  }

  #park({ delivery, message }: Flight, reason: string): void {
    // Through its exchange, a replay would give it to local queues again.
    this.#keep({ message, to: { kind: 'queue', name: this.#queue.name }, reason, expiresAt: delivery.expiresAt });
    delivery.moved();
    this.#window.leave(message.size);
  }

  #keep(record: SetAsideRecord): void {
    const { broker, report } = this.#host;
    report.counts.parked++;
    broker.setAside.keep(record);
    broker.monitor.log('warn', 'a message for the upstream is parked in causeway.rejected', { reason: record.reason });
  }
}

/** A missing or forbidden exchange would refuse every message. A topic permission refuses only some. */
function isMessageAtFault(error: Error): boolean {
  const code = replyCodeOf(error);
  if (code === RefusalCode.ACCESS_REFUSED) return /^ACCESS_REFUSED - (write )?access to topic/.test(causeOf(error));
  return code !== RefusalCode.NOT_FOUND;
}
