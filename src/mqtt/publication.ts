import { ByteReader } from '../message/byte-reader.js';
import { ByteWriter } from '../message/byte-writer.js';
import type { Device, DeviceProperties, DevicePublish } from '../message/device-publish.js';
import { Message } from '../message/message.js';
import { writeString } from './wire/fields.js';
import { decodeForwarded, encodeForwarded, type Pair } from './wire/properties.js';
import { NO_BYTES, type QoS } from './wire/protocol.js';

/** Where a command came from, so that it can still be dead-lettered after it has left its queue. */
export interface Origin {
  readonly queue: string;
  /** Its body is the payload, unless the rule has made a new one. */
  readonly message: Message;
}

/** The shared subscription that a copy is for, so that it can go on when its member fails. */
export interface Share {
  /** `$share/group/filter`. */
  readonly name: string;
  /** A command has none. */
  readonly publisher: Device | undefined;
}

/** An MQTT message on its way to subscribers. */
export interface Publication {
  readonly topic: string;
  readonly payload: Buffer;
  readonly qos: QoS;
  readonly retain: boolean;
  /** Encoded MQTT 5 properties: see `Properties.forwarded`. */
  readonly properties: Buffer;
  /** `Infinity` if it never expires. */
  readonly expiresAt: number;
  /** Of the subscriptions that it matched. */
  readonly identifiers: readonly number[];
  readonly origin: Origin | undefined;
  readonly share?: Share | undefined;
}

export const NO_IDENTIFIERS: readonly number[] = [];

/** A message of the gateway's own, with no properties. */
export function plainPublication(topic: string, payload: Buffer, qos: QoS = 0): Publication {
  const plain = { properties: NO_BYTES, expiresAt: Infinity, identifiers: NO_IDENTIFIERS, origin: undefined };
  return { topic, payload, qos, retain: false, ...plain };
}

/** The copy that one subscriber gets. */
export function addressed(
  source: Publication,
  qos: QoS,
  retain: boolean,
  identifiers: readonly number[],
  share?: Share,
): Publication {
  const { topic, payload, properties, expiresAt, origin } = source;
  return {
    topic,
    payload,
    qos: qos < source.qos ? qos : source.qos,
    retain,
    properties,
    expiresAt,
    identifiers,
    origin,
    share,
  };
}

/** All of it that a client can make large. */
export function sizeOfPublication({ topic, payload, properties, origin }: Publication): number {
  return topic.length + payload.length + properties.length + (origin ? originBytes(origin, payload) : 0);
}

function originBytes({ message }: Origin, payload: Buffer): number {
  return message.bodySize === payload.length ? message.headSize : message.size;
}

/** The `properties` of a publish whose packet is no longer at hand. */
function forwardedOf(properties: DeviceProperties = {}): Buffer {
  const pairs = Object.entries(properties.userProperties ?? {}).flatMap(([name, values]) =>
    [values].flat().map((value): Pair => [name, value]),
  );
  return encodeForwarded(properties, pairs);
}

export function publicationOf(
  publish: DevicePublish,
  now: number,
  forwarded = forwardedOf(publish.properties),
): Publication {
  const { topic, payload, qos, retain } = publish;
  const expiresAt = now + (publish.properties?.messageExpiryInterval ?? Infinity) * 1000;
  return {
    topic,
    payload,
    qos,
    retain,
    properties: forwarded,
    expiresAt,
    identifiers: NO_IDENTIFIERS,
    origin: undefined,
  };
}

/** The way back, with the time that it has left. */
export function publishOf(publication: Publication, client: Device | undefined, now: number): DevicePublish {
  const { topic, payload, qos, retain, expiresAt } = publication;
  let properties = decodeForwarded(publication.properties);
  if (expiresAt !== Infinity)
    properties = { ...properties, messageExpiryInterval: Math.max(Math.ceil((expiresAt - now) / 1000), 0) };
  return {
    client: client ?? { id: '', username: undefined },
    topic,
    payload,
    qos,
    retain,
    properties,
    reply: undefined,
  };
}

const Flag = { RETAIN: 1, RESHAPED: 2 } as const;

const slab = new ByteWriter(64 * 1024);

/**
 * The stored form. `note` is any JSON that the caller wants back.
 *
 *     qos u8, flags u8, expiresAt f64, topic, properties, note, identifier count u32, identifiers u32...,
 *     origin queue, origin message up to its body, its body if RESHAPED, payload
 *
 * The topic has a 16-bit size, the queue an 8-bit one, and the other fields before the payload a 32-bit one.
 */
export function writePublication(out: ByteWriter, publication: Publication, note: unknown, withPayload = true): void {
  const { identifiers, origin, payload } = publication;
  const body = origin?.message.body ?? payload;
  const isReshaped = body !== payload && !body.equals(payload);
  out.u8(publication.qos);
  out.u8((publication.retain ? Flag.RETAIN : 0) | (isReshaped ? Flag.RESHAPED : 0));
  out.f64(publication.expiresAt);
  writeString(out, publication.topic);
  out.longString(publication.properties);
  out.longString(note === undefined ? '' : JSON.stringify(note));
  out.u32(identifiers.length);
  for (const identifier of identifiers) out.u32(identifier);
  out.shortString(origin?.queue ?? '');
  const head = out.beginSized();
  if (origin) out.append(origin.message.head);
  out.endSized(head);
  if (isReshaped) out.longString(body);
  if (withPayload) out.append(payload);
}

export function encodePublication(publication: Publication, note: unknown): Buffer {
  writePublication(slab, publication, note);
  return slab.take();
}

export function decodePublication<Note>(bytes: Buffer): Publication & { readonly note: Note | undefined } {
  const input = new ByteReader(bytes);
  const qos = input.u8() as QoS;
  const flags = input.u8();
  const retain = (flags & Flag.RETAIN) > 0;
  const expiresAt = input.f64();
  const topic = input.text(input.u16());
  const properties = input.slice(input.u32());
  const json = input.text(input.u32());
  const identifiers = Array.from({ length: input.u32() }, () => input.u32());
  const queue = input.shortString();
  const start = input.skip(input.u32());
  const headEnd = input.position;
  const body = flags & Flag.RESHAPED ? input.slice(input.u32()) : undefined;
  const payload = input.slice(input.remaining);
  const origin = queue === '' ? undefined : { queue, message: new Message(bytes, start, headEnd, body ?? payload) };
  const note = json === '' ? undefined : JSON.parse(json);
  return { topic, payload, qos, retain, properties, expiresAt, identifiers, origin, note };
}
