// Declaring what exists succeeds only if the declaration means the same. Arguments that mean nothing do not count.

import type { Queue } from '../broker/queue.js';
import { RETRY_ARGUMENTS } from '../broker/queue-options.js';
import { describe, Refusal } from '../broker/refusal.js';
import type { DeclaredExchange, ExchangeSpec, QueueSpec } from '../broker/specs.js';
import { type FieldValue, fingerprint, toJson } from '../message/field-value.js';

type Comparison = readonly [name: string, received: FieldValue | undefined, current: FieldValue | undefined];

/** The arguments that count, each with the value that means the same as leaving it out. */
const QUEUE_ARGUMENTS = Object.entries<FieldValue | undefined>({
  'x-expires': undefined,
  'x-message-ttl': undefined,
  'x-dead-letter-exchange': undefined,
  'x-dead-letter-routing-key': undefined,
  'x-max-length': undefined,
  'x-max-length-bytes': undefined,
  'x-max-priority': 0,
  'x-overflow': 'drop-head',
  'x-single-active-consumer': false,
  'x-delivery-limit': undefined,
  ...Object.fromEntries(RETRY_ARGUMENTS.map((name) => [name, undefined])),
});

/** RabbitMQ users set these by policy, so a client need not repeat them for a queue from the configuration. */
const USUALLY_BY_POLICY: readonly string[] = ['x-delivery-limit', ...RETRY_ARGUMENTS];

/** They count in RabbitMQ, though they change nothing here. */
const STORAGE_ARGUMENTS = Object.entries<FieldValue | undefined>({
  'x-queue-type': 'classic',
  'x-queue-mode': undefined,
  'x-queue-version': undefined,
  'x-queue-leader-locator': undefined,
});

/** @throws Refusal */
export function checkSameExchange(received: ExchangeSpec, current: DeclaredExchange): void {
  const alternate = 'alternate-exchange';
  const counted = current.policyArguments?.includes(alternate) ? [] : [alternate];
  checkSame('exchange', current.name, [
    ['type', received.type, current.type],
    ['durable', received.durable, current.durable],
    ['auto_delete', received.autoDelete, current.autoDelete],
    ['internal', received.internal, current.internal],
    ...counted.map((name): Comparison => [name, received.arguments.get(name), current.arguments.get(name)]),
  ]);
}

/**
 * A client cannot know how the configuration spells a default, so for a queue from there either spelling will do,
 * and so will any way of storing it.
 * @throws Refusal
 */
export function checkSameQueue(received: QueueSpec, { spec: current }: Queue, isConfigured: boolean): void {
  const compare = (name: string, fallback: FieldValue | undefined): Comparison => [
    name,
    received.arguments.get(name) ?? fallback,
    current.arguments.get(name) ?? fallback,
  ];
  const isLeftOut = (name: string): boolean => USUALLY_BY_POLICY.includes(name) && !received.arguments.has(name);
  const counted = QUEUE_ARGUMENTS.filter(
    ([name]) => !(isConfigured && (isLeftOut(name) || current.policyArguments?.includes(name))),
  );
  checkSame('queue', current.name, [
    ['durable', received.durable, current.durable],
    ['auto_delete', received.autoDelete, current.autoDelete],
    ...counted.map(([name, usual]) => compare(name, isConfigured ? usual : undefined)),
    ...(isConfigured ? [] : STORAGE_ARGUMENTS.map(([name, usual]) => compare(name, usual))),
  ]);
}

function checkSame(kind: 'queue' | 'exchange', entity: string, comparisons: readonly Comparison[]): void {
  for (const [name, received = null, current = null] of comparisons) {
    if (fingerprint(received) === fingerprint(current)) continue;
    const difference = `received ${show(received)} but current is ${show(current)}`;
    throw new Refusal('PRECONDITION_FAILED', `inequivalent arg '${name}' for ${describe(kind, entity)}: ${difference}`);
  }
}

function show(value: FieldValue): string {
  return value === null ? 'none' : `'${typeof value === 'string' ? value : JSON.stringify(toJson(value))}'`;
}
