// Builds the closure for a literal or an operator from those of its operands, and checks their types.

import { fail, SettingError } from '../rule-error.js';
import { type Run, toCondition, unwrap } from './macros.js';
import { type Arithmetic, calculate, combine, negate, type Relation, relate, resultType } from './operators.js';
import { isNumeric, Optional, type Type, toKey, typeOf, Uint } from './values.js';

export interface Compiled {
  readonly type: Type;
  readonly run: Run;
  /** Set for a literal. */
  readonly constant?: unknown;
}

export function invalid(message: string): never {
  throw new SettingError(`invalid expression: ${message}`);
}

/** The parser has a class of its own for unsigned integers. */
export function literal(written: unknown): Compiled {
  const constant = typeOf(written) === 'type' ? new Uint((written as Uint).value) : written;
  return { type: typeOf(constant), constant, run: () => constant };
}

/** Applies an operator, unless an operand is missing. */
export function withOperands(left: Run, right: Run, apply: (a: unknown, b: unknown) => unknown): Run {
  return (scope) => {
    const a = left(scope);
    const b = a === undefined ? undefined : right(scope);
    return b === undefined ? undefined : apply(a, b);
  };
}

/** Evaluates them all, unless one is missing. */
export function valuesOf(items: readonly Compiled[], scope: unknown): unknown[] | undefined {
  const values = new Array<unknown>(items.length);
  for (let index = 0; index < items.length; index++) {
    values[index] = (items[index] as Compiled).run(scope);
    if (values[index] === undefined) return undefined;
  }
  return values;
}

export function list(items: readonly Compiled[]): Compiled {
  if (items.some(({ constant }) => constant === undefined)) return { type: 'list', run: (s) => valuesOf(items, s) };
  return literal(items.map(({ constant }) => constant));
}

/** Takes keys and values in turn. */
export function map(items: readonly Compiled[]): Compiled {
  return {
    type: 'map',
    run(scope) {
      const values = valuesOf(items, scope);
      if (!values) return undefined;
      const entries = new Map<unknown, unknown>();
      for (let index = 0; index < values.length; index += 2) {
        const key = toKey(values[index]);
        if (typeof key === 'object' || typeof key === 'number') fail(`a map cannot have a key of type ${typeOf(key)}`);
        if (entries.has(key)) fail('a map cannot have a key twice');
        entries.set(key, values[index + 1]);
      }
      return entries;
    },
  };
}

export function conditional(condition: Run, yes: Compiled, no: Compiled): Compiled {
  return {
    type: yes.type === no.type ? yes.type : 'dyn',
    run(scope) {
      const holds = toCondition(condition(scope));
      return holds === undefined ? undefined : (holds ? yes : no).run(scope);
    },
  };
}

export function not(condition: Run): Compiled {
  return {
    type: 'bool',
    run(scope) {
      const holds = toCondition(condition(scope));
      return holds === undefined ? undefined : !holds;
    },
  };
}

export function minus({ type, run, constant }: Compiled): Compiled {
  if (type !== 'dyn' && type !== 'int' && type !== 'double') invalid(`no such overload: -${type}`);
  if (typeof constant === 'number' || (typeof constant === 'bigint' && constant >= 0n)) return literal(-constant);
  return { type, run: withOperands(run, () => true, negate) };
}

export function binary(operator: Arithmetic | Relation, left: Compiled, right: Compiled): Compiled {
  const type = resultType(operator, left.type, right.type);
  if (!type) {
    const isNumberAndText =
      [left, right].some((a) => a.type === 'string') && [left, right].some((a) => isNumeric(a.type));
    const hint = isNumberAndText ? '; convert one side with double() or string()' : '';
    invalid(`no such overload: ${left.type} ${operator} ${right.type}${hint}`);
  }
  if (type === 'string') return { type, run: withOperands(left.run, right.run, (a, b) => combine('+', a, b)) };
  if (type !== 'bool')
    return { type, run: withOperands(left.run, right.run, (a, b) => calculate(operator as Arithmetic, a, b)) };
  // A payload's numbers are doubles, and two doubles compare far more quickly than a double and a bigint.
  const bound = typeof right.constant === 'bigint' ? Number(right.constant) : undefined;
  const run = Number.isSafeInteger(bound) && operator !== 'in' ? () => bound : right.run;
  return { type, run: withOperands(left.run, run, (a, b) => relate(operator as Relation, a, b)) };
}

export function fallback(name: string, owner: Compiled, other: Compiled): Compiled {
  const then = (value: unknown, scope: unknown): unknown =>
    value === undefined ? other.run(scope) : name === 'or' ? new Optional(value) : value;
  return { type: name === 'or' ? 'optional' : 'dyn', run: unwrap(name, owner.run, then) };
}
