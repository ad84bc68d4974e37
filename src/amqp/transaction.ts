import { isStoredOnce } from '../broker/backlog/lane.js';
import { Refusal } from '../broker/refusal.js';
import type { Deliveries } from './deliveries.js';
import type { Publisher, RoutedPublish } from './publisher.js';
import type { Outcome, Sent } from './unacknowledged.js';

/** About how many bytes a waiting publish takes beside its own, and how many more for each queue that it goes to. */
const PUBLISH_OVERHEAD = 512;
const QUEUE_OVERHEAD = 8;

/** What a transactional channel has done since its last commit. All of it goes into one commit of the store. */
export class Transaction {
  readonly #publisher: Publisher;
  readonly #deliveries: Deliveries;
  #publishes: RoutedPublish[] = [];
  #settlements: { sent: Sent[]; outcome: Outcome }[] = [];
  #bytes = 0;

  constructor(publisher: Publisher, deliveries: Deliveries) {
    this.#publisher = publisher;
    this.#deliveries = deliveries;
  }

  get hasPublishes(): boolean {
    return this.#publishes.length > 0;
  }

  /** The deliveries that the commit will settle. */
  get settling(): Sent[] {
    return this.#settlements.flatMap(({ sent }) => sent);
  }

  /** @throws Refusal */
  publish(publish: RoutedPublish): void {
    const { message, queues } = publish;
    // The commit holds every copy in memory at once.
    const copies = isStoredOnce(message.size, queues.length) ? 1 : Math.max(queues.length, 1);
    const bytes = message.size * copies + PUBLISH_OVERHEAD + queues.length * QUEUE_OVERHEAD;
    this.#hold(bytes);
    this.#publishes.push({ ...publish, message: message.detached() });
  }

  /** @throws Refusal */
  settle(sent: Sent[], outcome: Outcome): void {
    if (sent.length > 0) this.#settlements.push({ sent, outcome });
    if (outcome !== 'reject') return;
    // The commit holds the dead letters in memory too.
    for (const { delivery } of sent) if (delivery.queue.passesDeadOn) this.#hold(delivery.entry.bodySize);
  }

  /** @throws Refusal if a full queue refused a message. The rest of the transaction stands, as in RabbitMQ. */
  commit(): void {
    // `moved` keeps a full disk from storing an acknowledgement ahead of the publishes that it belongs with.
    const ack = this.hasPublishes ? 'moved' : 'ack';
    const refused = this.#takePublishes().filter((publish) => !this.#publisher.enqueue(publish));
    for (const { sent, outcome } of this.#settlements.splice(0)) {
      this.#deliveries.settle(sent, outcome === 'ack' ? ack : outcome);
    }
    if (refused.length > 0) throw new Refusal('PRECONDITION_FAILED', 'partial tx completion');
  }

  rollBack(): void {
    this.#takePublishes();
    this.#deliveries.unacknowledged.restore(this.settling);
    this.#settlements = [];
  }

  #hold(bytes: number): void {
    const refusal = this.#deliveries.writer.session.hold(bytes);
    if (refusal) throw refusal;
    this.#bytes += bytes;
  }

  #takePublishes(): RoutedPublish[] {
    this.#deliveries.writer.session.free(this.#bytes);
    this.#bytes = 0;
    return this.#publishes.splice(0);
  }
}
