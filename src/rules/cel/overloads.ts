// A function's signature serves twice: to check a call when the file loads, and to choose an overload for each message.

import { fail } from '../rule-error.js';
import { spend, spendOn } from './steps.js';
import { numberOf, type Type, typeOf } from './values.js';

/** `number` takes an int, a uint or a double, or text that spells one, and passes a number or a bigint on. */
type Parameter = Type | 'number';

/**
 * Functions by signature: `name(int, string?): bool`, or for a method `(string).name(int): bool`. A parameter that
 * ends in `?` may be left out, and `a|b` before the brackets gives one function two names.
 */
export type Definitions = Readonly<Record<string, (...args: never[]) => unknown>>;

export interface Overload {
  /** A method's receiver comes first. */
  readonly parameters: readonly Parameter[];
  readonly required: number;
  readonly result: Type;
  readonly run: (...args: unknown[]) => unknown;
}

const SIGNATURE = /^(?:\((\w+)\)\.)?([\w.|]+)\((.*)\): (\w+)$/;

/** Choosing an overload and calling it takes about as long as this many operators. */
const CALL_STEPS = 8;

/** By name, which for a method starts with a dot. */
export function overloadsOf(...tables: Definitions[]): Map<string, Overload[]> {
  const overloads = new Map<string, Overload[]>();
  for (const [signature, run] of tables.flatMap(Object.entries)) {
    const [, receiver, names = '', list = '', result] = SIGNATURE.exec(signature) as RegExpExecArray;
    const written = [receiver ?? '', ...list.split(', ')].filter((parameter) => parameter !== '');
    const overload = {
      parameters: written.map((parameter) => parameter.replace('?', '') as Parameter),
      required: written.filter((parameter) => !parameter.endsWith('?')).length,
      result: result as Type,
      run,
    };
    for (const name of names.split('|')) {
      const key = receiver ? `.${name}` : name;
      overloads.set(key, [...(overloads.get(key) ?? []), overload]);
    }
  }
  return overloads;
}

/** Whether arguments of these types could do. */
export function mayTake({ parameters, required }: Overload, types: readonly Type[]): boolean {
  const fits = (type: Type, index: number): boolean => {
    const wanted = parameters[index];
    if (wanted === 'dyn' || type === 'dyn' || wanted === type) return true;
    return (wanted === 'number' || wanted === 'int') && ['int', 'uint', 'double', 'string'].includes(type);
  };
  return types.length >= required && types.length <= parameters.length && types.every(fits);
}

/** Calls the first overload that takes these arguments. Where none does and one is null, a field is missing. */
export function dispatch(name: string, overloads: readonly Overload[], args: unknown[]): unknown {
  for (const { parameters, run } of overloads) {
    const taken = convert(parameters, args);
    if (!taken) continue;
    spend(CALL_STEPS);
    const result = run(...taken);
    spendOn(result);
    return result;
  }
  return args.includes(null) ? undefined : fail(noOverload(name, args.map(typeOf)));
}

export function noOverload(name: string, types: readonly Type[]): string {
  const [receiver, ...rest] = types;
  return `no such overload: ${name[0] === '.' ? `${receiver}${name}(${rest.join(', ')})` : `${name}(${types.join(', ')})`}`;
}

/** Every number of JSON is a double, so a whole one serves as an int. */
function convert(parameters: readonly Parameter[], args: unknown[]): unknown[] | undefined {
  let taken = args;
  for (let index = 0; index < args.length; index++) {
    const wanted = parameters[index];
    if (wanted === 'dyn' || wanted === typeOf(args[index])) continue;
    const number = wanted === 'number' || wanted === 'int' ? numberOf(args[index]) : undefined;
    if (number === undefined) return undefined;
    if (wanted === 'int' && typeof number === 'number' && !Number.isSafeInteger(number)) return undefined;
    if (taken === args) taken = [...args];
    taken[index] = wanted === 'int' ? BigInt(number) : number;
  }
  return taken;
}
