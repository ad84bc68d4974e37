// `"%.1f".format([x])`, from CEL's `strings` extension.

import { toJsonText } from '../../json.js';
import { fail } from '../../rule-error.js';
import type { Definitions } from '../overloads.js';
import { spend } from '../steps.js';
import { bufferOf, isMapping, keysOf, lookUp, numberOf, spell, TypeName, typeOf } from '../values.js';
import { chargeCharacters, chargeScan, join } from './text.js';

/** The most that `toFixed` and `toExponential` write. */
const MAX_DIGITS = 100;
const ENDS_IN_EVEN_AND_HALF = /^([^e]*[02468])\.?5(e.*)?$/;

export const FORMAT: Definitions = { '(string).format(list): string': format };

function format(layout: string, values: unknown[]): string {
  let used = 0;
  return chargeCharacters(layout).replace(
    /%(?:\.(\d\d?))?(.?)/gs,
    (whole, digits: string | undefined, verb: string) => {
      if (whole === '%%') return '%';
      const value = used < values.length ? values[used++] : fail(`format() has no value for ${whole}`);
      const text = formatValue(value, verb, Number(digits ?? 6));
      return chargeScan(text ?? fail(`format() cannot write ${typeOf(value)} as ${whole}`));
    },
  );
}

function formatValue(value: unknown, verb: string, digits: number): string | undefined {
  if (verb === 's') return describe(value);
  if (verb === 'X') return formatValue(value, 'x', digits)?.toUpperCase();
  if (verb === 'x' && (typeof value === 'string' || value instanceof Uint8Array)) {
    return Buffer.from(value).toString('hex');
  }
  const number = verb === 'b' && typeof value === 'boolean' ? Number(value) : numberOf(value);
  if (number === undefined) return undefined;
  if (verb === 'd' || (!Number.isFinite(Number(number)) && /[ef]/.test(verb))) return String(number);
  if (verb === 'f') return fixedPoint(number, digits);
  if (verb === 'e') {
    return halfToEven((places) => Number(number).toExponential(places), digits).replace(/e([-+])(\d)$/, 'e$10$2');
  }
  const radix = { b: 2, o: 8, x: 16 }[verb];
  return radix && Number.isInteger(Number(number)) ? number.toString(radix) : undefined;
}

function fixedPoint(number: number | bigint, digits: number): string {
  // `toFixed` would round a long integer, and writes an exponent from 1e21 on.
  if (Number.isInteger(Number(number))) return `${BigInt(number)}${(0).toFixed(digits).slice(1)}`;
  return halfToEven((places) => Number(number).toFixed(places), digits);
}

/** JavaScript rounds an exact half away from zero, and CEL to the even digit. */
function halfToEven(write: (digits: number) => string, digits: number): string {
  const [, kept, exponent = ''] = ENDS_IN_EVEN_AND_HALF.exec(write(digits + 1)) ?? [];
  // The 5 may itself be rounded, as in 0.45, which as a double is a little more.
  const isExact = kept !== undefined && write(MAX_DIGITS).replace(/0*(e.*)?$/, '$1') === write(digits + 1);
  return isExact ? kept + exponent : write(digits);
}

function describe(value: unknown): string {
  spend(4);
  if (value instanceof Uint8Array) return bufferOf(value).toString();
  if (value instanceof TypeName) return value.type;
  if (Array.isArray(value)) return `[${join(value.map(describe), ', ')}]`;
  if (!isMapping(value)) return spell(value) ?? toJsonText(value);
  const entries = keysOf(value).map((key) => `${describe(key)}: ${describe(lookUp(value, key))}`);
  return `{${join(entries.sort(), ', ')}}`;
}
