// The kinds of value that settings take. Each may be given as `${env.NAME}`, and says what it expected.

import { z } from 'zod';
import { fillEnv } from '../rules/environment.js';
import { SettingError } from '../rules/rule-error.js';

const SECOND = 1000;
const HOUR = 3600 * SECOND;
const DURATION_UNITS = unitTable([
  [1, 'ms millisecond milliseconds'],
  [SECOND, 's sec secs second seconds'],
  [60 * SECOND, 'm min mins minute minutes'],
  [HOUR, 'h hr hrs hour hours'],
  [24 * HOUR, 'd day days'],
  [7 * 24 * HOUR, 'w week weeks'],
]);
const SIZE_UNITS = unitTable([
  [1, 'b byte bytes'],
  ...['k', 'm', 'g', 't'].flatMap((prefix, index): [number, string][] => [
    [1000 ** (index + 1), `${prefix}b`],
    [1024 ** (index + 1), `${prefix}ib ${prefix}i`],
  ]),
]);

/** RabbitMQ's bound on every time to live. */
export const TEN_YEARS = '3650d';

const FROM_ENV = { type: 'string', pattern: '\\$\\{\\s*env\\.' };

function unitTable(rows: readonly [factor: number, names: string][]): Map<string, number> {
  return new Map(rows.flatMap(([factor, names]) => names.split(' ').map((name) => [name, factor] as const)));
}

/** `json` describes the value to an editor. `read` throws `SettingError`. */
export function setting<T>(json: Record<string, unknown>, read: (value: unknown) => T) {
  const schema = z.unknown().transform((value, context) => {
    try {
      return read(value);
    } catch (error) {
      if (!(error instanceof SettingError)) throw error;
      context.issues.push({ code: 'custom', message: error.message, input: value, params: { error } });
      return z.NEVER;
    }
  });
  return schema.meta(json);
}

/** An optional setting, with the description that an editor shows. */
export function about<T extends z.ZodType>(schema: T, description: string) {
  return schema.optional().describe(description);
}

export function invalid(message: string): never {
  throw new SettingError(message);
}

/** Text exactly as it was written. */
export function readSource(value: unknown): string {
  if (typeof value === 'string') return value;
  const kind = typeof value === 'bigint' ? 'number' : typeof value;
  if (kind !== 'object') invalid(`YAML reads this as a ${kind}, but it must be text: put it in quotes`);
  return invalid('expected text; a value that starts with [ or {, or holds ": ", needs quotes');
}

/** The line break that YAML's `>` and `|` add is not meant. */
export function readLine(value: unknown): string {
  return readSource(value).replace(/\n+$/, '');
}

function readText(value: unknown): string {
  const source = readLine(value);
  if (/\$\{[A-Z][A-Z\d_]*\}/.test(source)) invalid('write an environment variable as ${env.NAME}');
  return fillEnv(source);
}

/** A number or a word, whether YAML saw it as one or it came in quotes or from the environment. */
function spelling(value: unknown): string {
  return typeof value === 'object' ? '' : readText(String(value)).trim();
}

/** Text in which `problemOf` finds nothing wrong. */
export function checkedText(problemOf: (text: string) => string | undefined) {
  return setting({ type: 'string' }, (value) => {
    const read = readText(value);
    const problem = problemOf(read);
    return problem === undefined ? read : invalid(problem);
  });
}

export function lengthProblem(text: string): string | undefined {
  const bytes = Buffer.byteLength(text);
  return bytes > 255 ? `this takes ${bytes} bytes, and AMQP allows 255` : undefined;
}

export const text = setting({ type: 'string' }, readText);
export const filledText = checkedText((read) => (read === '' ? 'this cannot be empty' : undefined));
export const shortText = checkedText(lengthProblem);

function readFlag(word: string, expected: string): boolean {
  return /^(true|yes|on)$/i.test(word) || (/^(false|no|off)$/i.test(word) ? false : invalid(`expected ${expected}`));
}

export const flag = setting({ anyOf: [{ type: 'boolean' }, FROM_ENV] }, (value) =>
  readFlag(spelling(value), 'true or false'),
);

export function flagOr<const T extends string>(words: readonly T[]) {
  return setting({ anyOf: [{ type: 'boolean' }, { enum: words }, FROM_ENV] }, (value) => {
    const word = spelling(value);
    return words.find((known) => known === word) ?? readFlag(word, `true, false, ${words.join(' or ')}`);
  });
}

