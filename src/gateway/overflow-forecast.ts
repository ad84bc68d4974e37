import { toDeadLetter } from '../broker/dead-letter.js';
import type { Destination } from '../broker/exchanges/exchange.js';
import { Queue } from '../broker/queue.js';
import { queuesOf, type Router } from '../broker/router.js';
import { REJECTED_QUEUE } from '../broker/specs.js';
import type { Message } from '../message/message.js';

/** A queue that is full and would refuse a message, and the queues that the message would go to instead. */
export interface Overflow {
  readonly queue: string;
  readonly instead: readonly string[];
}

/** Only the queues of a running gateway can be full. */
export function forecastOverflows(router: Router<Destination>, names: Iterable<string>, message: Message): Overflow[] {
  const full = [...names].flatMap((name) => {
    const queue = router.queues.get(name);
    return queue instanceof Queue && queue.isFullFor(message) ? queue : [];
  });
  return full.map((queue) => {
    if (!queue.deadLettersRefused) return { queue: queue.name, instead: [REJECTED_QUEUE] };
    const exchange = router.exchanges.get(queue.options.deadLetterExchange ?? '');
    const letter = toDeadLetter(queue, message, 'maxlen', 0, router.queues as Map<string, Queue>);
    const reached = exchange ? [...queuesOf(router.steps(exchange, letter.message))] : [];
    return { queue: queue.name, instead: reached.filter((name) => !letter.cycle.has(name)) };
  });
}
