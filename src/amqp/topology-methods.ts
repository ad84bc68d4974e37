import { bindingId } from '../broker/exchanges/exchange.js';
import type { Queue } from '../broker/queue.js';
import { checkNewQueue, QueueArguments } from '../broker/queue-options.js';
import { describe, Refusal } from '../broker/refusal.js';
import { type BindingSpec, EXCHANGE_TYPES, type ExchangeSpec, type QueueSpec } from '../broker/specs.js';
import type { Method } from './codec.js';
import { checkSameExchange, checkSameQueue } from './equivalence.js';
import { type ChannelWriter, type Durability, locked, REPLY_QUEUE, randomName, type Session } from './session.js';

/** @throws Refusal */
export function declareExchange(writer: ChannelWriter, method: Method<'exchange.declare'>): void {
  const { session } = writer;
  const { router, topology } = session.broker;
  const name = cleanName(method.exchange);
  if (method.passive) {
    checkNotDefault(name);
    router.exchange(name);
    writer.answer(method, 'exchange.declare-ok', {});
    return;
  }
  const type = EXCHANGE_TYPES.find((known) => known === method.type);
  if (!type) {
    const known = EXCHANGE_TYPES.join(', ');
    throw new Refusal('PRECONDITION_FAILED', `unknown exchange type '${method.type}': Causeway has ${known}`);
  }
  checkNotDefault(name);
  session.authorize('configure', 'exchange', name);
  const { durable, autoDelete, internal } = method;
  const spec = { name, type, durable, autoDelete, internal, arguments: method.arguments };
  const existing = router.exchanges.get(name);
  if (existing) checkSameExchange(spec, existing.spec);
  else createExchange(session, spec);
  writer.answer(method, 'exchange.declare-ok', {}, topology.isUncommitted(router.exchange(name)) ? 'success' : 'none');
}

function createExchange(session: Session, spec: ExchangeSpec): void {
  checkNotReserved('exchange', spec.name);
  const alternate = spec.arguments.get('alternate-exchange');
  if (typeof alternate === 'string') {
    session.authorize('read', 'exchange', spec.name);
    session.authorize('write', 'exchange', alternate);
  } else if (alternate !== undefined) {
    const exchange = describe('exchange', spec.name);
    throw new Refusal('PRECONDITION_FAILED', `invalid arg 'alternate-exchange' for ${exchange}: expected a string`);
  }
  session.broker.topology.setExchange(spec);
}

/** @throws Refusal */
export function deleteExchange(writer: ChannelWriter, method: Method<'exchange.delete'>): void {
  const { session } = writer;
  const { router, topology } = session.broker;
  const name = cleanName(method.exchange);
  checkNotDefault(name);
  const exchange = router.exchanges.get(name);
  if (name.startsWith('amq.') || exchange?.spec.outbox !== undefined) {
    throw new Refusal('ACCESS_REFUSED', `deletion of system ${describe('exchange', name)} not allowed`);
  }
  session.authorize('configure', 'exchange', name);
  if (method.ifUnused && exchange && exchange.bindings.size > 0) {
    throw new Refusal('PRECONDITION_FAILED', `${describe('exchange', name)} in use`);
  }
  if (exchange) topology.deleteExchange(exchange);
  writer.answer(method, 'exchange.delete-ok', {}, exchange?.spec.durable ? 'attempt' : 'none');
}

type Declare = Method<'queue.declare'>;

/**
 * Returns the queue's name.
 * @throws Refusal
 */
export function declareQueue(writer: ChannelWriter, method: Declare): string {
  const { session } = writer;
  const given = cleanName(method.queue);
  if (given === REPLY_QUEUE || session.server.replies.has(given)) {
    writer.answer(method, 'queue.declare-ok', { queue: given, messageCount: 0, consumerCount: 1 });
    return given;
  }
  const isPassive = method.passive || given.startsWith(`${REPLY_QUEUE}.`);
  const queue = isPassive ? session.queue(given) : findOrCreateQueue(session, method, given);
  queue.restartExpiry();
  const fields = { queue: queue.name, messageCount: queue.depth, consumerCount: queue.consumerCount };
  const durability = session.broker.topology.isUncommitted(queue) ? 'success' : 'attempt';
  writer.answer(method, 'queue.declare-ok', fields, isPassive ? 'none' : ifDurable(queue, durability));
  return queue.name;
}

function findOrCreateQueue(session: Session, method: Declare, given: string): Queue {
  const { router, topology } = session.broker;
  const { exclusive, autoDelete } = method;
  checkNotReserved('queue', given);
  const name = given || randomName('amq.gen-');
  session.authorize('configure', 'queue', name);
  const spec = { name, durable: method.durable && !exclusive, autoDelete, arguments: method.arguments };
  if (!router.queues.has(name)) return createQueue(session, spec, method);

  const queue = session.queue(name);
  if (exclusive !== (queue.owner !== undefined)) throw locked(queue);
  if (!isCausewaysOwn(session, queue)) checkSameQueue(spec, queue, topology.isDeclared(queue));
  return queue;
}

