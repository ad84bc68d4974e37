// The basic class's property list: 16 flag bits, then the value of each flagged property, highest bit first.
// Both directions are spelled out, because a loop over a table of names is several times slower.

import type { ByteReader } from './byte-reader.js';
import type { ByteWriter } from './byte-writer.js';
import { type FieldSource, readTable, writeTable } from './field-table.js';
import type { FieldTable } from './field-value.js';

/** RabbitMQ's bound on `expiration`, and on every other time to live: ten years. */
export const MAX_TTL_MS = 315_360_000_000;

export interface Properties<Headers = FieldTable> {
  readonly contentType?: string | undefined;
  readonly contentEncoding?: string | undefined;
  readonly headers?: Headers | undefined;
  readonly deliveryMode?: number | undefined;
  readonly priority?: number | undefined;
  /** A buffer where it is not UTF-8. */
  readonly correlationId?: string | Buffer | undefined;
  readonly replyTo?: string | undefined;
  /** Milliseconds, in decimal digits. */
  readonly expiration?: string | undefined;
  /** A buffer where it is not UTF-8. */
  readonly messageId?: string | Buffer | undefined;
  /** Seconds since 1970. */
  readonly timestamp?: number | undefined;
  readonly type?: string | undefined;
  readonly userId?: string | undefined;
  readonly appId?: string | undefined;
  readonly clusterId?: string | undefined;
}

export type NewProperties = Properties<FieldTable | FieldSource>;

export function readProperties(input: ByteReader, maxDepth?: number): Properties {
  const flags = input.u16();
  return {
    contentType: flags & 0x8000 ? input.shortString() : undefined,
    contentEncoding: flags & 0x4000 ? input.shortString() : undefined,
    headers: flags & 0x2000 ? readTable(input, maxDepth) : undefined,
    deliveryMode: flags & 0x1000 ? input.u8() : undefined,
    priority: flags & 0x0800 ? input.u8() : undefined,
    correlationId: flags & 0x0400 ? input.textOrBytes(input.u8()) : undefined,
    replyTo: flags & 0x0200 ? input.shortString() : undefined,
    expiration: flags & 0x0100 ? input.shortString() : undefined,
    messageId: flags & 0x0080 ? input.textOrBytes(input.u8()) : undefined,
    timestamp: flags & 0x0040 ? input.u64() : undefined,
    type: flags & 0x0020 ? input.shortString() : undefined,
    userId: flags & 0x0010 ? input.shortString() : undefined,
    appId: flags & 0x0008 ? input.shortString() : undefined,
    clusterId: flags & 0x0004 ? input.shortString() : undefined,
  };
}

export function writeProperties(out: ByteWriter, properties: NewProperties): void {
  const position = out.length;
  out.u16(0);
  const flags =
    short(out, properties.contentType, 0x8000) |
    short(out, properties.contentEncoding, 0x4000) |
    table(out, properties.headers, 0x2000) |
    octet(out, properties.deliveryMode, 0x1000) |
    octet(out, properties.priority, 0x0800) |
    short(out, properties.correlationId, 0x0400) |
    short(out, properties.replyTo, 0x0200) |
    short(out, properties.expiration, 0x0100) |
    short(out, properties.messageId, 0x0080) |
    longLong(out, properties.timestamp, 0x0040) |
    short(out, properties.type, 0x0020) |
    short(out, properties.userId, 0x0010) |
    short(out, properties.appId, 0x0008) |
    short(out, properties.clusterId, 0x0004);
  out.bytes[out.start + position] = flags >>> 8;
  out.bytes[out.start + position + 1] = flags;
}

/** The bytes of the timestamp in an encoded list of these properties, which must have one. */
export function timestampIn(list: Buffer, { type, userId, appId, clusterId }: Properties): Buffer {
  let end = list.length;
  for (const later of [type, userId, appId, clusterId]) if (later !== undefined) end -= 1 + Buffer.byteLength(later);
  return list.subarray(end - 8, end);
}

function short(out: ByteWriter, value: string | Buffer | undefined, flag: number): number {
  if (value === undefined) return 0;
  out.shortString(value);
  return flag;
}

function table(out: ByteWriter, value: FieldTable | FieldSource | undefined, flag: number): number {
  if (value === undefined) return 0;
  writeTable(out, value);
  return flag;
}

function octet(out: ByteWriter, value: number | undefined, flag: number): number {
  if (value === undefined) return 0;
  out.u8(value);
  return flag;
}

function longLong(out: ByteWriter, value: number | undefined, flag: number): number {
  if (value === undefined) return 0;
  out.u64(value);
  return flag;
}

/** Cuts between characters. */
export function shortened(text: string, maxBytes: number): string {
  if (text.length * 3 <= maxBytes) return text;
  return text.slice(0, new TextEncoder().encodeInto(text, Buffer.allocUnsafe(maxBytes)).read);
}
