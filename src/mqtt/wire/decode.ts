// Every packet from a client but PUBLISH, read strictly. Each function takes the packet's body.

import { type ByteReader, MalformedError } from '../../message/byte-reader.js';
import { isTopic } from '../../topic/filter.js';
import { expectEnd, readBinary, readPacketId, readString } from './fields.js';
import { ALLOWED, NO_PROPERTIES, type Properties, readProperties } from './properties.js';
import { Header, NEVER_EXPIRES, ProtocolError, type QoS, Reason } from './protocol.js';

/** The reason codes that MQTT 5 defines for each packet. */
const PUBACK_CODES = [0x00, 0x10, 0x80, 0x83, 0x87, 0x90, 0x91, 0x97, 0x99];
const PUBREL_CODES = [0x00, 0x92];
const DISCONNECT_CODES = [
  0x00, 0x04, 0x80, 0x81, 0x82, 0x83, 0x87, 0x89, 0x8b, 0x8c, 0x8d, 0x8e, 0x8f, 0x90, 0x93, 0x94, 0x95, 0x96, 0x97,
  0x98, 0x99, 0x9a, 0x9b, 0x9c, 0x9d, 0x9e, 0x9f, 0xa0, 0xa1, 0xa2,
];

export interface Protocol {
  /** 3 for MQTT 3.1, 4 for 3.1.1, and 5. */
  readonly version: number;
  /** A Mosquitto bridge sets the top bit of the version, to get No Local and Retain As Published. */
  readonly isBridge: boolean;
}

/** A PUBLISH, or the will in a CONNECT. */
export interface Publish {
  readonly topic: string;
  readonly payload: Buffer;
  readonly qos: QoS;
  readonly retain: boolean;
  readonly properties: Properties;
}

export interface Connect {
  readonly clientId: string;
  readonly isCleanStart: boolean;
  readonly keepAliveSeconds: number;
  readonly expirySeconds: number;
  readonly properties: Properties;
  readonly username: string | undefined;
  readonly password: Buffer | undefined;
  will: Publish | undefined;
}

/** One filter of a SUBSCRIBE. It is stored under these names. */
export interface FilterRequest {
  /** The filter, with its `$share/group/` if it has one. */
  readonly topic: string;
  readonly qos: QoS;
  /** No Local. */
  readonly nl?: boolean;
  /** Retain As Published. */
  readonly rap?: boolean;
  /** Retain Handling: retained messages are sent always (0), to a new subscription only (1), or never (2). */
  readonly rh?: number;
  readonly subscriptionIdentifier?: number | undefined;
}

/** The start of a CONNECT, which decides how even a refusal is written. */
export function readProtocol(input: ByteReader): Protocol {
  const name = readString(input);
  if (name !== 'MQTT' && name !== 'MQIsdp') throw new MalformedError('the protocol is not MQTT');
  const level = input.u8();
  const version = level & 0x7f;
  if (version < 3 || version > (name === 'MQTT' ? 5 : 4)) {
    throw new ProtocolError(`${name} has no level ${level}`, Reason.unsupportedVersion);
  }
  return { version, isBridge: level !== version };
}

/** Flags, from the top: user name, password, will retain, will QoS (2 bits), will, clean start, reserved. */
export function readConnect(header: number, input: ByteReader, { version }: Protocol): Connect {
  const flags = input.u8();
  const hasWill = (flags & 0x04) !== 0;
  if (version > 3 && (header !== Header.connect || flags & 0x01 || (!hasWill && flags & 0x38))) {
    throw new MalformedError('the CONNECT has flags that are reserved or contradict each other');
  }
  const isCleanStart = (flags & 0x02) !== 0;
  const keepAliveSeconds = input.u16();
  const properties = version === 5 ? readProperties(input, ALLOWED.connect) : NO_PROPERTIES;
  const expirySeconds = version === 5 || isCleanStart ? (properties.sessionExpiryInterval ?? 0) : NEVER_EXPIRES;
  const clientId = readString(input);
  const will = hasWill ? readWill(input, flags, version) : undefined;
  // In MQTT 3.1 the packet's length overrules these two flags.
  const has = (flag: number): boolean => (flags & flag) !== 0 && (version > 3 || input.remaining > 0);
  const username = has(0x80) ? readString(input) : undefined;
  const password = has(0x40) ? readBinary(input) : undefined;
  expectEnd(input);
  // [MQTT-3.1.3-8]
  if (version < 5 && clientId === '' && !isCleanStart) {
    throw new ProtocolError('a persistent session needs a client id', Reason.clientIdNotValid);
  }
  if (properties.authenticationMethod !== undefined) {
    throw new ProtocolError('enhanced authentication is not supported', Reason.badAuthenticationMethod);
  }
  if (properties.authenticationData) throw new ProtocolError('there is Authentication Data but no method');
  return { clientId, isCleanStart, keepAliveSeconds, expirySeconds, properties, username, password, will };
}