function createQueue(session: Session, spec: QueueSpec, { queue: given, exclusive }: Declare): Queue {
  const { deadLetterExchange, retry } = checkNewQueue(spec);
  const isQuorum = spec.arguments.get('x-queue-type') === 'quorum';
  // As in RabbitMQ. Only the file, or a client that asks for retries, can give a classic queue a limit.
  if (spec.arguments.has('x-delivery-limit') && !isQuorum && !retry) {
    new QueueArguments(spec.name, spec.arguments).refuse('x-delivery-limit', 'only a quorum queue takes it');
  }
  if (deadLetterExchange !== undefined) {
    session.authorize('read', 'queue', spec.name);
    session.authorize('write', 'exchange', deadLetterExchange);
  }
  if (isQuorum && (!spec.durable || spec.autoDelete || given === '')) {
    const rule = 'a quorum queue is named and durable, and neither exclusive nor auto-delete';
    throw new Refusal('PRECONDITION_FAILED', `invalid property for ${describe('queue', spec.name)}: ${rule}`);
  }
  return session.broker.topology.setQueue(spec, exclusive ? session : undefined);
}

/** @throws Refusal */
export function deleteQueue(writer: ChannelWriter, method: Method<'queue.delete'>, given: string): void {
  const { session } = writer;
  const name = cleanName(given);
  session.authorize('configure', 'queue', name);
  if (!session.broker.router.queues.has(name)) {
    writer.answer(method, 'queue.delete-ok', { messageCount: 0 });
    return;
  }
  const queue = session.queue(name);
  const it = describe('queue', name);
  if (isCausewaysOwn(session, queue)) throw new Refusal('ACCESS_REFUSED', `${it} is Causeway's own: purge it instead`);
  if (queue.spec.isProxy && session.broker.topology.isDeclared(queue)) {
    throw new Refusal('ACCESS_REFUSED', `${it} lives on the upstream: delete it there`);
  }
  const messageCount = queue.depth + queue.delayed;
  if (method.ifEmpty && messageCount > 0) throw new Refusal('PRECONDITION_FAILED', `${it} not empty`);
  if (method.ifUnused && queue.consumerCount > 0) throw new Refusal('PRECONDITION_FAILED', `${it} in use`);
  session.broker.topology.deleteQueueSilently(queue);
  // As in RabbitMQ, `basic.cancel` follows the answer: a client may close its channel as soon as it is cancelled.
  const finish = (): void => {
    writer.answer(method, 'queue.delete-ok', { messageCount });
    queue.cancelConsumers();
  };
  if (!queue.spec.durable || method.noWait) {
    finish();
    return;
  }
  writer.afterCommit(finish);
  // `finish` is not called if this connection ends first.
  session.broker.storage.whenDurable(() => queue.cancelConsumers());
}

/** @throws Refusal */
export function purgeQueue(writer: ChannelWriter, method: Method<'queue.purge'>, name: string): void {
  writer.session.authorize('read', 'queue', name);
  const queue = writer.session.queue(name);
  writer.answer(method, 'queue.purge-ok', { messageCount: queue.purge() }, ifDurable(queue, 'attempt'));
}

function isCausewaysOwn(session: Session, queue: Queue): boolean {
  return queue.name.startsWith('causeway.') && session.broker.topology.isDeclared(queue);
}

function ifDurable(queue: Queue, durability: Durability): Durability {
  return queue.spec.durable ? durability : 'none';
}

type BindingMethod = Method<`${'queue' | 'exchange'}.${'bind' | 'unbind'}`>;

/**
 * Binds or unbinds a queue or an exchange. Unbinding what is not bound succeeds.
 * @throws Refusal
 */
export function changeBinding(writer: ChannelWriter, method: BindingMethod, destination: string, key: string): void {
  const { session } = writer;
  const { router, topology } = session.broker;
  const spec: BindingSpec = {
    source: cleanName(method.exchange),
    destinationKind: 'queue' in method ? 'queue' : 'exchange',
    destination: cleanName(destination),
    key,
    arguments: method.arguments,
  };
  session.authorize('write', spec.destinationKind, spec.destination);
  if (spec.destinationKind === 'exchange') checkNotDefault(spec.destination);
  checkNotDefault(spec.source);
  session.authorize('read', 'exchange', spec.source);

  const isBind = method.name.endsWith('.bind');
  const source = isBind ? router.exchange(spec.source) : router.exchanges.get(spec.source);
  const existing = source?.bindings.get(bindingId(spec));
  if (spec.destinationKind === 'queue' && (isBind || existing)) session.queue(spec.destination);
  let durability: Durability = 'none';
  if (isBind) {
    const binding = topology.bind(spec);
    if (topology.isStored(binding)) durability = topology.isUncommitted(binding) ? 'success' : 'attempt';
  } else if (existing) {
    if (topology.isStored(existing)) durability = 'attempt';
    topology.unbind(existing);
  }
  writer.answer(method, `${method.name}-ok`, {}, durability);
}

/** RabbitMQ drops line breaks from the names of what is declared, bound or deleted. */
function cleanName(name: string): string {
  return name.replace(/[\r\n]/g, '');
}

/** @throws Refusal */
function checkNotReserved(kind: 'queue' | 'exchange', name: string): void {
  if (name.startsWith('amq.')) {
    throw new Refusal('ACCESS_REFUSED', `${kind} name '${name}' contains reserved prefix 'amq.*'`);
  }
}

/** @throws Refusal */
function checkNotDefault(exchange: string): void {
  if (exchange === '') throw new Refusal('ACCESS_REFUSED', 'operation not permitted on the default exchange');
}
