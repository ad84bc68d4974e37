import type { Message as AmqplibMessage } from 'amqplib';
import type { Delivery } from '../broker/delivery.js';
import { MAX_TABLE_DEPTH } from '../message/field-table.js';
import { type FieldTable, NO_FIELDS, toJson } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import { idToText, publishOptions } from './amqplib-message.js';
import { fromAmqplibTable } from './amqplib-table.js';
import { type PublishChannel, unlessClosing } from './dial.js';

/** Room in a header frame for its framing, and for what `publishOptions` adds. */
const HEADER_MARGIN_BYTES = 512;

/** A message on its way up. */
export interface InFlight {
  readonly delivery: Delivery;
  readonly message: Message;
  /** RabbitMQ has nacked it before. */
  wasNacked: boolean;
}

export interface Outcomes {
  confirmed(sent: InFlight, isReturned: boolean): void;
  nacked(sent: InFlight): void;
  /** A message came back too changed to tell which one it was. That one is going to be confirmed. */
  returnedUnmatched(returned: AmqplibMessage): void;
  /** `error` is set if RabbitMQ closed the channel itself. */
  closed(unconfirmed: InFlight[], error: Error | undefined): void;
}

/** One confirm channel to one exchange. It tells what became of each message. */
export class Publisher {
  readonly #opened: PublishChannel;
  readonly #exchange: string;
  readonly #outcomes: Outcomes;
  /** By delivery tag, and so in order of publishing. */
  readonly #unconfirmed = new Map<number, InFlight>();
  readonly #returned = new Set<number>();
  #isClosed = false;
  #lastTag = 0;
  /** No message before this one can still be returned: returns are in order, and each precedes its confirm. */
  #nextReturn = 1;

  constructor(opened: PublishChannel, exchange: string, outcomes: Outcomes) {
    const { channel } = opened;
    this.#opened = opened;
    this.#exchange = exchange;
    this.#outcomes = outcomes;
    let error: Error | undefined;
    channel.on('error', (cause) => {
      error = cause;
    });
    channel.on('return', (returned) => this.#onReturn(returned));
    // Ahead of amqplib's own listener, which fails every unconfirmed message as a nack would.
    channel.prependListener('close', () => {
      if (!this.#isClosed) outcomes.closed(this.#abandon(), error);
    });
  }

  get isIdle(): boolean {
    return this.#unconfirmed.size === 0;
  }

  /** @throws if the message cannot be encoded. Nothing has been sent then. */
  publish(sent: InFlight, ttlMs: number): void {
    const { message } = sent;
    const { channel, frameBytes, login } = this.#opened;
    // RabbitMQ would close the whole connection.
    if (message.headSize + HEADER_MARGIN_BYTES > frameBytes) {
      throw new RangeError(`its properties do not fit a frame of ${frameBytes} bytes`);
    }
    const tag = this.#lastTag + 1;
    const options = publishOptions(message, ttlMs, login);
    unlessClosing(() =>
      channel.publish(this.#exchange, message.routingKey, message.body, options, (nack) => this.#settle(tag, nack)),
    );
    this.#lastTag = tag;
    this.#unconfirmed.set(tag, sent);
  }

  /** Returns the unconfirmed messages. No outcome follows. */
  close(): InFlight[] {
    this.#opened.channel.close().catch(() => {});
    return this.#abandon();
  }

  #abandon(): InFlight[] {
    this.#isClosed = true;
    const pending = [...this.#unconfirmed.values()];
    this.#unconfirmed.clear();
    return pending;
  }

  #settle(tag: number, nack: unknown): void {
    const sent = this.#unconfirmed.get(tag);
    if (!sent) return;
    this.#unconfirmed.delete(tag);
    while (this.#nextReturn <= this.#lastTag && !this.#unconfirmed.has(this.#nextReturn)) this.#nextReturn++;
    const isReturned = this.#returned.size > 0 && this.#returned.delete(tag);
    if (nack) this.#outcomes.nacked(sent);
    else this.#outcomes.confirmed(sent, isReturned);
  }

  /** A return carries no tag, and a message need not have an id of its own. Equal messages are routed alike. */
  #onReturn(returned: AmqplibMessage): void {
    for (let tag = this.#nextReturn; tag <= this.#lastTag; tag++) {
      const sent = this.#unconfirmed.get(tag);
      if (!sent || !isSame(sent.message, returned)) continue;
      this.#returned.add(tag);
      this.#nextReturn = tag + 1;
      return;
    }
    this.#outcomes.returnedUnmatched(returned);
  }
}

function isSame(sent: Message, { fields, properties, content }: AmqplibMessage): boolean {
  if (idToText(sent.properties.messageId) !== properties.messageId) return false;
  if (sent.routingKey !== fields.routingKey || !content.equals(sent.body)) return false;
  const headers = fromAmqplibTable(properties.headers ?? {}, MAX_TABLE_DEPTH);
  headers.delete('causeway-user-id');
  return canonicalText(headers) === canonicalText(sent.properties.headers ?? NO_FIELDS);
}

/** amqplib decodes every kind of number alike, and RabbitMQ may sort the names. */
function canonicalText(headers: FieldTable): string {
  return [...headers]
    .map((field) => JSON.stringify(toJson(field)))
    .sort()
    .join();
}
