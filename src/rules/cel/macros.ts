// CEL's macros, which evaluate an argument for each item or only when it is needed, and its logic.

import { fail, LimitError, RuleError } from '../rule-error.js';
import { ordered } from './functions/numbers.js';
import { mismatch } from './operators.js';
import { spend } from './steps.js';
import { isMapping, keysOf, lookUp, Optional, type Type, toKey, typeOf } from './values.js';

/** A compiled expression. It gives `undefined` where a field is missing. */
export type Run = (scope: unknown) => unknown;

/** Holds a variable of a macro. Evaluation never re-enters an expression, so one for each macro will do. */
export interface Cell {
  value: unknown;
}

/** The parts of `range.macro(first, second, filter, step)`, of which `second` and `filter` may be left out. */
interface Loop {
  readonly range: Run;
  readonly first: Cell;
  readonly second: Cell | undefined;
  readonly filter: Run | undefined;
  readonly step: Run;
  /** What one round costs, in steps. */
  readonly cost: number;
}

/** Goes through the keys of a map, or with `keys` undefined through the items of a list. */
type Fold = (loop: Loop, scope: unknown, range: unknown, keys: unknown[] | undefined, count: number) => unknown;

export interface Macro {
  readonly type: Type;
  readonly fold: Fold;
  /** By the number of arguments, how many of them name variables. */
  readonly variables: Readonly<Record<number, number>>;
}

const ERROR_STEPS = 100;

const existsOne = collector((results) => results.filter((result) => isTrue(result)).length === 1);

export const LOOPS = new Map<string, Macro>([
  ['all', { type: 'bool', variables: { 2: 1, 3: 2 }, fold: quantifier(false) }],
  ['exists', { type: 'bool', variables: { 2: 1, 3: 2 }, fold: quantifier(true) }],
  ['exists_one', { type: 'bool', variables: { 2: 1, 3: 2 }, fold: existsOne }],
  ['existsOne', { type: 'bool', variables: { 2: 1, 3: 2 }, fold: existsOne }],
  ['map', { type: 'list', variables: { 2: 1, 3: 1 }, fold: collector((results) => results) }],
  ['transformList', { type: 'list', variables: { 3: 2, 4: 2 }, fold: collector((results) => results) }],
  [
    'filter',
    {
      type: 'list',
      variables: { 2: 1 },
      fold: collector((results, items) => items.filter((_, index) => isTrue(results[index]))),
    },
  ],
  [
    'transformMap',
    {
      type: 'map',
      variables: { 3: 2, 4: 2 },
      fold: collector((results, keys) => new Map(keys.map((key, index) => [toKey(key), results[index]]))),
    },
  ],
  [
    'sortBy',
    {
      type: 'list',
      variables: { 2: 1 },
      fold: collector((results, items) =>
        [...items.keys()].sort((a, b) => ordered(results[a], results[b])).map((index) => items[index]),
      ),
    },
  ],
]);

export function runLoop({ fold }: Macro, loop: Loop): Run {
  return (scope) => {
    const range = loop.range(scope);
    if (range === undefined || range === null) return undefined;
    const keys = isMapping(range) ? keysOf(range) : undefined;
    if (!keys && !Array.isArray(range)) fail(`expected a list or a map, but found ${typeOf(range)}`);
    try {
      return fold(loop, scope, range, keys, (keys ?? (range as unknown[])).length);
    } finally {
      // The variables would otherwise keep the last payload in memory.
      loop.first.value = undefined;
      if (loop.second) loop.second.value = undefined;
    }
  };
}

/** Sets the variables for one round. With two, the first is the position or the key. */
function bindVariables(
  { first, second, cost }: Loop,
  range: unknown,
  keys: unknown[] | undefined,
  index: number,
): void {
  spend(cost);
  first.value = keys ? keys[index] : second ? BigInt(index) : (range as unknown[])[index];
  if (second) second.value = keys ? lookUp(range as Map<unknown, unknown>, keys[index]) : (range as unknown[])[index];
}

/** `exists` if `decisive` is true, and otherwise `all`. */
function quantifier(decisive: boolean): Fold {
  return (loop, scope, range, keys, count) => {
    let result: unknown = !decisive;
    for (let index = 0; index < count; index++) {
      bindVariables(loop, range, keys, index);
      const value = valueOrError(loop.step, scope);
      if (value === decisive) return decisive;
      if (result === !decisive) result = value;
    }
    return toCondition(result);
  };
}

/** `finish` gets each round's result, and its first variable. */
function collector(finish: (results: unknown[], firsts: unknown[]) => unknown): Fold {
  return (loop, scope, range, keys, count) => {
    const results: unknown[] = [];
    const firsts: unknown[] = [];
    for (let index = 0; index < count; index++) {
      bindVariables(loop, range, keys, index);
      const isTaken = loop.filter ? toCondition(loop.filter(scope)) : true;
      if (isTaken === false) continue;
      const result = isTaken && loop.step(scope);
      if (result === undefined) return undefined;
      results.push(result);
      firsts.push(loop.first.value);
    }
    return finish(results, firsts);
  };
}

function isTrue(value: unknown): boolean {
  return toCondition(value) === true;
}

/** `||` if `decisive` is true, and otherwise `&&`. Either side can decide, even if the other is an error or missing. */
export function logical(decisive: boolean, left: Run, right: Run): Run {
  return (scope) => {
    const a = valueOrError(left, scope);
    if (a === decisive) return decisive;
    if (a === !decisive) return toCondition(right(scope));
    return valueOrError(right, scope) === decisive ? decisive : toCondition(a);
  };
}

/** Returns an error in place of throwing it, for as long as another operand may still decide. */
function valueOrError(run: Run, scope: unknown): unknown {
  try {
    return run(scope);
  } catch (error) {
    if (!(error instanceof RuleError) || (error instanceof LimitError && error.limit === 'ruleSteps')) throw error;
    spend(ERROR_STEPS);
    return error;
  }
}

/** A condition is true, false or missing, and anything else is an error. */
export function toCondition(value: unknown): boolean | undefined {
  if (typeof value === 'boolean' || value === undefined) return value;
  if (value instanceof RuleError) throw value;
  return value === null ? undefined : fail(`expected true or false, but found ${typeOf(value)}`);
}

/** Calls `then` with what an optional holds, which is `undefined` if it is empty. */
export function unwrap(name: string, owner: Run, then: (value: unknown, scope: unknown) => unknown): Run {
  return (scope) => {
    const optional = owner(scope);
    if (optional instanceof Optional) return then(optional.value, scope);
    return optional === undefined ? undefined : mismatch(`${name}() on `, optional);
  };
}
