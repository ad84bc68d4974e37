import { checkNewQueue } from '../../broker/queue-options.js';
import { Refusal } from '../../broker/refusal.js';
import {
  BUILT_IN_EXCHANGES,
  type Declarations,
  type DeclaredExchange,
  type DeclaredQueue,
} from '../../broker/specs.js';
import type { FieldValue } from '../../message/field-value.js';
import type { Path, Report } from '../report.js';
import type { Entry, Settings } from '../schema.js';
import { lengthProblem, valid } from '../values.js';
import { buildBindings } from './bindings.js';
import { ExchangeNames } from './exchange-names.js';
import { buildFields } from './fields.js';

/** The AMQP argument that each option stands for. */
export const QUEUE_ARGUMENTS = {
  type: 'x-queue-type',
  maxPriority: 'x-max-priority',
  messageTtl: 'x-message-ttl',
  expires: 'x-expires',
  maxLength: 'x-max-length',
  maxLengthBytes: 'x-max-length-bytes',
  overflow: 'x-overflow',
  deadLetterExchange: 'x-dead-letter-exchange',
  deadLetterRoutingKey: 'x-dead-letter-routing-key',
  deliveryLimit: 'x-delivery-limit',
  consumerTimeout: 'x-consumer-timeout',
  singleActiveConsumer: 'x-single-active-consumer',
} as const;
const RETRY_OPTIONS = {
  retry: 'x-delayed-retry-type',
  'retry.delay': 'x-delayed-retry-min',
  'retry.maxDelay': 'x-delayed-retry-max',
} as const;
const EXCHANGE_ARGUMENTS = { alternateExchange: 'alternate-exchange' } as const;

const RABBIT_OVERFLOWS = new Map([
  ['drop-oldest', 'drop-head'],
  ['reject', 'reject-publish'],
]);

export function buildTopology(settings: Settings, report: Report): Declarations {
  const names = new ExchangeNames(settings, report);
  const exchanges = valid(settings.exchanges);
  const queues = valid(settings.queues);
  return {
    exchanges: exchanges.map(([name, entry]) => buildExchange(name, entry, names, report)),
    queues: queues.map(([name, entry]) => buildQueue(name, entry, names, report)),
    bindings: [
      ...exchanges.flatMap(([name, { bindings }]) => buildBindings('exchange', name, bindings, names, report)),
      ...queues.flatMap(([name, { bindings }]) => buildBindings('queue', name, bindings, names, report)),
    ],
  };
}

function buildExchange(
  name: string,
  entry: Entry<Settings['exchanges']>,
  names: ExchangeNames,
  report: Report,
): DeclaredExchange {
  const path = ['exchanges', name];
  const { type, internal = false, local = false, passive = false, alternateExchange } = entry;
  if (BUILT_IN_EXCHANGES.some((builtIn) => builtIn.name === name))
    report.error(path, 'this exchange is built in: use it without declaring it', 'key');
  else checkName(path, name, report);
  if (local && passive) report.error([...path, 'passive'], 'a local exchange is not upstream, so it cannot be passive');
  if (alternateExchange !== undefined) names.check([...path, 'alternateExchange'], alternateExchange);
  const given = buildArguments(path, entry, EXCHANGE_ARGUMENTS, report);
  const policy = entry.byPolicy && { policyArguments: valid(entry.byPolicy).map(([, key]) => EXCHANGE_ARGUMENTS[key]) };
  return { name, type, durable: true, autoDelete: false, internal, arguments: given, local, passive, ...policy };
}

function buildQueue(
  name: string,
  entry: Entry<Settings['queues']>,
  names: ExchangeNames,
  report: Report,
): DeclaredQueue {
  const path = ['queues', name];
  const { local = false, deadLetterExchange, deadLetterRoutingKey, overflow, retry } = entry;
  checkName(path, name, report);
  const options = {
    ...entry,
    overflow: RABBIT_OVERFLOWS.get(overflow ?? '') ?? overflow,
    retry: retry && 'all',
    'retry.delay': retry?.delay,
    'retry.maxDelay': retry?.maxDelay,
  };
  if (retry && retry.delay > (retry.maxDelay ?? Infinity))
    report.error([...path, 'retry', 'maxDelay'], 'maxDelay cannot be less than delay');
  const queue = {
    name,
    durable: true,
    autoDelete: false,
    arguments: buildArguments(path, options, { ...QUEUE_ARGUMENTS, ...RETRY_OPTIONS }, report),
    ...(entry.byPolicy && { policyArguments: valid(entry.byPolicy).map(([, option]) => QUEUE_ARGUMENTS[option]) }),
    local,
  };
  const at = [...path, 'deadLetterExchange'];
  if (deadLetterExchange !== undefined && names.check(at, deadLetterExchange)?.local && names.hasUpstream && !local) {
    report.error(at, 'RabbitMQ cannot send dead letters to a local exchange: make both local, or neither');
  }
  if (report.hasErrorIn(path)) return queue;
  if (deadLetterRoutingKey !== undefined && !queue.arguments.has(QUEUE_ARGUMENTS.deadLetterExchange)) {
    report.error([...path, 'deadLetterRoutingKey'], 'deadLetterRoutingKey needs a deadLetterExchange', 'key');
    return queue;
  }
  try {
    checkNewQueue(queue);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    report.error([...path, 'arguments'], error.message);
  }
  return queue;
}

function checkName(path: Path, name: string, report: Report): void {
  const prefix = /^(amq|causeway)\./.exec(name)?.[0];
  const problem = prefix ? `names that start with ${prefix} are reserved` : lengthProblem(name);
  if (problem !== undefined) report.error(path, problem, 'key');
  if (name === '') report.error(path, 'a name cannot be empty', 'key');
  if (/\$\{(?!\s*env\.)/.test(name)) report.error(path, 'only ${env.NAME} works in a name, not an expression', 'key');
}

function buildArguments<Option extends string>(
  path: Path,
  entry: { readonly [Name in NoInfer<Option>]?: FieldValue | undefined } & {
    readonly arguments?: Record<string, unknown> | undefined;
  },
  argumentNames: Readonly<Record<Option, string>>,
  report: Report,
): Map<string, FieldValue> {
  const given = buildFields([...path, 'arguments'], entry.arguments, report);
  for (const [option, argument] of Object.entries<string>(argumentNames)) {
    const value = entry[option as Option];
    // RabbitMQ takes `false` and no argument as different, and clients leave it out.
    if (value === undefined || value === false) continue;
    if (given.has(argument)) report.error([...path, 'arguments', argument], `${option} sets this already`, 'key');
    given.set(argument, value);
  }
  return given;
}
