import type { FieldValue } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import type { Monitor } from '../monitor/monitor.js';
import { toDeadLetter } from './dead-letter.js';
import type { DeathReason } from './delivery.js';
import type { Exchange } from './exchanges/exchange.js';
import type { Queue } from './queue.js';
import type { QueueHost } from './queue-host.js';
import type { RouteOptions, Router } from './router.js';
import { type Declarations, REJECTED_QUEUE, UNROUTED_QUEUE } from './specs.js';
import type { Storage } from './storage.js';
import { Topology } from './topology.js';

const NONE: readonly Queue[] = [];

/** Full queues that dead-letter to one another multiply a message without bound. One death may cause this many. */
const MAX_CASCADE = 10_000;

export interface PublishOptions extends RouteOptions {
  /** No consumer gets the message before it is stored. */
  readonly held?: boolean;
}

export interface Routed {
  /** Every queue that the message was routed to. */
  readonly queues: readonly Queue[];
  /** Those of them that were full and refused it. */
  readonly refused: readonly Queue[];
}

/**
 * The routing core: the one way into the queues. Everything here is synchronous and joins the store's next commit,
 * so a caller acknowledges a publish after `storage.whenDurable`.
 */
export class Broker implements QueueHost {
  readonly topology: Topology;
  readonly router: Router<Queue>;
  /** Dead letters that arose while another was being routed. Taking them in turn keeps the stack shallow. */
  readonly #dying: ((isRunaway: boolean) => void)[] = [];

  constructor(
    readonly storage: Storage,
    readonly monitor: Monitor,
    declarations: Declarations,
  ) {
    this.topology = new Topology(this);
    this.router = this.topology.router;
    this.topology.apply(declarations);
  }

  publish(exchange: Exchange<Queue>, message: Message, options?: PublishOptions): Routed {
    const queues = this.router.route(exchange, message, options);
    return { queues, refused: this.enqueue(queues, message, options?.held) };
  }

  /** Puts a message straight into these queues, and returns those that refused it. */
  enqueue(queues: readonly Queue[], message: Message, held = false): readonly Queue[] {
    let refused: Queue[] | undefined;
    for (const queue of queues) {
      if (queue.isDeleted || queue.enqueue(message, queues.length, held)) continue;
      refused ??= [];
      refused.push(queue);
    }
    return refused ?? NONE;
  }

  /** Keeps a message in `causeway.rejected`, with its exchange and routing key as they are. */
  park(message: Message, reason: string, headers: Readonly<Record<string, FieldValue>> = {}, held = false): void {
    const parked = message.withHeaders({ ...headers, 'causeway-reason': reason });
    this.enqueue([this.router.queue(REJECTED_QUEUE)], parked, held);
  }

  /** Keeps a message that nothing asked for in `causeway.unrouted`. */
  keepUnrouted(message: Message, held = false): void {
    this.enqueue([this.router.queue(UNROUTED_QUEUE)], message, held);
  }

  /**
   * Sends a message that died in `queue`, or after leaving it, to that queue's dead-letter exchange.
   * `detail` becomes its `causeway-reason` header.
   */
  deadLetter(queue: Queue, message: Message, reason: DeathReason, detail?: string): void {
    const next = (isRunaway: boolean): void => {
      if (isRunaway) this.park(message, 'dead letters keep causing more', { 'causeway-queue': queue.name }, true);
      else this.#bury(queue, message, reason, detail);
    };
    if (this.#dying.push(next) > 1) return;
    try {
      for (const [index, bury] of this.#dying.entries()) bury(index > MAX_CASCADE);
    } finally {
      this.#dying.length = 0;
    }
  }

  abandoned(queue: Queue): void {
    this.topology.deleteQueue(queue);
  }

  stop(): void {
    for (const queue of this.router.queues.values()) queue.stop();
  }

  #bury(queue: Queue, message: Message, reason: DeathReason, detail: string | undefined): void {
    const { deadLetterExchange } = queue.options;
    const exchange = deadLetterExchange === undefined ? undefined : this.router.exchanges.get(deadLetterExchange);
    if (exchange) {
      const explained = detail === undefined ? message : message.withHeaders({ 'causeway-reason': detail });
      const letter = toDeadLetter(queue, explained, reason, this.monitor.clock.wall(), this.router.queues);
      const queues = this.router.route(exchange, letter.message, letter).filter(({ name }) => !letter.cycle.has(name));
      // Held, or a crash would make the original die again, and a consumer see it twice with no flag to say so.
      if (this.enqueue(queues, letter.message, true).length < queues.length) return;
    }
    if (queue.spec.parksDead) this.park(message, detail ?? reason, { 'causeway-queue': queue.name }, true);
    else this.monitor.dropped('dead letter reached no queue');
  }
}