export function oneOf<const T extends string | number>(known: readonly T[]) {
  return setting({ anyOf: [{ enum: known }, FROM_ENV] }, (value): T => {
    const name = spelling(value);
    const found = known.find((candidate) => String(candidate) === name);
    if (found === undefined) throw new SettingError(`"${name}" is not valid here`, { name, known: known.map(String) });
    return found;
  });
}

export function integer(minimum: number, maximum = Number.MAX_SAFE_INTEGER) {
  const range = maximum === Number.MAX_SAFE_INTEGER ? `of at least ${minimum}` : `from ${minimum} to ${maximum}`;
  return setting({ anyOf: [{ type: 'integer', minimum, maximum }, FROM_ENV] }, (value) => {
    const digits = spelling(value);
    const number = /^\d+(_\d+)*$/.test(digits) ? Number(digits.replaceAll('_', '')) : Number.NaN;
    return number >= minimum && number <= maximum ? number : invalid(`expected a whole number ${range}`);
  });
}

/** The sum of amounts with units, such as `1h 30m`. `NaN` for anything else. */
function measure(written: string, units: ReadonlyMap<string, number>): number {
  let total = written === '' ? Number.NaN : 0;
  const rest = written.replace(/(\d+(?:\.\d+)?)\s*([a-z]+)\s*/giy, (_, amount: string, unit: string) => {
    // `1M` could as well mean a month.
    total += Number(amount) * (unit === 'M' ? Number.NaN : (units.get(unit.toLowerCase()) ?? Number.NaN));
    return '';
  });
  return rest === '' ? Math.round(total) : Number.NaN;
}

function quantity(units: ReadonlyMap<string, number>, min: number, max: number, takesBare: boolean, expected: string) {
  return setting({ type: takesBare ? ['string', 'integer'] : 'string' }, (value) => {
    const written = spelling(value).replace(/(?<=\d)_(?=\d)/g, '');
    const amount = takesBare && /^\d+$/.test(written) ? Number(written) : measure(written, units);
    return amount >= min && amount <= max ? amount : invalid(`expected ${expected}`);
  });
}

/** In milliseconds. Unless `takesBare` is off, a bare number is milliseconds too, as in RabbitMQ's arguments. */
export function duration(min: string, max: string, takesBare = true) {
  const expected = `a duration from ${min} to ${max}, such as 500ms, 30s, 5m, 1h or 7d`;
  return quantity(DURATION_UNITS, measure(min, DURATION_UNITS), measure(max, DURATION_UNITS), takesBare, expected);
}

/** In bytes. */
export function size(min: string, max = '1000TiB') {
  const expected = `a size from ${min} to ${max}, such as 512KiB, 16MiB or 1GB`;
  return quantity(SIZE_UNITS, measure(min, SIZE_UNITS), measure(max, SIZE_UNITS), true, expected);
}

/** A mapping with fixed keys. With nothing under it, it is empty. */
export function block<Shape extends z.ZodRawShape>(shape: Shape) {
  const known = Object.keys(shape);
  const error = (issue: { code: string }) => (issue.code === 'unrecognized_keys' ? known.join() : undefined);
  return z.preprocess((value) => (value === null ? {} : value), z.strictObject(shape, { error }));
}

/** Entries by name. One that failed validation is `undefined`, so that the others can still be checked. */
export function named<Item extends z.ZodType>(item: Item) {
  return z.preprocess((value) => (value === null ? {} : value), z.record(z.string(), item.optional()));
}

/** A list. An item that failed validation is `undefined`. */
export function list<Item extends z.ZodType>(item: Item) {
  return z.preprocess((value) => (value === null ? [] : value), z.array(item.optional()));
}

/** The entries of `named` or `list` that passed validation. */
export function valid<T>(entries: Readonly<Record<string, T | undefined>> | undefined): [string, T][];
export function valid<T>(entries: readonly (T | undefined)[] | undefined): [number, T][];
export function valid(entries: object | undefined): [string | number, unknown][] {
  const all = Array.isArray(entries) ? [...entries.entries()] : Object.entries(entries ?? {});
  return all.filter(([, entry]) => entry !== undefined);
}
