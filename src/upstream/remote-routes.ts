import type { Destination } from '../broker/exchanges/exchange.js';
import { dryRunRouter, type Router } from '../broker/router.js';
import type { Declarations } from '../broker/specs.js';
import type { Message } from '../message/message.js';

export function entityName(kind: 'exchange' | 'queue', name: string): string {
  return `${kind} '${name}'`;
}

/** How the file expects RabbitMQ to route. */
export class RemoteRoutes {
  readonly #router: Router<Destination>;
  /** For each exchange and queue, those that pass messages to it. */
  readonly #sources = new Map<string, Set<string>>();

  constructor(declarations: Declarations) {
    this.#router = dryRunRouter(declarations);
    const feed = (from: string, to: string): void => {
      this.#sources.set(to, (this.#sources.get(to) ?? new Set<string>()).add(from));
    };
    for (const exchange of this.#router.exchanges.values()) {
      for (const { source, kind, destination } of this.#router.edgesFrom(exchange)) {
        feed(entityName('exchange', source), entityName(kind, destination));
      }
    }
    for (const { name, arguments: table } of declarations.queues) {
      const deadLetters = table.get('x-dead-letter-exchange');
      if (typeof deadLetters === 'string') feed(entityName('queue', name), entityName('exchange', deadLetters));
    }
  }

  /** Whether the file says what it wants from this exchange, and this message is none of it. */
  isUnwanted(exchangeName: string, message: Message): boolean {
    const exchange = this.#router.exchanges.get(exchangeName);
    return exchange !== undefined && exchange.bindings.size > 0 && this.#router.route(exchange, message).length === 0;
  }

  /** Whether the file has a queue for this message. */
  isWanted(exchangeName: string, message: Message): boolean {
    const exchange = this.#router.exchanges.get(exchangeName);
    return exchange !== undefined && this.#router.route(exchange, message).length > 0;
  }

  /** These entities, and all whose messages can reach one of them. */
  leadingTo(entities: Iterable<string>): Set<string> {
    const leading = new Set(entities);
    for (const entity of leading) for (const source of this.#sources.get(entity) ?? []) leading.add(source);
    return leading;
  }
}
