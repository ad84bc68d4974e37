import { type FieldTable, integerOf } from '../message/field-value.js';
import { MAX_TTL_MS } from '../message/properties.js';
import { describe, Refusal } from './refusal.js';
import type { QueueSpec } from './specs.js';

const OVERFLOWS = ['drop-head', 'reject-publish', 'reject-publish-dlx'] as const;
const RETRY_TYPES = ['disabled', 'all', 'failed', 'returned'] as const;

const QUORUM_DELIVERY_LIMIT = 20;

export const RETRY_ARGUMENTS = ['x-delayed-retry-type', 'x-delayed-retry-min', 'x-delayed-retry-max'] as const;

const STREAM_ONLY = ['x-max-age', 'x-stream-max-segment-size-bytes', 'x-initial-cluster-size'];
const QUORUM_ONLY = [
  'x-dead-letter-strategy',
  'x-quorum-initial-group-size',
  'x-max-in-memory-length',
  'x-max-in-memory-bytes',
];

/** A queue's arguments, checked. A limit that is not set is `Infinity`. */
export interface QueueOptions {
  readonly maxPriority: number;
  readonly messageTtlMs: number;
  readonly expiresMs: number;
  readonly maxLength: number;
  readonly maxBytes: number;
  /** How often a message may be requeued. */
  readonly deliveryLimit: number;
  /** A requeued message waits `minMs` times the number of its deliveries. */
  readonly retry:
    | { readonly type: (typeof RETRY_TYPES)[number]; readonly minMs: number; readonly maxMs: number }
    | undefined;
  /** Whether a redelivery says how many came before it. */
  readonly countsReturns: boolean;
  /** How long an AMQP consumer may hold a message. */
  readonly consumerTimeoutMs: number;
  readonly overflow: (typeof OVERFLOWS)[number];
  readonly deadLetterExchange: string | undefined;
  readonly deadLetterRoutingKey: string | undefined;
  readonly singleActiveConsumer: boolean;
}

/** Reads the arguments of a queue, or of one of its consumers. Each method may throw a `Refusal`. */
export class QueueArguments {
  constructor(
    readonly queue: string,
    readonly given: FieldTable,
  ) {}

  refuse(argument: string, problem: string): never {
    throw new Refusal(
      'PRECONDITION_FAILED',
      `invalid arg '${argument}' for ${describe('queue', this.queue)}: ${problem}`,
    );
  }

  integer(argument: string, min: number, max: number): number | undefined {
    if (!this.given.has(argument)) return undefined;
    const value = integerOf(this.given.get(argument)) ?? Number.NaN;
    if (value >= min && value <= max) return value;
    const range = max < Infinity ? ` from ${min} to ${max}` : min > -Infinity ? ` of at least ${min}` : '';
    return this.refuse(argument, `expected an integer${range}`);
  }

  shortString(argument: string): string | undefined {
    const value = this.given.get(argument);
    if (value === undefined || (typeof value === 'string' && Buffer.byteLength(value) <= 255)) return value;
    return this.refuse(argument, 'expected a string of at most 255 bytes');
  }

  /** The first value is the default. */
  oneOf<T>(argument: string, values: readonly T[]): T {
    const value = (this.given.has(argument) ? this.given.get(argument) : values[0]) as T;
    return values.includes(value) ? value : this.refuse(argument, `expected one of ${values.join(', ')}`);
  }
}

/** @throws Refusal */
export function queueOptions({ name, arguments: given }: QueueSpec): QueueOptions {
  const read = new QueueArguments(name, given);
  const isQuorum = read.oneOf('x-queue-type', ['classic', 'quorum']) === 'quorum';
  const deliveryLimit = read.integer('x-delivery-limit', -1, Infinity) ?? (isQuorum ? QUORUM_DELIVERY_LIMIT : -1);
  const retry = retryOf(given);
  for (const argument of given.keys()) {
    if (STREAM_ONLY.includes(argument)) read.refuse(argument, 'streams are not supported');
    if (QUORUM_ONLY.includes(argument) && !isQuorum) read.refuse(argument, 'only a quorum queue takes it');
  }
  // These choose how RabbitMQ stores a queue, and change nothing here.
  read.oneOf('x-queue-mode', ['default', 'lazy']);
  read.integer('x-queue-version', 1, 2);
  if (given.has('x-dead-letter-routing-key') && !given.has('x-dead-letter-exchange')) {
    read.refuse('x-dead-letter-routing-key', 'x-dead-letter-exchange is not set');
  }
  return {
    maxPriority: read.integer('x-max-priority', 0, 255) ?? 0,
    messageTtlMs: read.integer('x-message-ttl', 0, MAX_TTL_MS) ?? Infinity,
    expiresMs: read.integer('x-expires', 1, MAX_TTL_MS) ?? Infinity,
    maxLength: read.integer('x-max-length', 0, Infinity) ?? Infinity,
    maxBytes: read.integer('x-max-length-bytes', 0, Infinity) ?? Infinity,
    deliveryLimit: deliveryLimit < 0 ? Infinity : deliveryLimit,
    retry,
    countsReturns: isQuorum || deliveryLimit >= 0 || retry !== undefined,
    consumerTimeoutMs: positive(given, 'x-consumer-timeout') ?? Infinity,
    overflow: read.oneOf('x-overflow', OVERFLOWS),
    deadLetterExchange: read.shortString('x-dead-letter-exchange'),
    deadLetterRoutingKey: read.shortString('x-dead-letter-routing-key'),
    singleActiveConsumer: read.oneOf('x-single-active-consumer', [false, true]),
  };
}

/**
 * Like `queueOptions`, but strict about the retry arguments, which a queue that is already stored may have wrong.
 * @throws Refusal
 */
export function checkNewQueue(spec: QueueSpec): QueueOptions {
  const read = new QueueArguments(spec.name, spec.arguments);
  const minMs = read.integer('x-delayed-retry-min', 0, MAX_TTL_MS);
  read.integer('x-delayed-retry-max', minMs ?? 0, MAX_TTL_MS);
  if (read.oneOf('x-delayed-retry-type', RETRY_TYPES) !== 'disabled' && minMs === undefined) {
    read.refuse('x-delayed-retry-type', 'x-delayed-retry-min is not set');
  }
  return queueOptions(spec);
}

/** How long a message waits after its `count`th return. */
export function retryDelayMs({ retry }: QueueOptions, how: 'failed' | 'returned', count: number): number {
  return retry?.type === 'all' || retry?.type === how ? Math.min(retry.minMs * count, retry.maxMs) : 0;
}

function retryOf(given: FieldTable): QueueOptions['retry'] {
  const type = RETRY_TYPES.find((known) => known === given.get('x-delayed-retry-type')) ?? 'disabled';
  const minMs = positive(given, 'x-delayed-retry-min');
  if (type === 'disabled' || minMs === undefined) return undefined;
  return { type, minMs, maxMs: positive(given, 'x-delayed-retry-max') ?? MAX_TTL_MS };
}

/** Ignores an invalid value: RabbitMQ 4.0 does not check these arguments, so a stored queue may hold any. */
function positive(given: FieldTable, argument: string): number | undefined {
  const value = integerOf(given.get(argument)) ?? 0;
  return value > 0 ? value : undefined;
}
