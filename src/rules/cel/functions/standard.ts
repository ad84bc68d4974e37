// CEL's standard functions: conversions, sizes, optionals and time.

import { isUtf8 } from 'node:buffer';
import { fail } from '../../rule-error.js';
import { checkedInt } from '../operators.js';
import type { Definitions } from '../overloads.js';
import { spendOn } from '../steps.js';
import { Duration, dayOfYear, MILLISECOND, SECOND, Timestamp } from '../time.js';
import { bufferOf, keysOf, type Mapping, numberOf, Optional, spell, TypeName, typeOf, Uint } from '../values.js';
import { charactersOf } from './text.js';

const SIZES: Readonly<Record<string, (value: never) => number>> = {
  string: (text: string) => charactersOf(text).length,
  bytes: (bytes: Uint8Array) => bytes.length,
  list: (list: unknown[]) => list.length,
  map: (map: Mapping) => (map instanceof Map ? map.size : keysOf(map).length),
};

const TIME_FIELDS: Readonly<Record<string, (local: Date) => number>> = {
  getFullYear: (local) => local.getUTCFullYear(),
  getMonth: (local) => local.getUTCMonth(),
  getDate: (local) => local.getUTCDate(),
  getDayOfMonth: (local) => local.getUTCDate() - 1,
  getDayOfWeek: (local) => local.getUTCDay(),
  getDayOfYear: dayOfYear,
  getHours: (local) => local.getUTCHours(),
  getMinutes: (local) => local.getUTCMinutes(),
  getSeconds: (local) => local.getUTCSeconds(),
  getMilliseconds: (local) => local.getUTCMilliseconds(),
};

export const STANDARD: Definitions = {
  'dyn(dyn): dyn': same,
  'type(dyn): type': (value: unknown) => new TypeName(typeOf(value)),

  'bool(bool): bool': same,
  'bool(string): bool': (text: string) =>
    /^(1|t|true|True|TRUE)$/.test(text) || (/^(0|f|false|False|FALSE)$/.test(text) ? false : cannot('bool')),
  'int(timestamp): int': (time: Timestamp) => time.count(SECOND),
  'int(string): int': (text: string) => checkedInt(readInteger(text)),
  'int(number): int': (number: number | bigint) => checkedInt(truncate(number)),
  'uint(string): uint': (text: string) => new Uint(readInteger(text)),
  'uint(number): uint': (number: number | bigint) => new Uint(truncate(number)),
  'double(string): double': readDouble,
  'double(number): double': Number,
  'bytes(bytes): bytes': same,
  'bytes(string): bytes': (text: string) => Buffer.from(text),
  'string(bytes): string': (bytes: Uint8Array) => (isUtf8(bytes) ? bufferOf(bytes).toString() : cannot('string')),
  'string(timestamp): string': (time: Timestamp) => String(time).replace(/\.?0*Z$/, 'Z'),
  'string(dyn): string': (value: unknown) => (value === null ? undefined : (spell(value) ?? cannot('string'))),

  ...Object.fromEntries(
    Object.entries(SIZES).flatMap(([type, size]) =>
      [`size(${type}): int`, `(${type}).size(): int`].map((name) => [name, (value: never) => BigInt(size(value))]),
    ),
  ),

  'optional.of(dyn): optional': (value: unknown) => new Optional(value),
  'optional.ofNonZeroValue(dyn): optional': (value: unknown) => (isZero(value) ? Optional.NONE : new Optional(value)),
  'optional.none(): optional': () => Optional.NONE,
  '(optional).hasValue(): bool': ({ value }: Optional) => value !== undefined,
  '(optional).value(): dyn': ({ value }: Optional) => value,

  'timestamp(timestamp): timestamp': same,
  'timestamp(string, string?): timestamp': (text: string, zone?: string) =>
    /^\d{9,11}(\.\d+)?$/.test(text) ? Timestamp.ofSeconds(Number(text)) : Timestamp.parse(text, zone),
  'timestamp(number): timestamp': (seconds: number | bigint) => Timestamp.ofSeconds(Number(seconds)),
  'timestampMillis(number): timestamp': (ms: number | bigint) => new Timestamp(truncate(ms) * MILLISECOND),
  'timestampNanos(int): timestamp': (nanos: bigint) => new Timestamp(nanos),
  '(timestamp).unixMillis(): int': (time: Timestamp) => time.count(MILLISECOND),
  '(timestamp).unixNanos(): int': (time: Timestamp) => checkedInt(time.nanos),
  '(timestamp).format(string, string?): string': (time: Timestamp, layout: string, zone?: string) =>
    time.format(layout, zone),
  ...Object.fromEntries(
    Object.entries(TIME_FIELDS).map(([name, read]) => [
      `(timestamp).${name}(string?): int`,
      (time: Timestamp, zone?: string) => BigInt(read(time.localTo(zone))),
    ]),
  ),

  'duration(duration): duration': same,
  'duration(string): duration': Duration.parse,
  '(duration).getHours(): int': ({ nanos }: Duration) => nanos / (3600n * SECOND),
  '(duration).getMinutes(): int': ({ nanos }: Duration) => nanos / (60n * SECOND),
  '(duration).getSeconds(): int': ({ nanos }: Duration) => nanos / SECOND,
  '(duration).getMilliseconds(): int': ({ nanos }: Duration) => nanos / MILLISECOND,
};

function same(value: unknown): unknown {
  return value;
}

function cannot(type: string): never {
  return fail(`the value cannot be converted to ${type}`);
}

function truncate(number: number | bigint): bigint {
  if (typeof number === 'bigint') return number;
  return Number.isFinite(number) ? BigInt(Math.trunc(number)) : fail('integer overflow');
}

function readInteger(text: string): bigint {
  return truncate(numberOf(text) ?? cannot('an integer'));
}

function readDouble(text: string): number {
  spendOn(text);
  if (/^nan$/i.test(text)) return Number.NaN;
  const number = text.trim() === '' ? Number.NaN : Number(text.replace(/^([-+]?)inf(inity)?$/i, '$1Infinity'));
  return Number.isNaN(number) ? cannot('double') : number;
}

function isZero(value: unknown): boolean {
  const size = SIZES[typeOf(value)];
  if (size) return size(value as never) === 0;
  return !value || (value instanceof Uint && !value.value) || (value instanceof Duration && !value.nanos);
}
