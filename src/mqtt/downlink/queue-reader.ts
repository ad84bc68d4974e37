import type { Broker } from '../../broker/broker.js';
import type { Consumer } from '../../broker/consumers.js';
import type { Delivery } from '../../broker/delivery.js';
import type { Queue } from '../../broker/queue.js';
import { Refusal } from '../../broker/refusal.js';
import type { Message } from '../../message/message.js';
import type { Cancel } from '../../monitor/clock.js';
import { costOf } from '../../monitor/scheduler.js';

/** How often to look for a queue that a client has deleted or holds exclusively. */
const RETRY_MS = 1000;

/** Where a downlink queue's commands go: to devices, or over a bridge. */
export interface CommandSink {
  /** After a `false`, it calls the reader's `resume` once it has room again. */
  hasRoom(): boolean;
  send(delivery: Delivery): void;
  /** Whether the queue is to refuse a new message. */
  refuses?(queue: Queue, message: Message): boolean;
}

/** Consumes a downlink queue, at the pace of the scheduler and the sink. */
export class QueueReader implements Consumer {
  readonly #broker: Broker;
  readonly #name: string;
  readonly #sink: CommandSink;
  #queue: Queue | undefined;
  #cancelRetry: Cancel | undefined;

  constructor(broker: Broker, name: string, sink: CommandSink) {
    this.#broker = broker;
    this.#name = name;
    this.#sink = sink;
  }

  start(): void {
    try {
      const queue = this.#broker.router.queue(this.#name);
      queue.subscribe(this);
      queue.refuses = this.#sink.refuses?.bind(this.#sink, queue);
      this.#queue = queue;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#broker.monitor.log('warn', 'downlink is waiting for its queue', { cause: error.message });
      this.cancelled();
    }
    this.resume();
  }

  readonly resume = (): void => this.#queue?.resume(this);

  /** Takes no more. Commands that are under way are still settled. */
  stop(): void {
    const queue = this.#queue;
    this.#queue = undefined;
    this.#cancelRetry?.();
    if (queue) queue.refuses = undefined;
    queue?.unsubscribe(this);
  }

  ready(): boolean {
    return this.#sink.hasRoom() && this.#broker.monitor.scheduler.admit('move', this.resume, 0);
  }

  deliver(delivery: Delivery): void {
    this.#broker.monitor.scheduler.charge('move', costOf(delivery.message.size));
    this.#sink.send(delivery);
  }

  cancelled(): void {
    this.#queue = undefined;
    this.#cancelRetry = this.#broker.monitor.clock.after(RETRY_MS, () => this.start());
  }
}
