import type { Message } from '../message/message.js';
import type { Monitor } from '../monitor/monitor.js';
import { PayloadStore } from './backlog/payload-store.js';
import { toDeadLetter } from './dead-letter.js';
import type { Death, Tally } from './delivery.js';
import type { Exchange } from './exchanges/exchange.js';
import type { Queue, QueueHost } from './queue.js';
import type { RouteOptions, Router } from './router.js';
import { type KeepOptions, SetAside } from './set-aside.js';
import { withoutRecord } from './set-aside-record.js';
import type { Declarations } from './specs.js';
import type { Storage } from './storage.js';
import { Topology } from './topology.js';

const NONE: readonly Queue[] = [];

/** Full queues that dead-letter to one another multiply a message without bound. One death may cause this many. */
const MAX_CASCADE = 10_000;

export interface PublishOptions extends RouteOptions {
  /** No consumer gets the message before it is stored. */
  readonly held?: boolean;
}

interface Routed {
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
  readonly setAside: SetAside;
  readonly payloads: PayloadStore;
  /** Called with each message and the queues that it is about to enter. */
  onEnqueue: ((queues: readonly Queue[], message: Message) => void) | undefined;
  /** Dead letters that arose while another was being routed. Taking them in turn keeps the stack shallow. */
  readonly #pendingDeadLetters: ((isRunaway: boolean) => void)[] = [];

  constructor(
    readonly storage: Storage,
    readonly monitor: Monitor,
    declarations: Declarations,
  ) {
    this.setAside = new SetAside(this, (name) => this.router.queue(name));
    this.payloads = new PayloadStore(storage);
    this.topology = new Topology(this, this.payloads);
    this.router = this.topology.router;
    this.topology.apply(declarations);
  }

  publish(exchange: Exchange<Queue>, message: Message, options?: PublishOptions): Routed {
    const queues = this.router.route(exchange, message, options);
    return { queues, refused: this.enqueue(queues, message, options?.held) };
  }

  /** Puts a message straight into these queues, and returns those that refused it. */
  enqueue(queues: readonly Queue[], message: Message, held = false): readonly Queue[] {
    this.onEnqueue?.(queues, message);
    let refused: Queue[] | undefined;
    for (const queue of queues) {
      // A client must not be able to forge the record of a message that was set aside.
      if (queue.isDeleted || queue.enqueue(queue.tally ? withoutRecord(message) : message, queues.length, held))
        continue;
      refused ??= [];
      refused.push(queue);
    }
    return refused ?? NONE;
  }

  /**
   * Sets aside the copy that a full queue refused, for a sender that cannot be told of a refusal, unless the queue
   * dead-letters it. Returns the name of the queue that now holds it.
   */
  setAsideRefused(queue: Queue, message: Message, rule?: string, options?: KeepOptions): string | undefined {
    if (queue.deadLettersRefused) return undefined;
    const to = { kind: 'queue', name: queue.name } as const;
    const expiresAt = queue.deadlineFor(message);
    return this.setAside.keep({ message, to, reason: queue.fullReason, rule, expiresAt }, options);
  }

  /** Sends a message that died in `queue`, or after leaving it, to that queue's dead-letter exchange. */
  deadLetter(queue: Queue, message: Message, death: Death): void {
    const next = (isRunaway: boolean): void => {
      if (isRunaway) this.setAsideDead(queue.name, message, { ...death, detail: 'dead letters keep causing more' });
      else this.#routeDeadLetter(queue, message, death);
    };
    if (this.#pendingDeadLetters.push(next) > 1) return;
    try {
      for (const [index, route] of this.#pendingDeadLetters.entries()) route(index > MAX_CASCADE);
    } finally {
      this.#pendingDeadLetters.length = 0;
    }
  }

  /** Keeps a message that died in the queue of this name, and that no dead-letter exchange takes. */
  setAsideDead(name: string, message: Message, { reason, detail, expiresAt, missedBy }: Death): void {
    const to = missedBy ?? { kind: 'queue', name };
    const deadline = reason === 'expired' ? Math.min(expiresAt, this.monitor.clock.now()) : expiresAt;
    const options = { held: true, mayOverflow: missedBy !== undefined };
    this.setAside.keep({ message, to, reason: detail ?? reason, expiresAt: deadline }, options);
  }

  tallyFor(queue: string): Tally | undefined {
    return this.setAside.tallyFor(queue);
  }

  abandoned(queue: Queue): void {
    this.topology.deleteQueue(queue);
  }

  stop(): void {
    for (const queue of this.router.queues.values()) queue.stop();
  }

  #routeDeadLetter(queue: Queue, message: Message, death: Death): void {
    const { reason, detail } = death;
    const { deadLetterExchange } = queue.options;
    const exchange = deadLetterExchange === undefined ? undefined : this.router.exchanges.get(deadLetterExchange);
    /** The queue in whose name the message is set aside if no other takes it. */
    let setAsideFor = queue.spec.isDownlink || reason === 'delivery_limit' ? queue : undefined;
    if (exchange) {
      const explained = detail === undefined ? message : message.withHeaders({ 'causeway-reason': detail });
      const letter = toDeadLetter(queue, explained, reason, this.monitor.clock.wall(), this.router.queues);
      const routed = this.router.route(exchange, letter.message, letter);
      const queues = routed.filter(({ name }) => !letter.cycle.has(name));
      // Held, or a crash would make the original die again, and a consumer see it twice with no flag to say so.
      if (this.enqueue(queues, letter.message, true).length < queues.length) return;
      // A command that would circle back to its downlink queue is set aside for that queue.
      setAsideFor ??= routed.find(({ name, spec }) => spec.isDownlink && letter.cycle.has(name));
    }
    if (setAsideFor) this.setAsideDead(setAsideFor.name, message, death);
    else this.monitor.dropped('dead letter reached no queue');
  }
}