function readWill(input: ByteReader, flags: number, version: number): Publish {
  const properties = version === 5 ? readProperties(input, ALLOWED.will) : NO_PROPERTIES;
  const topic = readString(input);
  if (!isTopic(topic)) throw new ProtocolError('the will topic is empty or holds a wildcard', Reason.topicInvalid);
  return { topic, payload: readBinary(input), qos: qosOf(flags >> 3), retain: (flags & 0x20) !== 0, properties };
}

/** From the two lowest bits. */
export function qosOf(bits: number): QoS {
  if ((bits & 3) === 3) throw new MalformedError('there is no QoS 3');
  return (bits & 3) as QoS;
}

/** The filters are read as they are asked for, so that a caller can stop at its limit. */
export function readSubscribe(input: ByteReader, protocol: Protocol): { id: number; filters: Iterable<FilterRequest> } {
  const id = readPacketId(input);
  const { version, isBridge } = protocol;
  const { subscriptionIdentifier } = version === 5 ? readProperties(input, ALLOWED.subscribe) : NO_PROPERTIES;
  const filters = readEach(input, () => {
    const topic = readString(input);
    const options = version === 3 ? input.u8() & 3 : input.u8();
    const rh = options >> 4;
    if (version === 5 ? rh > 2 : options > 3) throw new MalformedError('a subscription has unknown options');
    const nl = isBridge || (options & 0x04) !== 0;
    const rap = isBridge || (options & 0x08) !== 0;
    return { topic, qos: qosOf(options), nl, rap, rh, subscriptionIdentifier };
  });
  return { id, filters };
}

export function readUnsubscribe(input: ByteReader, { version }: Protocol): { id: number; filters: Iterable<string> } {
  const id = readPacketId(input);
  if (version === 5) readProperties(input, ALLOWED.unsubscribe);
  return { id, filters: readEach(input, () => readString(input)) };
}

/** [MQTT-3.8.3-2] [MQTT-3.10.3-2] There is at least one. */
function* readEach<T>(input: ByteReader, read: () => T): Generator<T> {
  do yield read();
  while (input.remaining > 0);
}

/** What follows the packet identifier of a PUBACK, PUBREC, PUBREL or PUBCOMP. Returns the reason code. */
export function readOutcome(header: number, input: ByteReader, { version }: Protocol): number {
  const code = readCode(input, version, header < Header.pubrel ? PUBACK_CODES : PUBREL_CODES);
  if (version === 5 && input.remaining > 0) readProperties(input, ALLOWED.acknowledgement);
  expectEnd(input);
  return code;
}

export function readDisconnect(input: ByteReader, { version }: Protocol): { code: number; properties: Properties } {
  const code = readCode(input, version, DISCONNECT_CODES);
  const properties = version === 5 && input.remaining > 0 ? readProperties(input, ALLOWED.disconnect) : NO_PROPERTIES;
  expectEnd(input);
  return { code, properties };
}

function readCode(input: ByteReader, version: number, defined: readonly number[]): number {
  if (version < 5 || input.remaining === 0) return Reason.success;
  const code = input.u8();
  if (!defined.includes(code)) throw new ProtocolError(`0x${code.toString(16)} is no reason code of this packet`);
  return code;
}
