// What an AMQP consumer sees of an MQTT publish.

import { ByteWriter, TooLongError } from '../message/byte-writer.js';
import { toCorrelationId } from '../message/correlation-id.js';
import type { DevicePublish } from '../message/device-publish.js';
import { type FieldSource, writeField } from '../message/field-table.js';
import type { FieldValue } from '../message/field-value.js';
import { Message } from '../message/message.js';
import { MAX_TTL_MS } from '../message/properties.js';
import type { Arrival } from './arrival.js';
import { RuleError } from './rule-error.js';
import type { Body } from './shape.js';

/** amqplib encodes at most 64 KiB of properties. The rest is room for `x-death` and `causeway-reason`. */
export const MAX_PROPERTY_BYTES = 60_000;

/** Headers that brokers and consumers trust. Some consumers fold case, so ours are reserved in any case. */
export const GATEWAY_HEADER = /^(mqtt|causeway)-/i;
const BROKER_HEADER = /^(x-|B?CC$)/;

/** Where a message goes, and what its rule adds to it. */
export interface Address {
  readonly exchange: string;
  readonly routingKey: string;
  readonly priority: number | undefined;
  readonly contentType: string | undefined;
  /** A device cannot set these, even where the rule has no value for one. */
  readonly headerNames: readonly string[];
  readonly headerValues: readonly (FieldValue | undefined)[];
  /** Takes the place of the payload. */
  readonly body?: Body | undefined;
  /** By default, whether the QoS is above 0. */
  readonly isPersistent?: boolean | undefined;
  readonly messageId?: string | undefined;
}

const TOPIC = textFieldStart('mqtt-topic');
const CLIENT_ID = textFieldStart('mqtt-client-id');
const USERNAME = textFieldStart('mqtt-username');

/** A field's name and type tag, encoded once. */
function textFieldStart(name: string): Buffer {
  const out = new ByteWriter();
  writeField(out, name, '');
  return out.take().subarray(0, -4);
}

class Headers implements FieldSource {
  constructor(
    readonly publish: DevicePublish,
    readonly address: Address,
  ) {}

  writeFields(out: ByteWriter): void {
    const { topic, client, retain, properties } = this.publish;
    const { headerNames, headerValues } = this.address;
    out.append(TOPIC);
    out.longString(topic);
    out.append(CLIENT_ID);
    out.longString(client.id);
    if (client.username !== undefined) {
      out.append(USERNAME);
      out.longString(client.username);
    }
    if (client.bridge !== undefined) writeField(out, 'mqtt-bridge', client.bridge);
    if (retain) writeField(out, 'mqtt-retain', true);
    for (let index = 0; index < headerNames.length; index++) {
      const value = headerValues[index];
      if (value !== undefined) writeField(out, headerNames[index] as string, value);
    }
    const pairs = properties?.userProperties;
    for (const name in pairs) {
      if (isUserHeader(name) && !headerNames.includes(name)) writeField(out, name, pairs[name] as FieldValue);
    }
  }
}

function isUserHeader(name: string): boolean {
  return !GATEWAY_HEADER.test(name) && !BROKER_HEADER.test(name);
}

/** @throws RuleError if the key or the properties do not fit AMQP. */
export function toMessage(arrival: Arrival, address: Address, publish = arrival.publish): Message {
  const { properties, reply } = publish;
  const { body } = address;
  const expiry = properties?.messageExpiryInterval;
  const correlationData = properties?.correlationData;
  const keyBytes = address.routingKey.length > 85 ? Buffer.byteLength(address.routingKey) : 0;
  if (keyBytes > 255) throw new RuleError(`the routing key takes ${keyBytes} bytes, and AMQP allows 255`);
  let message: Message;
  try {
    message = Message.of(
      address.exchange,
      address.routingKey,
      {
        contentType: address.contentType ?? (body ?? properties)?.contentType,
        contentEncoding: body?.contentEncoding,
        headers: new Headers(publish, address),
        deliveryMode: (address.isPersistent ?? publish.qos > 0) ? 2 : 1,
        priority: address.priority,
        correlationId: reply?.correlationId ?? (correlationData && toCorrelationId(correlationData)),
        replyTo: reply?.replyTo,
        expiration: expiry === undefined ? undefined : String(Math.min(expiry * 1000, MAX_TTL_MS)),
        messageId: address.messageId ?? arrival.nextMessageId(),
        timestamp: arrival.timestamp,
      },
      body ? body.bytes : publish.payload,
    );
  } catch (error) {
    throw error instanceof TooLongError
      ? new RuleError(`a property or header name is too long: ${error.message}`)
      : error;
  }
  const size = message.propertiesSize;
  if (size <= MAX_PROPERTY_BYTES) return message;
  throw new RuleError(`the properties and headers take ${size} bytes, and at most ${MAX_PROPERTY_BYTES} fit`);
}
