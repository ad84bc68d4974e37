// A message in an outbox has been routed in the gateway already: to `local` queues, through local exchanges, and on
// to other outboxes. If it is routed here again, because RabbitMQ returned it or the upstream was removed, those
// must not get it twice. So each outbox keeps the routes that its messages took, and they are walked once more.

import { unlessDamaged } from '../broker/backlog/unless-damaged.js';
import type { Broker } from '../broker/broker.js';
import type { Destination, Exchange } from '../broker/exchanges/exchange.js';
import type { Queue } from '../broker/queue.js';
import { ANY_MESSAGE, dryRunRouter, queuesOf, type Router, type Step } from '../broker/router.js';
import type { Declarations } from '../broker/specs.js';
import { Table } from '../broker/table.js';
import { ByteReader } from '../message/byte-reader.js';
import { ByteWriter } from '../message/byte-writer.js';
import { readTable, writeTable } from '../message/field-table.js';
import { type FieldTable, NO_FIELDS } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import { OUTBOX_PREFIX } from './local-part.js';

const MAX_VERSIONS = 16;

/** A message's time of arrival may be early by as long as a commit takes. */
const ARRIVAL_MARGIN_MS = 60_000;

/** A row is a JSON list of these, oldest first. In format 1 it was a list of queue names. */
interface Version {
  readonly since: number;
  /** The part of the graph that lies behind the outbox's exchange, as JSON. */
  readonly routes?: string;
  readonly queues?: readonly string[];
}

/** Where there is doubt, a queue is taken not to have the message: a second copy is better than none. */
export class LocalCopies {
  readonly #broker: Broker;
  readonly #table: Table;
  readonly #versions = new Map<string, readonly Version[]>();
  readonly #routers = new WeakMap<Version, Router<Destination>>();

  constructor(broker: Broker) {
    this.#broker = broker;
    this.#table = new Table(broker.storage, 'outbox-served');
  }

  /** False for a client's queue that only has the name of one. */
  isOutbox({ name }: Queue): boolean {
    return name.startsWith(OUTBOX_PREFIX) && this.#versionsOf(name).length > 0;
  }

  /** Notes the routes that messages take from now on. */
  note(exchange: Exchange<Queue>, outbox: Queue): void {
    const routes = JSON.stringify(routesBehind(this.#broker.router, exchange), (name, value) =>
      name === 'arguments' ? encodeTable(value) : value,
    );
    const earlier = this.#versionsOf(outbox.name);
    if (earlier.at(-1)?.routes === routes) return;
    const isEmpty = outbox.depth + outbox.unacked === 0;
    const next = { since: this.#broker.monitor.clock.now(), routes };
    const versions = isEmpty ? [{ since: 0, routes }] : [...earlier, next].slice(-MAX_VERSIONS);
    this.#versions.set(outbox.name, versions);
    this.#table.put(outbox.name, Buffer.from(JSON.stringify(versions)));
  }

  forget({ name }: Queue): void {
    this.#versions.delete(name);
    this.#table.delete(name);
  }

  /** The queues that got the message when it entered the outbox. `follows` may leave steps out. */
  holders(outbox: Queue, message: Message, arrivedAt: number, follows = (_: Step) => true): string[] {
    if (!outbox.name.startsWith(OUTBOX_PREFIX)) return [];
    const versions = this.#versionsOf(outbox.name);
    const [first = [], ...others] = versions
      .filter((_, index) => (versions[index + 1]?.since ?? Infinity) >= arrivedAt)
      .filter(({ since }) => since <= arrivedAt + ARRIVAL_MARGIN_MS)
      .map((version) => {
        if (version.routes === undefined) return version.queues ?? [];
        const router = this.#routerFor(version, version.routes);
        const exchange = router.exchange(outbox.name.slice(OUTBOX_PREFIX.length));
        return router.route(exchange, message, { trace: follows }).map(({ name }) => name);
      });
    return first.filter((name) => name !== outbox.name && others.every((names) => names.includes(name)));
  }

  #routerFor(version: Version, routes: string): Router<Destination> {
    const revive = (name: string, value: string): unknown =>
      name === 'arguments' ? readTable(new ByteReader(Buffer.from(value, 'base64'))) : value;
    const router = this.#routers.get(version) ?? dryRunRouter(JSON.parse(routes, revive));
    this.#routers.set(version, router);
    return router;
  }

  #versionsOf(name: string): readonly Version[] {
    let versions = this.#versions.get(name);
    if (!versions) {
      const row = unlessDamaged(() => this.#table.get(name)?.toString() ?? '') ?? '[]';
      if (row === '') return [];
      const list = JSON.parse(row);
      versions = typeof list[0] === 'object' ? (list as Version[]) : [{ since: 0, queues: list }];
      this.#versions.set(name, versions);
    }
    return versions;
  }
}

function routesBehind(router: Router<Queue>, first: Exchange<Queue>): Declarations {
  const steps = router.steps(first, ANY_MESSAGE);
  const passed = steps.flatMap(({ kind, destination }) => (kind === 'exchange' ? destination : []));
  return {
    exchanges: [...new Set([first.name, ...passed])].map((name) => router.exchange(name).spec),
    queues: [...queuesOf(steps)].map((name) => ({ name, durable: true, autoDelete: false, arguments: NO_FIELDS })),
    bindings: steps.flatMap(({ source, kind, destination, binding }) =>
      binding ? { source, destinationKind: kind, destination, key: binding.key, arguments: binding.arguments } : [],
    ),
  };
}

const out = new ByteWriter(8192);

function encodeTable(table: FieldTable): string {
  writeTable(out, table);
  return out.take().toString('base64');
}
