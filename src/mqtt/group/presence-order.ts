import type { Broker } from '../../broker/broker.js';
import type { Queue } from '../../broker/queue.js';
import type { Peers } from './peers.js';

const POLL_MS = 5;

/** How long an answer to a claim waits for the outbox. */
const MAX_WAIT_MS = 300;
const SLOW_POLL_MS = 200;

/** After a start with events in the outbox, it is not known whose they are. So every claim counts for this long. */
const UNKNOWN_MS = 30_000;

const MAX_REMEMBERED = 100_000;

export interface PresenceSource {
  /** The exchange of presence events, if there are any. */
  exchange(): string | undefined;
  /** Publishes the client's `online` once more, if it is connected. */
  repeatOnline(id: string): void;
}

/**
 * Each gateway's events go up through its own outbox, so an old gateway's `offline` could follow a new one's `online`.
 * The old one therefore answers a claim only once its events are on RabbitMQ. If that is too late, `online` is repeated.
 */
export class PresenceOrder {
  readonly #broker: Broker;
  readonly #peers: Peers;
  readonly #source: PresenceSource;
  readonly #left: Set<string>;
  readonly #unknown: { readonly until: number; readonly settled: number };

  /** `left` is filled by `notePresence`, from before the group starts. */
  constructor(broker: Broker, peers: Peers, source: PresenceSource, left: Set<string>) {
    this.#broker = broker;
    this.#peers = peers;
    this.#source = source;
    this.#left = left;
    const { settled = 0, depth = 0 } = this.#outbox() ?? {};
    this.#unknown = { until: depth > 0 ? broker.monitor.clock.now() + UNKNOWN_MS : 0, settled: settled + depth };
    peers.on<string[]>('left', ({ data }) => this.repeatOnline(data));
  }

  repeatOnline(ids: readonly string[]): void {
    for (const id of ids) this.#source.repeatOnline(id);
  }

  /** Calls `answer` with those of `ids` whose `offline` has gone up from here. The rest of them follow later. */
  inOrder(claimant: string, ids: readonly string[], answer: (left: string[]) => void): Promise<void> | undefined {
    const outbox = this.#outbox();
    const { until, settled } = this.#unknown;
    const isUnknown = this.#broker.monitor.clock.now() < until || (outbox?.settled ?? 0) < settled;
    const left = ids.filter((id) => isUnknown || this.#left.has(id));
    if (outbox && left.length > 0) return this.#afterOutbox(outbox, claimant, left, answer);
    answer([]);
    return undefined;
  }

  #outbox(): Queue | undefined {
    const { router } = this.#broker;
    const name = router.exchanges.get(this.#source.exchange() ?? '')?.spec.outbox;
    return name === undefined ? undefined : router.queues.get(name);
  }

  async #afterOutbox(outbox: Queue, claimant: string, left: string[], answer: (left: string[]) => void): Promise<void> {
    const { clock } = this.#broker.monitor;
    const target = outbox.settled + outbox.depth + outbox.unacked;
    const isSent = (): boolean => outbox.settled >= target || outbox.isDeleted;
    for (const until = clock.now() + MAX_WAIT_MS; !isSent() && clock.now() < until; ) await clock.sleep(POLL_MS);
    if (isSent()) return answer(left);
    answer([]);
    while (!isSent()) await clock.sleep(SLOW_POLL_MS);
    this.#peers.send(claimant, 'left', left);
  }
}

/** Keeps `left` as the latest clients whose last event on this gateway was `offline`. */
export function notePresence(left: Set<string>, id: string, isOnline: boolean): void {
  left.delete(id);
  if (!isOnline) left.add(id);
  if (left.size > MAX_REMEMBERED) left.delete(left.values().next().value as string);
}
