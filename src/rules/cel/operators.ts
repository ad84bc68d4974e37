// CEL's operators, on values. They go beyond the standard in two ways, both for what devices send: integers and doubles
// mix, and text that spells a number serves as that number. An operand that is null counts as missing.

import { fail } from '../rule-error.js';
import { spend, spendOn } from './steps.js';
import { Duration, Timestamp } from './time.js';
import {
  compare,
  equals,
  isMapping,
  isNumeric,
  lookUp,
  numberOf,
  Optional,
  type Type,
  typeOf,
  Uint,
} from './values.js';

export type Arithmetic = '+' | '-' | '*' | '/' | '%';
export type Relation = '==' | '!=' | '<' | '<=' | '>' | '>=' | 'in';

const ON_DOUBLES: Readonly<Record<Arithmetic, (a: number, b: number) => number>> = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => a / b,
  '%': (a, b) => a % b,
};

const ON_INTEGERS: Readonly<Record<Arithmetic, (a: bigint, b: bigint) => bigint>> = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => (b === 0n ? fail('division by zero') : a / b),
  '%': (a, b) => (b === 0n ? fail('modulo by zero') : a % b),
};

/** What arithmetic gives on anything but numbers. */
const RESULTS = new Map<string, Type>([
  ['string + string', 'string'],
  ['bytes + bytes', 'bytes'],
  ['list + list', 'list'],
  ['timestamp + duration', 'timestamp'],
  ['duration + timestamp', 'timestamp'],
  ['timestamp - duration', 'timestamp'],
  ['timestamp - timestamp', 'duration'],
  ['duration + duration', 'duration'],
  ['duration - duration', 'duration'],
]);

const ORDERED: readonly Type[] = ['bool', 'string', 'bytes', 'timestamp', 'duration'];

/** The type of `left operator right`, or `undefined` where no values of those types could do. */
export function resultType(operator: Arithmetic | Relation, left: Type, right: Type): Type | undefined {
  const isOpen = left === 'dyn' || right === 'dyn';
  const areNumbers = isNumeric(left) && isNumeric(right);
  if (operator === 'in') return right === 'dyn' || right === 'list' || right === 'map' ? 'bool' : undefined;
  if (operator === '==' || operator === '!=') {
    return isOpen || areNumbers || left === right || left === 'null' || right === 'null' ? 'bool' : undefined;
  }
  if (!(operator in ON_DOUBLES)) {
    return isOpen || areNumbers || (left === right && ORDERED.includes(left)) ? 'bool' : undefined;
  }
  if (isOpen) return operator === '+' && (left === 'string' || right === 'string') ? 'string' : 'dyn';
  return areNumbers ? (left === right ? left : 'double') : RESULTS.get(`${left} ${operator} ${right}`);
}

export function checkedInt(value: bigint): bigint {
  return BigInt.asIntN(64, value) === value ? value : fail('integer overflow');
}

/** No overload takes these operands: that is a missing field if one of them is null, and otherwise an error. */
export function mismatch(operation: string, a: unknown, b?: unknown): undefined {
  if (a === null || b === null) return undefined;
  const signature = b === undefined ? `${operation}${typeOf(a)}` : `${typeOf(a)} ${operation} ${typeOf(b)}`;
  return fail(`no such overload: ${signature}`);
}

export function calculate(operator: Arithmetic, a: unknown, b: unknown): unknown {
  const isText = typeof a === 'string' && typeof b === 'string';
  const x = isText && operator === '+' ? undefined : numberOf(a);
  const y = x === undefined ? undefined : numberOf(b);
  if (x === undefined || y === undefined) return combine(operator, a, b);
  if (typeof x === 'bigint' && typeof y === 'bigint') {
    const result = ON_INTEGERS[operator](x, y);
    if (a instanceof Uint && b instanceof Uint) return new Uint(result);
    // A payload may hold an unsigned 64-bit integer.
    const isUnsigned = BigInt.asIntN(64, x) !== x || BigInt.asIntN(64, y) !== y;
    return isUnsigned && BigInt.asUintN(64, result) === result ? result : checkedInt(result);
  }
  const result = ON_DOUBLES[operator](Number(x), Number(y));
  if (operator === '/' || (isSmall(x) && isSmall(y) && isSmall(result)) || !isExact(x) || !isExact(y)) return result;
  if (!Number.isFinite(result)) return result;
  // Two integers, and a double would round one of them or their result.
  const exact = ON_INTEGERS[operator](BigInt(x), BigInt(y));
  return BigInt.asIntN(65, exact) === exact ? exact : result;
}

function isSmall(number: number | bigint): boolean {
  return Math.abs(Number(number)) <= Number.MAX_SAFE_INTEGER;
}

function isExact(number: number | bigint): boolean {
  return typeof number === 'bigint' || Number.isSafeInteger(number);
}

/** Arithmetic on anything but numbers. */
export function combine(operator: Arithmetic, a: unknown, b: unknown): unknown {
  const isText = typeof a === 'string' && typeof b === 'string' && operator === '+';
  const type = isText ? 'string' : RESULTS.get(`${typeOf(a)} ${operator} ${typeOf(b)}`);
  if (type === undefined) return mismatch(operator, a, b);
  spendOn(a);
  spendOn(b);
  if (type === 'string') return (a as string) + (b as string);
  if (type === 'list') return (a as unknown[]).concat(b as unknown[]);
  if (type === 'bytes') return Buffer.concat([a as Uint8Array, b as Uint8Array]);
  const nanos = ON_INTEGERS[operator]((a as Duration).nanos, (b as Duration).nanos);
  return type === 'timestamp' ? new Timestamp(nanos) : new Duration(nanos);
}

export function negate(value: unknown): unknown {
  const number = value instanceof Uint ? undefined : numberOf(value);
  if (number === undefined) return mismatch('-', value);
  return typeof number === 'bigint' ? checkedInt(-number) : -number;
}

export function relate(operator: Relation, a: unknown, b: unknown): boolean | undefined {
  if (operator === '==') return equals(a, b);
  if (operator === '!=') return !equals(a, b);
  if (operator === 'in') return contains(b, a);
  const order = compare(a, b);
  if (order === undefined) return mismatch(operator, a, b);
  return operator === '<' ? order < 0 : operator === '>' ? order > 0 : operator === '<=' ? order <= 0 : order >= 0;
}

function contains(collection: unknown, value: unknown): boolean | undefined {
  if (isMapping(collection)) return lookUp(collection, value) !== undefined;
  if (!Array.isArray(collection)) return collection === null ? undefined : mismatch('in', value ?? false, collection);
  spend(collection.length * 2);
  for (const item of collection) if (equals(value, item)) return true;
  return false;
}

/** `owner[key]`. What is not there is missing, whatever the owner is, since a device chooses that. */
export function select(owner: unknown, key: unknown): unknown {
  if (isMapping(owner)) return lookUp(owner, key);
  if (Array.isArray(owner)) return isNumeric(typeOf(key)) ? owner[Number(numberOf(key))] : undefined;
  if (owner instanceof Uint8Array && isNumeric(typeOf(key))) {
    const byte = owner[Number(numberOf(key))];
    return byte === undefined ? undefined : BigInt(byte);
  }
  return owner instanceof Optional ? selectOptional(owner, key) : undefined;
}

/** `owner[?key]`. */
export function selectOptional(owner: unknown, key: unknown): Optional {
  const value = select(owner instanceof Optional ? owner.value : owner, key);
  return value === undefined ? Optional.NONE : new Optional(value);
}
