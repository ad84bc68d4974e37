import type { Message as AmqplibMessage, Options } from 'amqplib';
import type { Broker } from '../broker/broker.js';
import { toCorrelationId } from '../message/correlation-id.js';
import { Message } from '../message/message.js';
import { MAX_TTL_MS } from '../message/properties.js';
import { fromAmqplibTable, toAmqplibHeaders } from './amqplib-table.js';

/** `ttlMs` is what remains of the message's time to live, and `login` the user that publishes it. */
export function publishOptions(message: Message, ttlMs: number, login: string | undefined): Options.Publish {
  const { properties } = message;
  const { userId } = properties;
  let headers = properties.headers && toAmqplibHeaders(properties.headers);
  // RabbitMQ refuses a user_id that is not the publisher's own.
  if (userId !== undefined && userId !== login) headers = { ...headers, 'causeway-user-id': userId };
  return {
    mandatory: true,
    contentType: properties.contentType,
    contentEncoding: properties.contentEncoding,
    headers,
    deliveryMode: properties.deliveryMode,
    priority: properties.priority,
    correlationId: idToText(properties.correlationId),
    replyTo: properties.replyTo,
    expiration: ttlMs === Infinity ? undefined : Math.min(Math.max(Math.ceil(ttlMs), 0), MAX_TTL_MS),
    messageId: idToText(properties.messageId),
    timestamp: properties.timestamp,
    type: properties.type,
    userId: userId === login ? userId : undefined,
    appId: properties.appId,
  } as Options.Publish;
}

/** A message from RabbitMQ. If the gateway cannot hold its properties, its body is set aside and nothing is returned. */
export function receive(broker: Broker, { fields, properties, content }: AmqplibMessage): Message | undefined {
  try {
    const headers = properties.headers && fromAmqplibTable(properties.headers, broker.monitor.limits.nesting);
    return Message.of(fields.exchange, fields.routingKey, { ...properties, headers }, content);
  } catch (error) {
    const reason = `its properties from the upstream were dropped: ${(error as Error).message}`;
    const origin = { 'causeway-exchange': fields.exchange, 'causeway-routing-key': fields.routingKey };
    const message = Message.of('', '', {}, content).withHeaders(origin);
    broker.setAside.keep({ message, to: { kind: 'nowhere' }, reason, expiresAt: Infinity });
    return undefined;
  }
}

/** amqplib takes an id only as text. */
export function idToText(id: string | Buffer | undefined): string | undefined {
  return typeof id === 'object' ? toCorrelationId(id) : id;
}
