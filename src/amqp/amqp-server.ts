import type { Link } from '../net/link.js';
import { Connection } from './connection.js';
import type { AmqpServices, ServerState } from './session.js';

export type { AmqpServices };

/** AMQP 0-9-1 as RabbitMQ 4 speaks it, in front of the broker. */
export class AmqpServer {
  /** Open connections and channels, and the publishes received so far. */
  readonly counts = { connections: 0, channels: 0, received: 0 };
  readonly #server: ServerState;
  readonly #connections = new Set<Connection>();
  #isClosed = false;

  constructor(readonly services: AmqpServices) {
    this.#server = { ...services, counts: this.counts, replies: new Map() };
    const { storage } = services.broker;
    let wasFull = storage.pressure === 'full';
    storage.watch(() => {
      if (wasFull === (storage.pressure === 'full')) return;
      wasFull = !wasFull;
      // The pressure may change in the middle of a frame's output.
      queueMicrotask(() => {
        for (const connection of this.#connections) connection.reportPressure();
      });
    });
  }

  accept(link: Link): void {
    if (this.#isClosed) {
      link.destroy();
      return;
    }
    const connection = new Connection(link, this.#server, () => {
      this.#connections.delete(connection);
      this.counts.connections--;
    });
    this.#connections.add(connection);
    this.counts.connections++;
    link.start(connection);
  }

  /** Confirms what is stored, and closes every connection. The store is still open. */
  async close(): Promise<void> {
    this.#isClosed = true;
    for (const connection of this.#connections) connection.shutDown();
    await new Promise((resolve) => this.services.broker.storage.whenDurable(resolve));
    for (const { link } of this.#connections) link.end();
  }
}
