import type { Source } from '../broker/delivery.js';
import type { Link } from '../net/link.js';
import type { Channel } from './channel.js';
import { Connection } from './connection.js';
import type { AmqpServices, ServerState } from './session.js';
import type { ChannelConsumer } from './unacknowledged.js';

/** A consumer, or what a channel holds of one queue through `basic.get`. */
interface ConsumerStatus {
  /** Unique in this run of the gateway, except that the gets of one channel share one. */
  readonly id: number;
  readonly queue: string;
  /** Empty for `basic.get`. */
  readonly tag: string;
  readonly connectionName: string | undefined;
  readonly username: string | undefined;
  readonly address: string;
  /** 0 is no limit. */
  readonly prefetch: number;
  unacked: number;
  /** When its oldest unacknowledged delivery was sent, by `clock.now`. */
  heldSince: number | undefined;
}

/** AMQP 0-9-1 as RabbitMQ 4 speaks it, in front of the broker. */
export class AmqpServer {
  /** Open connections and channels, and the publishes received so far. */
  readonly counts = { connections: 0, channels: 0, received: 0 };
  readonly #server: ServerState;
  readonly #connections = new Set<Connection>();
  #isClosed = false;

  constructor(
    readonly services: AmqpServices,
    vhost = '/',
  ) {
    this.#server = { ...services, vhost, lastConsumerId: 0, counts: this.counts, replies: new Map() };
    const { storage, monitor } = services.broker;
    let wasFull = storage.pressure === 'full';
    storage.watch(() => {
      if (wasFull === (storage.pressure === 'full')) return;
      wasFull = !wasFull;
      // The pressure may change in the middle of a frame's output.
      monitor.scheduler.soon(() => {
        for (const connection of this.#connections) connection.reportPressure();
      });
    });
  }

  /** For new connections. */
  setVhost(vhost: string): void {
    this.#server.vhost = vhost;
  }

  /** A consumer that was cancelled is listed for as long as it holds messages. The work grows with what all hold. */
  *consumers(): Generator<ConsumerStatus> {
    for (const connection of this.#connections) for (const channel of connection.channels) yield* consumersOf(channel);
  }

  /** Closes the connection of this consumer, which requeues what it holds. Returns whether there was one. */
  closeConsumer(id: number): boolean {
    const owner = [...this.#connections].find(({ channels }) =>
      [...channels].some((channel) => consumersOf(channel).some((consumer) => consumer.id === id)),
    );
    owner?.forceClose('closed by an operator');
    return owner !== undefined;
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

function consumersOf(channel: Channel): ConsumerStatus[] {
  const { negotiated, login, link } = channel.writer.session;
  const { connectionName } = negotiated;
  const client = { connectionName, username: login.username, address: `${link.peer.address}:${link.peer.port}` };
  const found = new Map<ChannelConsumer | Source, ConsumerStatus>();
  const statusOf = (consumer: ChannelConsumer | undefined, queue: Source): ConsumerStatus => {
    let status = found.get(consumer ?? queue);
    if (!status) {
      const { id = channel.id, tag = '', prefetch = 0 } = consumer ?? {};
      status = { id, queue: queue.name, tag, ...client, prefetch, unacked: 0, heldSince: undefined };
      found.set(consumer ?? queue, status);
    }
    return status;
  };
  for (const consumer of channel.consumers) statusOf(consumer, consumer.queue);
  for (const { consumer, delivery, sentAt } of channel.held) {
    if (delivery.queue.isDeleted) continue;
    const status = statusOf(consumer, delivery.queue);
    status.unacked++;
    status.heldSince = Math.min(status.heldSince ?? Infinity, sentAt);
  }
  return [...found.values()];
}
