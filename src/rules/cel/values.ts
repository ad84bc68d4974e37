// The values of expressions. CEL's int is a bigint and its double a number; bytes are a Uint8Array, a list is an array,
// and a map is a Map or a plain object. `undefined` is a missing field: it passes through every operator, unthrown.
//
// Decoders give each number as a double, as JSON has it, and an integer that a double would round as a bigint.

import { fail } from '../rule-error.js';
import { spend, spendOn } from './steps.js';
import { Duration, Timestamp } from './time.js';

/** `dyn` stands for any, where the type depends on the message. */
export type Type =
  | 'dyn'
  | 'null'
  | 'bool'
  | 'int'
  | 'uint'
  | 'double'
  | 'string'
  | 'bytes'
  | 'list'
  | 'map'
  | 'timestamp'
  | 'duration'
  | 'optional'
  | 'type';

export type Mapping = ReadonlyMap<unknown, unknown> | Readonly<Record<string, unknown>>;

export class Uint {
  /** @throws RuleError */
  constructor(readonly value: bigint) {
    if (BigInt.asUintN(64, value) !== value) fail('unsigned integer overflow');
  }

  toString(): string {
    return String(this.value);
  }
}

/** What `.?` gives. It is empty if its value is `undefined`. */
export class Optional {
  static readonly NONE = new Optional(undefined);

  constructor(readonly value: unknown) {}
}

/** What `type()` gives. */
export class TypeName {
  constructor(readonly type: Type) {}
}

const DECIMAL = /^\s*[-+]?(?:(\d{1,40})|(?:\d+\.\d*|\.?\d+)(?:e[-+]?\d+)?)\s*$/i;

/** The longest text that may spell a number. */
const MAX_NUMBER_LENGTH = 400;

export function typeOf(value: unknown): Type {
  if (typeof value === 'string') return 'string';
  if (typeof value === 'number') return 'double';
  if (typeof value === 'bigint') return 'int';
  if (typeof value === 'boolean') return 'bool';
  if (value === null || value === undefined) return 'null';
  if (Array.isArray(value)) return 'list';
  if (isMapping(value)) return 'map';
  if (value instanceof Uint8Array) return 'bytes';
  if (value instanceof Timestamp) return 'timestamp';
  if (value instanceof Duration) return 'duration';
  return value instanceof Uint ? 'uint' : value instanceof Optional ? 'optional' : 'type';
}

export function isNumeric(type: Type): boolean {
  return type === 'int' || type === 'double' || type === 'uint';
}

export function isRecord(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

export function isMapping(value: unknown): value is Mapping {
  return isRecord(value) || value instanceof Map;
}

export function keysOf(map: Mapping): unknown[] {
  const keys = map instanceof Map ? [...map.keys()] : Object.keys(map);
  // Listing the names of a large object is slow.
  spend(keys.length * 8);
  return keys;
}

/** A key as a `Map` holds it: 1, 1u and 1.0 are one key. */
export function toKey(key: unknown): unknown {
  return key instanceof Uint ? key.value : Number.isInteger(key) ? BigInt(key as number) : key;
}

/** A number also finds the key that spells it, since the keys of JSON and CSV are always text. */
export function lookUp(map: Mapping, key: unknown): unknown {
  if (typeof key === 'object' && !(key instanceof Uint)) return undefined;
  if (!(map instanceof Map)) {
    const name = String(key);
    return Object.hasOwn(map, name) ? (map as Record<string, unknown>)[name] : undefined;
  }
  const value = map.get(typeof key === 'string' ? key : toKey(key));
  return value === undefined && isNumeric(typeOf(key)) ? map.get(String(key)) : value;
}

/** An integer as decoders give it. */
export function fromInteger(value: bigint): number | bigint {
  const number = Number(value);
  return Number.isSafeInteger(number) ? number : value;
}

/** The value of a number of any type, or of text that spells one in decimal. */
export function numberOf(value: unknown): number | bigint | undefined {
  if (typeof value === 'number' || typeof value === 'bigint') return value;
  if (typeof value !== 'string') return value instanceof Uint ? value.value : undefined;
  const match = value.length <= MAX_NUMBER_LENGTH ? DECIMAL.exec(value) : null;
  if (!match) return undefined;
  return match[1] !== undefined && match[1].length > 15 ? fromInteger(BigInt(value)) : Number(value);
}

export function bufferOf(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** A value as it stands in text, where it has a spelling. */
export function spell(value: unknown): string | undefined {
  const isSpelt = value instanceof Uint || value instanceof Timestamp || value instanceof Duration;
  return typeof value !== 'object' || isSpelt ? String(value) : undefined;
}

/** Numbers are equal by value whatever their types, and to text that spells them. */
export function equals(a: unknown, b: unknown): boolean {
  if (typeof a === 'string' && typeof b === 'string') {
    if (a.length > 256 && a.length === b.length) spendOn(a);
    return a === b;
  }
  if (a === b) return true;
  const type = typeOf(a);
  const other = typeOf(b);
  if (isNumeric(type) || isNumeric(other)) return compare(a, b) === 0;
  if (type !== other) return false;
  if (Array.isArray(a)) {
    const list = b as unknown[];
    if (a.length !== list.length) return false;
    spend(a.length * 2);
    return a.every((item, index) => equals(item, list[index]));
  }
  if (isMapping(a)) {
    const keys = keysOf(a);
    const isSame = (key: unknown): boolean => {
      const value = lookUp(b as Mapping, key);
      return value !== undefined && equals(lookUp(a, key), value);
    };
    return keys.length === keysOf(b as Mapping).length && keys.every(isSame);
  }
  if (a instanceof TypeName) return a.type === (b as TypeName).type;
  if (!(a instanceof Optional)) return compare(a, b) === 0;
  return a.value === undefined ? (b as Optional).value === undefined : equals(a.value, (b as Optional).value);
}

/** Below, at or above zero. `NaN` if either is NaN, and `undefined` if the two have no order. */
export function compare(a: unknown, b: unknown): number | undefined {
  if (typeof a === 'string' && typeof b === 'string') {
    spendOn(a.length < b.length ? a : b);
    return order(a, b);
  }
  const x = numberOf(a);
  const y = numberOf(b);
  if (x !== undefined && y !== undefined) return order(x, y);
  if (typeOf(a) !== typeOf(b)) return undefined;
  if (typeof a === 'boolean') return Number(a) - Number(b);
  if (a instanceof Timestamp || a instanceof Duration) return order(a.nanos, (b as Duration).nanos);
  if (!(a instanceof Uint8Array)) return undefined;
  spendOn(a);
  return Buffer.compare(a, b as Uint8Array);
}

function order<T extends string | number | bigint>(a: T, b: T): number {
  return a < b ? -1 : a > b ? 1 : a <= b ? 0 : Number.NaN;
}
