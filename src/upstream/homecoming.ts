import { unlessDamaged } from '../broker/backlog/unless-damaged.js';
import type { Broker } from '../broker/broker.js';
import type { Consumer } from '../broker/consumers.js';
import type { Delivery } from '../broker/delivery.js';
import { Exchange } from '../broker/exchanges/exchange.js';
import type { Queue } from '../broker/queue.js';
import type { Declarations } from '../broker/specs.js';
import { Table } from '../broker/table.js';
import type { Intake } from '../net/intake.js';
import { OUTBOX_PREFIX } from './local-part.js';

/** The way back: empties the outbox of each exchange that is local again into that exchange's queues. */
export class Homecoming {
  readonly #broker: Broker;
  readonly #intake: Intake;
  /** For each outbox, the names of the local queues that have had their copies of everything in it. */
  readonly #served: Table;
  readonly #stops: (() => void)[] = [];

  constructor(broker: Broker, intake: Intake) {
    this.#broker = broker;
    this.#intake = intake;
    this.#served = new Table(broker.storage, 'outbox-served');
  }

  /** The outboxes that `declared` asks for, and those of earlier plans that still hold messages. The rest go. */
  outboxes(declared: Declarations): Queue[] {
    const { router, topology } = this.#broker;
    const current = new Set(declared.exchanges.map(({ outbox }) => outbox));
    return [...router.queues.values()].filter((queue) => {
      if (current.has(queue.name)) return true;
      if (!queue.name.startsWith(OUTBOX_PREFIX) || !this.#servedBy(queue)) return false;
      if (!isEmpty(queue)) return true;
      topology.deleteQueue(queue);
      this.#served.delete(queue.name);
      return false;
    });
  }

  /** `forwarded` holds the outboxes whose messages still go to RabbitMQ. */
  configure(outboxes: readonly Queue[], forwarded: { has(queue: Queue): boolean }): void {
    this.stop();
    for (const outbox of outboxes) {
      const exchange = this.#broker.router.exchanges.get(outbox.name.slice(OUTBOX_PREFIX.length));
      const served = new Set<string>(JSON.parse(this.#servedBy(outbox) || '[]'));
      if (forwarded.has(outbox)) {
        const names = [...(exchange ? queuesBehind(exchange) : [])].filter(
          (name) => isEmpty(outbox) || served.has(name),
        );
        this.#served.put(outbox.name, Buffer.from(JSON.stringify(names)));
      } else {
        this.#drain(outbox, exchange, served);
      }
    }
  }

  stop(): void {
    for (const stop of this.#stops.splice(0)) stop();
  }

  /** Empty for a queue that never was an outbox. Damage reads as no names, which costs a second copy at worst. */
  #servedBy({ name }: Queue): string {
    return unlessDamaged(() => this.#served.get(name)?.toString() ?? '') ?? '[]';
  }

  #drain(outbox: Queue, exchange: Exchange<Queue> | undefined, served: ReadonlySet<string>): void {
    const resume = (): void => outbox.resume(consumer);
    const consumer: Consumer = {
      ready: () => {
        if (this.#intake.admit()) return true;
        this.#intake.wait(resume);
        return false;
      },
      deliver: (delivery) => this.#bringHome(delivery, exchange, served),
      cancelled: () => this.#intake.cancel(resume),
    };
    this.#stops.push(() => {
      this.#intake.cancel(resume);
      outbox.unsubscribe(consumer);
    });
    try {
      outbox.subscribe(consumer);
    } catch {
      // A client has the outbox to itself, and takes its messages.
      return;
    }
    // Not at once: at the start, the rest of the gateway is not there yet.
    const starting = setImmediate(resume);
    this.#stops.push(() => clearImmediate(starting));
  }

  #bringHome(delivery: Delivery, exchange: Exchange<Queue> | undefined, served: ReadonlySet<string>): void {
    const broker = this.#broker;
    const ttlMs = Math.max(delivery.expiresAt - broker.monitor.clock.now(), 0);
    const message = ttlMs === Infinity ? delivery.message : delivery.message.with({ expiration: String(ttlMs) });
    const routed = exchange ? broker.router.route(exchange, message) : [];
    const owed = routed.filter(({ name }) => !served.has(name));
    // Whoever wanted it may have had a queue on RabbitMQ that the file does not know.
    if (routed.length === 0) {
      const reason = 'it waited for the upstream, and no local queue is bound for it';
      broker.setAside.keep({ message, to: { kind: 'exchange' }, reason, expiresAt: delivery.expiresAt });
    }
    for (const queue of broker.enqueue(owed, message)) broker.setAsideRefused(queue, message);
    delivery.moved();
  }
}

function isEmpty(queue: Queue): boolean {
  return queue.depth + queue.unacked === 0;
}

/** The `local` queues that the bindings of an exchange lead to. */
function queuesBehind(first: Exchange<Queue>): Set<string> {
  const queues = new Set<string>();
  const exchanges = new Set([first]);
  for (const exchange of exchanges) {
    for (const { target } of exchange.bindings.values()) {
      if (target instanceof Exchange) exchanges.add(target);
      else if (target.spec.local) queues.add(target.name);
    }
  }
  return queues;
}
