import type { Broker } from '../broker/broker.js';
import type { Consumer } from '../broker/consumers.js';
import type { Delivery } from '../broker/delivery.js';
import type { Queue } from '../broker/queue.js';
import type { Step } from '../broker/router.js';
import { costOf } from '../monitor/scheduler.js';
import type { LocalCopies } from './local-copies.js';
import { OUTBOX_PREFIX } from './local-part.js';
import { remainingTtlMs } from './time-to-live.js';

/** Empties the outbox of an exchange that is local again into that exchange's queues. */
export class OutboxDrain implements Consumer {
  readonly #broker: Broker;
  readonly #outbox: Queue;
  readonly #copies: LocalCopies;
  readonly #resume = (): void => this.#outbox.resume(this);

  constructor(broker: Broker, outbox: Queue, copies: LocalCopies) {
    this.#broker = broker;
    this.#outbox = outbox;
    this.#copies = copies;
    try {
      outbox.subscribe(this);
    } catch {
      // A client has the outbox to itself, and takes its messages.
      return;
    }
    // Not at once: at the start, the rest of the gateway is not there yet.
    broker.monitor.scheduler.soon(this.#resume);
  }

  ready(): boolean {
    return this.#broker.monitor.scheduler.admit('move', this.#resume, 0);
  }

  deliver(delivery: Delivery): void {
    const broker = this.#broker;
    const { router, monitor } = broker;
    const ttlMs = remainingTtlMs(delivery, delivery.message, monitor.clock);
    const message = ttlMs === Infinity ? delivery.message : delivery.message.with({ expiration: String(ttlMs) });
    const exchange = router.exchanges.get(this.#outbox.name.slice(OUTBOX_PREFIX.length));
    const holders = new Set(this.#copies.holders(this.#outbox, message, delivery.arrivedAt));
    // An exchange whose own outbox has a copy passes that one on.
    const trace = ({ kind, destination }: Step): boolean =>
      !holders.has(kind === 'queue' ? destination : OUTBOX_PREFIX + destination);
    const owed = exchange ? router.route(exchange, message, { trace }) : [];
    // Whoever wanted it may have had a queue on RabbitMQ that the file does not know.
    if (owed.length === 0 && holders.size === 0) {
      const reason = 'it waited for the upstream, and no local queue is bound for it';
      broker.setAside.keep({ message, to: { kind: 'exchange' }, reason, expiresAt: delivery.expiresAt });
    }
    for (const queue of broker.enqueue(owed, message)) broker.setAsideRefused(queue, message);
    monitor.scheduler.charge('move', costOf(message.size));
    delivery.moved();
  }

  cancelled(): void {
    this.#broker.monitor.scheduler.cancel(this.#resume);
  }

  stop(): void {
    this.cancelled();
    this.#outbox.unsubscribe(this);
  }
}
