import type { Queue } from '../broker/queue.js';
import { describe, Refusal } from '../broker/refusal.js';
import { type FieldTable, isList } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import { MAX_TTL_MS } from '../message/properties.js';
import type { Method } from './codec.js';
import type { Consumers } from './consumers.js';
import { type ChannelWriter, REPLY_QUEUE, type ReplyTarget } from './session.js';

/** A message that has passed every check, and where it goes. */
export interface RoutedPublish {
  readonly message: Message;
  readonly mandatory: boolean;
  readonly queues: readonly Queue[];
  readonly requester: ReplyTarget | undefined;
}

/** The publishing half of a channel. Routing and enqueueing are two steps, since a transaction comes between them. */
export class Publisher {
  confirms: Confirms | undefined;
  readonly #writer: ChannelWriter;
  readonly #consumers: Consumers;

  constructor(writer: ChannelWriter, consumers: Consumers) {
    this.#writer = writer;
    this.#consumers = consumers;
  }

  selectConfirms(method: Method<'confirm.select'>): void {
    this.confirms ??= new Confirms(this.#writer);
    this.#writer.answer(method, 'confirm.select-ok', {});
  }

  /** @throws Refusal */
  route({ exchange: name, routingKey, mandatory }: Method<'basic.publish'>, received: Message): RoutedPublish {
    const { session } = this.#writer;
    const { router } = session.broker;
    session.authorize('write', 'exchange', name);
    const exchange = router.exchange(name);
    if (exchange.spec.internal) {
      throw new Refusal('ACCESS_REFUSED', `cannot publish to internal ${describe('exchange', name)}`);
    }
    const { headers, expiration, userId, replyTo } = received.properties;
    if (userId !== undefined) checkUserId(userId, session.login.username);
    if (expiration !== undefined) checkExpiration(expiration);
    const extraKeys = headers && copyKeys(headers);

    let message = received;
    if (headers?.has('BCC')) message = message.withHeaders({ BCC: undefined });
    if (replyTo === REPLY_QUEUE) message = message.with({ replyTo: this.#consumers.replyAddress() });
    session.server.counts.received++;
    const queues = router.route(exchange, message, extraKeys && { extraKeys });
    const { replies } = session.server;
    return {
      message,
      mandatory,
      queues,
      requester: name === '' && replies.size > 0 ? replies.get(routingKey) : undefined,
    };
  }

  /** Returns whether every destination took the message. */
  enqueue({ message, mandatory, queues, requester }: RoutedPublish): boolean {
    const writer = this.#writer;
    const { broker, monitor } = writer.session;
    const isRouted = requester !== undefined || queues.length > 0;
    const isTaken =
      broker.enqueue(queues, message).length === 0 && queues.every(exists) && (requester?.reply(message) ?? true);
    if (!isRouted && mandatory) {
      const { exchange, routingKey } = message;
      writer.send('basic.return', { replyCode: 312, replyText: 'NO_ROUTE', exchange, routingKey });
      writer.sendContent(message);
    } else if (!isRouted) {
      monitor.dropped('unroutable AMQP publish');
    }
    this.confirms?.add(isTaken);
    return isTaken;
  }
}

function exists(queue: Queue): boolean {
  return !queue.isDeleted;
}

function checkUserId(userId: string, user = ''): void {
  if (userId === user) return;
  throw new Refusal('PRECONDITION_FAILED', `user_id property set to '${userId}' but authenticated user was '${user}'`);
}

function checkExpiration(expiration: string): void {
  if (/^(\+?\d+|-0+)$/.test(expiration) && Number(expiration) <= MAX_TTL_MS) return;
  const expected = `expected milliseconds from 0 to ${MAX_TTL_MS}`;
  throw new Refusal('PRECONDITION_FAILED', `invalid expiration '${expiration}': ${expected}`);
}

/** The routing keys of the CC and BCC headers. */
function copyKeys(headers: FieldTable): string[] | undefined {
  if (!headers.has('CC') && !headers.has('BCC')) return undefined;
  const keys = ['CC', 'BCC'].flatMap((name) => {
    const list = headers.has(name) ? headers.get(name) : [];
    if (!isList(list)) throw new Refusal('PRECONDITION_FAILED', `invalid message: the ${name} header is not an array`);
    return list.filter((key) => typeof key === 'string');
  });
  return [...new Set(keys)];
}

/** Publisher confirms. They go out in order, one frame for each run of publishes with the same outcome. */
class Confirms {
  readonly #writer: ChannelWriter;
  #published = 0;
  #flushed = 0;
  #answered = 0;
  /** The tags since the last flush that a queue refused. */
  #refused: number[] = [];

  constructor(writer: ChannelWriter) {
    this.#writer = writer;
  }

  add(isTaken: boolean): void {
    this.#published++;
    if (!isTaken) this.#refused.push(this.#published);
  }

  /** Answers the publishes so far, once they are stored or consumed. */
  flush(): void {
    const last = this.#published;
    if (last === this.#flushed) return;
    const refused = this.#refused;
    this.#flushed = last;
    this.#refused = [];
    this.#writer.session.broker.storage.whenSafe((stored) => {
      for (const [index, tag] of stored ? refused.entries() : []) {
        if (refused[index - 1] !== tag - 1) this.#answer(tag - 1, true);
        if (refused[index + 1] !== tag + 1) this.#answer(tag, false);
      }
      this.#answer(last, stored);
    });
  }

  #answer(deliveryTag: number, isAck: boolean): void {
    if (deliveryTag <= this.#answered) return;
    const multiple = deliveryTag > this.#answered + 1;
    this.#answered = deliveryTag;
    if (isAck) this.#writer.send('basic.ack', { deliveryTag, multiple });
    else this.#writer.send('basic.nack', { deliveryTag, multiple, requeue: true });
  }
}
