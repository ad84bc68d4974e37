import type { Delivery } from './delivery.js';

/** The one way to consume a queue: AMQP consumers, the upstream forwarder and downlink all implement it. */
export interface Consumer {
  /** Higher ones are served first. The default is 0. */
  readonly priority?: number;
  readonly exclusive?: boolean;
  /**
   * Whether it takes a message now. It must bound the work of one turn. After answering no, it is not asked again
   * until it calls `queue.resume`.
   */
  ready(): boolean;
  deliver(delivery: Delivery): void;
  /** The queue was deleted. */
  cancelled(): void;
}

/** A queue's consumers, and whose turn it is. */
export class ConsumerSet {
  /** In order of arrival. */
  readonly all = new Set<Consumer>();
  /** Those that may be ready: highest priority first, and in turn within a priority. */
  #line: Consumer[] = [];
  readonly #blocked = new Set<Consumer>();
  /** Still in the line, until `#sweep`: taking out each at once would make closing a connection quadratic. */
  readonly #removed = new Set<Consumer>();

  get first(): Consumer | undefined {
    return this.all.values().next().value;
  }

  add(consumer: Consumer): void {
    if (this.#removed.has(consumer)) this.#sweep();
    this.all.add(consumer);
    this.#addToLine(consumer);
  }

  remove(consumer: Consumer): boolean {
    if (!this.all.delete(consumer)) return false;
    if (!this.#blocked.delete(consumer)) this.#removed.add(consumer);
    if (this.#removed.size * 2 > this.#line.length) this.#sweep();
    return true;
  }

  unblock(consumer: Consumer): void {
    if (this.#blocked.delete(consumer)) this.#addToLine(consumer);
  }

  /** The consumer that gets the next message, which then goes to the back of its priority. */
  next(firstOnly: boolean): Consumer | undefined {
    if (firstOnly) return this.first?.ready() ? this.first : undefined;
    for (let consumer = this.#line[0]; consumer; consumer = this.#line[0]) {
      const isRemoved = this.#removed.size > 0 && this.#removed.delete(consumer);
      if (!isRemoved && consumer.ready()) {
        if (this.#line.length > 1) this.#addToLine(this.#line.shift() as Consumer);
        return consumer;
      }
      if (!isRemoved) this.#blocked.add(consumer);
      this.#line.shift();
    }
    return undefined;
  }

  #sweep(): void {
    this.#line = this.#line.filter((consumer) => !this.#removed.has(consumer));
    this.#removed.clear();
  }

  #addToLine(consumer: Consumer): void {
    const priority = consumer.priority ?? 0;
    this.#line.splice(this.#line.findLastIndex((other) => (other.priority ?? 0) >= priority) + 1, 0, consumer);
  }
}
