import { createRequire } from 'node:module';
import type { Cancel } from '../monitor/clock.js';
import type { Monitor } from '../monitor/monitor.js';
import { matchesFilter } from '../topic/filter.js';
import { NO_IDENTIFIERS, type Publication, plainPublication } from './publication.js';
import type { Session } from './session/session.js';
import { filterOf, recipientsOf, type Subscriptions } from './session/subscriptions.js';
import type { FilterRequest } from './wire/decode.js';

const INTERVAL_MS = 5000;

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

export interface Counts {
  readonly connections: number;
  readonly received: number;
  readonly sent: number;
  readonly receivedBytes: number;
  readonly sentBytes: number;
  readonly sessions: number;
  readonly retained: number;
}

/** Mosquitto's common `$SYS` topics. They go to subscribers alone, at QoS 0, and cost nothing while there is none. */
export class SystemTopics {
  readonly #startedAt: number;
  #cancel: Cancel | undefined;

  constructor(
    readonly monitor: Monitor,
    readonly index: Subscriptions<Session>,
    readonly counts: Counts,
  ) {
    this.#startedAt = monitor.clock.now();
  }

  /** For a subscription that is made or resumed. If it `isOwed` retained messages, it gets the present values. */
  subscribed(session: Session, { topic, subscriptionIdentifier }: FilterRequest, isOwed: boolean): void {
    const filter = filterOf(topic);
    if (!filter?.startsWith('$SYS/')) return;
    this.#cancel ??= this.monitor.clock.after(INTERVAL_MS, () => this.#publish());
    const identifiers = subscriptionIdentifier ? [subscriptionIdentifier] : NO_IDENTIFIERS;
    for (const publication of isOwed ? this.#read() : []) {
      if (!matchesFilter(filter, publication.topic) || !session.rights.mayReceive(publication.topic)) continue;
      session.offer({ ...publication, retain: true, identifiers });
    }
  }

  stop(): void {
    this.#cancel?.();
  }

  async #publish(): Promise<void> {
    this.#cancel = undefined;
    await this.monitor.scheduler.run('send', this.#handOut());
  }

  *#handOut(): Generator<undefined> {
    for (const publication of this.#read()) {
      const matches = this.index.matching(publication.topic);
      for (const { session, identifiers } of recipientsOf(matches, publication, undefined)) {
        this.#cancel ??= this.monitor.clock.after(INTERVAL_MS, () => this.#publish());
        // A client that is behind gets the next values instead.
        if (session.isFlowing) session.offer({ ...publication, identifiers });
        yield;
      }
    }
  }

  #read(): Publication[] {
    const { connections, sessions, received, sent, receivedBytes, sentBytes, retained } = this.counts;
    const values = {
      version: `causeway version ${version}`,
      uptime: `${Math.floor((this.monitor.clock.now() - this.#startedAt) / 1000)} seconds`,
      'clients/connected': connections,
      'clients/active': connections,
      'clients/disconnected': sessions - connections,
      'clients/inactive': sessions - connections,
      'clients/total': sessions,
      'messages/received': received,
      'messages/sent': sent,
      'publish/messages/received': received,
      'publish/messages/sent': sent,
      'publish/messages/dropped': [...this.monitor.drops.values()].reduce((sum, count) => sum + count, 0),
      'bytes/received': receivedBytes,
      'bytes/sent': sentBytes,
      'subscriptions/count': this.index.count,
      'retained messages/count': retained,
      'heap/current': process.memoryUsage().heapUsed,
    };
    return Object.entries(values).map(([name, value]) =>
      plainPublication(`$SYS/broker/${name}`, Buffer.from(String(value))),
    );
  }
}
