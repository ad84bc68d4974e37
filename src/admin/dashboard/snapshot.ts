// One reading of a gateway, with rates from the readings before. The `status` command uses it too.
// A rate that is not known is `NaN`: at the first reading, and after a gap.

import type { ExchangeAnswer, ExchangeTarget, QueueAnswer, RuleAnswer, SnapshotAnswer } from '../answers.js';
import { Rates } from './rates.js';

/** A rule counts as failing for this long after a rejection, unless a later publish has passed it. */
const FAILING_MS = 30_000;

type Live<T> = T & { readonly perSecond: number };

export interface LiveQueue extends QueueAnswer {
  readonly inPerSecond: number;
  readonly outPerSecond: number;
  readonly ackedPerSecond: number;
  /** Pushed out or refused, because it is full. */
  readonly overflowPerSecond: number;
  readonly expiredPerSecond: number;
  /** In and out since the reading before, with no averaging. */
  readonly lastRates: readonly [number, number];
}

export interface Snapshot extends SnapshotAnswer {
  /** `in` is publishes from MQTT and AMQP clients, and `out` is deliveries from queues. */
  readonly perSecond: Readonly<Record<'mqtt' | 'amqp' | 'in' | 'out', number>>;
  readonly lastRates: readonly [number, number];
  /** The reasons for which messages are being discarded outside any queue, and the limits that are being reached. */
  readonly ongoing: Readonly<Record<'drops' | 'limitHits', readonly Live<{ readonly name: string }>[]>>;
  readonly queues: readonly LiveQueue[];
  readonly exchanges: readonly Live<Omit<ExchangeAnswer, 'targets'> & { targets: readonly Live<ExchangeTarget>[] }>[];
  readonly rules: readonly Live<RuleAnswer & { readonly passedPerSecond: number; readonly isFailing: boolean }>[];
}

export class Sampler {
  /** Nothing is said of the time between two readings that are further apart. */
  maxGapMs = Infinity;
  readonly #get: (path: string) => Promise<SnapshotAnswer>;
  #rates = new Rates();
  #answer: SnapshotAnswer | undefined;

  constructor(get: (path: string) => Promise<SnapshotAnswer>) {
    this.#get = get;
  }

  async take(): Promise<Snapshot> {
    const answer = await this.#get('snapshot');
    const elapsedMs = answer.status.uptimeMs - (this.#answer?.status.uptimeMs ?? 0);
    if (elapsedMs < 0 || elapsedMs > this.maxGapMs) this.#rates = new Rates();
    this.#answer = answer;
    this.#rates.add(answer.status.uptimeMs, countersOf(answer));
    return withRates(answer, this.#rates);
  }

  /** Notes a gap in the readings, and returns the last of them without its rates. */
  interrupt(): Snapshot | undefined {
    this.#rates = new Rates();
    return this.#answer && withRates(this.#answer, this.#rates);
  }
}

function* countersOf({ status, queues, exchanges, rules }: SnapshotAnswer): Generator<readonly [string, number]> {
  yield ['mqtt', status.mqtt.received];
  yield ['amqp', status.amqp.received];
  for (const kind of ['drops', 'limitHits'] as const) {
    for (const [name, count] of Object.entries(status[kind])) yield [`${kind} ${name}`, count];
  }
  for (const { name, counts } of queues) {
    yield [`in ${name}`, counts.published];
    yield [`out ${name}`, counts.delivered];
    yield [`acked ${name}`, counts.acked + counts.rejected];
    yield [`overflow ${name}`, counts.maxlen + counts.refused];
    yield [`expired ${name}`, counts.expired];
  }
  for (const { name, received, targets } of exchanges) {
    yield [`exchange ${name}`, received];
    for (const target of targets) yield [edgeName(name, target), target.routed];
  }
  for (const { name, matched, rejected, passed } of rules) {
    yield [`rule ${name}`, matched];
    yield [`rejected ${name}`, rejected];
    yield [`applied ${name}`, matched - rejected];
    yield [`passed ${name}`, passed];
  }
}

function edgeName(exchange: string, { via, kind, name }: ExchangeTarget): string {
  return JSON.stringify([exchange, via, kind, name]);
}

function withRates(answer: SnapshotAnswer, rates: Rates): Snapshot {
  const queues = answer.queues.map((queue): LiveQueue => {
    const { name } = queue;
    return {
      ...queue,
      inPerSecond: rates.of(`in ${name}`),
      outPerSecond: rates.of(`out ${name}`),
      ackedPerSecond: rates.of(`acked ${name}`),
      overflowPerSecond: rates.of(`overflow ${name}`),
      expiredPerSecond: rates.of(`expired ${name}`),
      lastRates: [rates.last(`in ${name}`), rates.last(`out ${name}`)],
    };
  });
  const [mqtt, amqp] = [rates.of('mqtt'), rates.of('amqp')];
  // A queue that has just come has no rate, which must not make that of all unknown.
  const overQueues = (read: (queue: LiveQueue) => number) =>
    Number.isNaN(mqtt) ? Number.NaN : queues.reduce((sum, queue) => sum + (read(queue) || 0), 0);
  const ongoing = (kind: 'drops' | 'limitHits') =>
    Object.keys(answer.status[kind])
      .map((name) => ({ name, perSecond: rates.of(`${kind} ${name}`) }))
      .filter(({ perSecond }) => perSecond > 0);
  return {
    ...answer,
    perSecond: { mqtt, amqp, in: mqtt + amqp, out: overQueues((queue) => queue.outPerSecond) },
    lastRates: [rates.last('mqtt') + rates.last('amqp'), overQueues((queue) => queue.lastRates[1])],
    ongoing: { drops: ongoing('drops'), limitHits: ongoing('limitHits') },
    queues,
    exchanges: answer.exchanges.map((exchange) => ({
      ...exchange,
      perSecond: rates.of(`exchange ${exchange.name}`),
      targets: exchange.targets.map((target) => ({ ...target, perSecond: rates.of(edgeName(exchange.name, target)) })),
    })),
    rules: answer.rules.map((rule) => {
      const sinceRejectionMs = rates.idleMs(`rejected ${rule.name}`);
      const hasRecovered =
        rates.idleMs(`applied ${rule.name}`) < sinceRejectionMs && !rates.of(`rejected ${rule.name}`);
      const isFailing = sinceRejectionMs < FAILING_MS && !hasRecovered && answer.status.totals.rejected > 0;
      const [perSecond, passedPerSecond] = [rates.of(`rule ${rule.name}`), rates.of(`passed ${rule.name}`)];
      return { ...rule, perSecond, passedPerSecond, isFailing };
    }),
  };
}
