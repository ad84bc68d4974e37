import type { Broker } from '../broker/broker.js';
import type { Consumer } from '../broker/consumers.js';
import type { Delivery } from '../broker/delivery.js';
import type { Queue } from '../broker/queue.js';
import { Refusal } from '../broker/refusal.js';
import { Backoff } from '../monitor/backoff.js';
import { costOf } from '../monitor/scheduler.js';
import type { DownlinkRule } from '../rules/downlink-rule.js';

/** Where a source's commands go. */
export interface Sink {
  hasRoom(): boolean;
  send(delivery: Delivery, rule: DownlinkRule): void;
}

/** Consumes the queue of a downlink rule that has `to`. */
export class Source implements Consumer {
  readonly #broker: Broker;
  readonly #sink: Sink;
  readonly #backoff: Backoff;
  #queue: Queue | undefined;

  constructor(
    broker: Broker,
    readonly rule: DownlinkRule,
    sink: Sink,
  ) {
    this.#broker = broker;
    this.#sink = sink;
    this.#backoff = new Backoff(broker.monitor.clock);
    this.#attach();
  }

  ready(): boolean {
    return this.#sink.hasRoom() && this.#broker.monitor.scheduler.admit('move', this.resume, 0);
  }

  deliver(delivery: Delivery): void {
    this.#broker.monitor.scheduler.charge('move', costOf(delivery.message.size));
    this.#sink.send(delivery, this.rule);
  }

  /** A client may delete the queue, or hold it exclusively. */
  cancelled(): void {
    this.#queue = undefined;
    this.#backoff.retry(() => this.#attach());
  }

  readonly resume = (): void => this.#queue?.resume(this);

  /** Takes no more. Commands that are under way are still settled. */
  stop(): void {
    const queue = this.#queue;
    this.#queue = undefined;
    this.#backoff.cancel();
    queue?.unsubscribe(this);
  }

  #attach(): void {
    try {
      const queue = this.#broker.router.queue(this.rule.queue);
      queue.subscribe(this);
      this.#queue = queue;
      this.#backoff.reset();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#broker.monitor.log('warn', 'downlink is waiting for its queue', { cause: error.message });
      this.cancelled();
    }
    this.resume();
  }
}
