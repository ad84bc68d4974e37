// The table of all functions, and the closure for a call of one.

import { SettingError } from '../rule-error.js';
import { type Compiled, invalid, valuesOf } from './closures.js';
import { BYTES } from './functions/bytes.js';
import { FORMAT } from './functions/format.js';
import { NUMBERS } from './functions/numbers.js';
import { compilePattern, PATTERN_ARGUMENT, PATTERNS, TAKES_PATTERN } from './functions/patterns.js';
import { STANDARD } from './functions/standard.js';
import { TEXT } from './functions/text.js';
import { LOOPS } from './macros.js';
import { dispatch, mayTake, noOverload, type Overload, overloadsOf } from './overloads.js';

export const FUNCTIONS = overloadsOf(STANDARD, TEXT, FORMAT, PATTERNS, NUMBERS, BYTES);

export function unknownFunction(name: string): never {
  const known = [...FUNCTIONS.keys(), ...[...LOOPS.keys(), 'orValue'].map((macro) => `.${macro}`)];
  throw new SettingError(`unknown function "${name}"`, { name, known });
}

/** The name of a method starts with a dot, and its receiver is the first argument. */
export function compileCall(name: string, given: readonly Compiled[]): Compiled {
  const types = given.map(({ type }) => type);
  const overloads = (FUNCTIONS.get(name) ?? unknownFunction(name)).filter((overload) => mayTake(overload, types));
  const { result } = (overloads[0] ?? invalid(noOverload(name, types))) as Overload;
  const args = TAKES_PATTERN.test(name) ? given.with(PATTERN_ARGUMENT, pattern(given[PATTERN_ARGUMENT])) : given;
  return {
    type: overloads.every((overload) => overload.result === result) ? result : 'dyn',
    run(scope) {
      const values = valuesOf(args, scope);
      return values && dispatch(name, overloads, values);
    },
  };
}

function pattern(given: Compiled | undefined): Compiled {
  if (typeof given?.constant !== 'string') {
    throw new SettingError('this function takes a pattern in quotes, so that a device cannot choose it');
  }
  const regex = compilePattern(given.constant);
  return { type: 'dyn', run: () => regex };
}
