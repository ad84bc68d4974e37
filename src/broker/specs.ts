import type { FieldTable } from '../message/field-value.js';

export const EXCHANGE_TYPES = ['direct', 'fanout', 'topic', 'headers'] as const;
export type ExchangeType = (typeof EXCHANGE_TYPES)[number];

/** Holds what could not be handled, each with a `causeway-reason` header. It never drops a message. */
export const REJECTED_QUEUE = 'causeway.rejected';
/** Holds the newest publishes that nothing asked for. */
export const UNROUTED_QUEUE = 'causeway.unrouted';
/** Holds answers on their way to devices. The default exchange also routes `causeway.replies.<anything>` to it. */
export const REPLIES_QUEUE = 'causeway.replies';

export interface ExchangeSpec {
  readonly name: string;
  readonly type: ExchangeType;
  readonly durable: boolean;
  readonly autoDelete: boolean;
  readonly internal: boolean;
  readonly arguments: FieldTable;
}

export interface QueueSpec {
  readonly name: string;
  readonly durable: boolean;
  readonly autoDelete: boolean;
  readonly arguments: FieldTable;
}

export interface BindingSpec {
  readonly source: string;
  readonly destinationKind: 'queue' | 'exchange';
  readonly destination: string;
  readonly key: string;
  readonly arguments: FieldTable;
}

export interface DeclaredExchange extends ExchangeSpec {
  /** See `DeclaredQueue`. */
  readonly policyArguments?: readonly string[];
  /** It stays in the gateway when there is an upstream. */
  readonly local?: boolean;
  /** It exists upstream already, and is used without being declared there. */
  readonly passive?: boolean;
  /** A queue that gets every message routed through this exchange, beside those that its bindings select. */
  readonly outbox?: string;
}

export interface DeclaredQueue extends QueueSpec {
  /** These are not compared when a client redeclares it, as if a RabbitMQ policy had set them. */
  readonly policyArguments?: readonly string[];
  /** It stays in the gateway when there is an upstream. */
  readonly local?: boolean;
  /** It stands in for a queue on the upstream, and messages only pass through it. */
  readonly isProxy?: boolean;
  /** Its messages go on to the upstream, so a time to live of 0 is not about this queue. */
  readonly isForwarded?: boolean;
  /** It feeds devices. What dies in it and reaches no queue as a dead letter is set aside, rather than dropped. */
  readonly isDownlink?: boolean;
}

/** The exchanges, queues and bindings that the configuration asks for. Options are held as AMQP arguments. */
export interface Declarations {
  readonly exchanges: readonly DeclaredExchange[];
  readonly queues: readonly DeclaredQueue[];
  readonly bindings: readonly BindingSpec[];
}

export const BUILT_IN_EXCHANGES: readonly ExchangeSpec[] = (
  [
    ['', 'direct'],
    ['amq.direct', 'direct'],
    ['amq.fanout', 'fanout'],
    ['amq.topic', 'topic'],
    ['amq.headers', 'headers'],
    ['amq.match', 'headers'],
  ] as const
).map(([name, type]) => ({ name, type, durable: true, autoDelete: false, internal: false, arguments: new Map() }));

export const MAX_UNROUTED_BYTES = 64 * 1024 * 1024;

export const BUILT_IN_QUEUES: readonly QueueSpec[] = [
  { name: REJECTED_QUEUE, durable: true, autoDelete: false, arguments: new Map() },
  {
    name: UNROUTED_QUEUE,
    durable: true,
    autoDelete: false,
    arguments: new Map([
      ['x-max-length', 10_000],
      ['x-max-length-bytes', MAX_UNROUTED_BYTES],
    ]),
  },
];
