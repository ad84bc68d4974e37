// CEL's `math` and `lists` extensions, and sums, least and greatest values under their everyday names too.

import { toJsonText } from '../../json.js';
import { fail } from '../../rule-error.js';
import { calculate, checkedInt, mismatch } from '../operators.js';
import type { Definitions } from '../overloads.js';
import { spend, spendOn } from '../steps.js';
import { compare, keysOf, lookUp, type Mapping, numberOf, Optional, typeOf, Uint } from '../values.js';

type Numeric = number | bigint;

/** Given several arguments, these take them as one list. */
export const TAKES_MANY = /^(math\.(least|greatest)|min|max)$/;

export const NUMBERS: Definitions = {
  'math.ceil|ceil(number): dyn': onDoubles(Math.ceil),
  'math.floor|floor(number): dyn': onDoubles(Math.floor),
  'math.trunc(number): dyn': onDoubles(Math.trunc),
  'math.round|round(number, int?): dyn': (number: Numeric, digits = 0n) =>
    typeof number === 'bigint' && digits >= 0n ? number : round(Number(number), Number(digits)),
  'math.abs|abs(uint): uint': (number: Uint) => number,
  'math.abs|abs(number): dyn': (number: Numeric) =>
    typeof number === 'number' ? Math.abs(number) : number < 0n ? checkedInt(-number) : number,
  'math.sign(uint): uint': ({ value }: Uint) => new Uint(value > 0n ? 1n : 0n),
  'math.sign(number): dyn': (number: Numeric) =>
    typeof number === 'number' ? Math.sign(number) : BigInt(Math.sign(Number(number))),
  'math.sqrt(number): double': (number: Numeric) => Math.sqrt(Number(number)),
  'math.log(number): double': (number: Numeric) => Math.log(Number(number)),
  'math.pow(number, number): double': (base: Numeric, power: Numeric) => Number(base) ** Number(power),
  'math.isNaN(number): bool': Number.isNaN,
  'math.isInf(number): bool': (number: Numeric) => Math.abs(Number(number)) === Infinity,
  'math.isFinite(number): bool': (number: Numeric) => Number.isFinite(Number(number)),

  ...bitwise('And', (a, b) => a & b),
  ...bitwise('Or', (a, b) => a | b),
  ...bitwise('Xor', (a, b) => a ^ b),
  ...bitwise('Not', (a) => ~a, []),
  ...bitwise('ShiftLeft', (a, by) => a << shift(by), ['int']),
  ...bitwise('ShiftRight', (a, by) => BigInt.asUintN(64, a) >> shift(by), ['int']),

  'math.least|min(list): dyn': (list: unknown[]) => extreme(list, -1),
  'math.least|min(uint): uint': (number: Uint) => number,
  'math.least|min(number): dyn': (number: Numeric) => number,
  '(list).min(): dyn': (list: unknown[]) => extreme(list, -1),
  'math.greatest|max(list): dyn': (list: unknown[]) => extreme(list, 1),
  'math.greatest|max(uint): uint': (number: Uint) => number,
  'math.greatest|max(number): dyn': (number: Numeric) => number,
  '(list).max(): dyn': (list: unknown[]) => extreme(list, 1),
  'math.sum|sum(list): dyn': sum,
  '(list).sum(): dyn': sum,

  'lists.range(int): list': (length: bigint) => {
    spend(Math.max(Number(length), 0) * 4);
    return Array.from({ length: Number(length) }, (_, index) => BigInt(index));
  },
  '(list).slice(int, int): list': (list: unknown[], from: bigint, to: bigint) =>
    from >= 0n && from <= to && to <= list.length ? list.slice(Number(from), Number(to)) : fail('slice out of range'),
  '(list).reverse(): list': (list: unknown[]) => list.toReversed(),
  '(list).flatten(int?): list': (list: unknown[], depth = 1n) =>
    depth < 0n ? fail('the depth is negative') : flatten(list, Number(depth), []),
  '(list).distinct(): list': (list: unknown[]) => {
    const seen = new Set<string>();
    return list.filter((item) => seen.size < seen.add(toJsonText(item, true)).size);
  },
  '(list).sort(): list': (list: unknown[]) => list.toSorted(ordered),
  '(list).first(): optional': (list: unknown[]) => new Optional(list[0]),
  '(list).last(): optional': (list: unknown[]) => new Optional(list.at(-1)),
  '(map).keys(): list': keysOf,
  '(map).values(): list': (map: Mapping) => keysOf(map).map((key) => lookUp(map, key)),
};

export function ordered(a: unknown, b: unknown): number {
  spend(4);
  return compare(a, b) ?? fail(`${typeOf(a)} and ${typeOf(b)} have no order`);
}

function onDoubles(apply: (number: number) => number): (number: Numeric) => Numeric {
  return (number) => (typeof number === 'bigint' ? number : apply(number));
}

/** Halves go away from zero. It moves the point in the decimal spelling, since 1.005 * 100 is not 100.5. */
function round(number: number, digits: number): number {
  const movePoint = (value: number, by: number): number => {
    const [mantissa, exponent] = value.toExponential().split('e');
    return Number(`${mantissa}e${Number(exponent) + by}`);
  };
  const size = Math.abs(number);
  const rounded = digits === 0 ? Math.round(size) : movePoint(Math.round(movePoint(size, digits)), -digits);
  return Number.isFinite(rounded) ? Math.sign(number) * rounded : number;
}

function bitwise(name: string, apply: (a: bigint, b: bigint) => bigint, others?: readonly string[]): Definitions {
  const signature = (type: string): string => `math.bit${name}(${[type, ...(others ?? [type])].join(', ')}): ${type}`;
  return {
    [signature('uint')]: (a: Uint, b: unknown) => new Uint(BigInt.asUintN(64, apply(a.value, numberOf(b) as bigint))),
    [signature('int')]: (a: bigint, b: bigint) => BigInt.asIntN(64, apply(a, b)),
  };
}

function shift(by: bigint): bigint {
  return by < 0n ? fail('the shift is negative') : by > 64n ? 64n : by;
}

/** A sensor that has failed gives null. Text that spells a number becomes that number. */
function withoutNulls(list: unknown[]): unknown[] {
  spend(list.length * 4);
  return list.flatMap((item) => (item === null ? [] : [typeof item === 'string' ? (numberOf(item) ?? item) : item]));
}

function extreme(list: unknown[], sign: number): unknown {
  const [first, ...others] = withoutNulls(list);
  return others.reduce((best, item) => (ordered(item, best) * sign > 0 ? item : best), first);
}

function sum(list: unknown[]): unknown {
  const add = (total: unknown, item: unknown): unknown =>
    numberOf(item) === undefined ? mismatch('+', total, item) : calculate('+', total, item);
  return withoutNulls(list).reduce(add, 0n);
}

function flatten(list: unknown[], depth: number, into: unknown[]): unknown[] {
  spendOn(list);
  for (const item of list) {
    if (depth > 0 && Array.isArray(item)) flatten(item, depth - 1, into);
    else into.push(item);
  }
  return into;
}
