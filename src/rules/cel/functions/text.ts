// CEL's functions on text, with its `strings` and `regex` extensions. Positions count characters, not UTF-16 units.

import type { RE2JS } from 're2js';
import { toJsonText } from '../../json.js';
import { linearRegex } from '../../regex.js';
import { fail, SettingError } from '../../rule-error.js';
import type { Definitions } from '../overloads.js';
import { BYTES_PER_STEP, spend, spendOn } from '../steps.js';
import { bufferOf, isMapping, keysOf, lookUp, numberOf, Optional, spell, TypeName, typeOf } from '../values.js';

/** Which argument of these functions is a pattern. It must be a literal, so that no device can choose it. */
export const PATTERN_ARGUMENT = 1;
export const TAKES_PATTERN = /^(\.?matches|regex\.\w+)$/;

const SURROGATE = /[\ud800-\udfff]/;
const EDGE_SPACE = /[\p{White_Space}\ufeff]/u;

export const TEXT: Definitions = {
  '(string).contains(string): bool': (text: string, part: string) => scanned(text).includes(part),
  '(string).startsWith(string): bool': (text: string, part: string) => text.startsWith(scanned(part)),
  '(string).endsWith(string): bool': (text: string, part: string) => text.endsWith(scanned(part)),
  '(string).lowerAscii(): string': (text: string) => changeCase(text, /[A-Z]+/g, (run) => run.toLowerCase()),
  '(string).upperAscii(): string': (text: string) => changeCase(text, /[a-z]+/g, (run) => run.toUpperCase()),
  '(string).trim(): string': trim,
  '(string).reverse(): string': (text: string) => [...counted(text)].reverse().join(''),
  '(string).charAt(int): string': (text: string, at: bigint) => {
    const characters = charactersOf(text);
    return characters[position(characters, at)] ?? '';
  },
  '(string).substring(int, int?): string': (text: string, from: bigint, to?: bigint) => {
    const characters = charactersOf(text);
    const start = position(characters, from);
    const end = to === undefined ? characters.length : position(characters, to);
    return start <= end ? between(characters, start, end) : fail('the start of a substring is past its end');
  },
  '(string).indexOf(string, int?): int': (text: string, part: string, from = 0n) =>
    characterIndex(text, text.indexOf(part, unitIndex(text, from))),
  '(string).lastIndexOf(string, int?): int': (text: string, part: string, from?: bigint) => {
    // A backward search has no way to skip ahead.
    spend((text.length * part.length) / BYTES_PER_STEP);
    return characterIndex(text, text.lastIndexOf(part, from === undefined ? undefined : unitIndex(text, from)));
  },
  '(string).split(string, int?): list': (text: string, separator: string, limit = -1n) => {
    const parts = split(text, separator);
    const last = Number(limit) - 1;
    if (limit === 0n) return [];
    return limit < 0n || parts.length <= limit ? parts : [...parts.slice(0, last), parts.slice(last).join(separator)];
  },
  '(string).replace(string, string, int?): string': (text: string, old: string, fresh: string, limit = -1n) => {
    const parts = old === '' ? ['', ...counted(text), ''] : split(text, old);
    if (limit < 0n || parts.length <= limit + 1n) return join(parts, fresh);
    return [join(parts.splice(0, Number(limit) + 1), fresh), ...parts].join(old);
  },
  '(list).join(string?): string': (list: unknown[], separator = '') =>
    join(
      list.map((item) => spell(item) ?? fail(`join() cannot take ${typeOf(item)}`)),
      separator,
    ),
  '(string).format(list): string': format,
  'strings.quote(string): string': (text: string) =>
    `"${counted(text).replace(/[\\"\p{Cc}]/gu, (special) => ESCAPES.get(special) ?? special)}"`,

  '(string).matches(dyn): bool': matches,
  'matches(string, dyn): bool': matches,
  'regex.extract(string, dyn): optional': (text: string, pattern: RE2JS) =>
    new Optional(extract(text, pattern).next().value),
  'regex.extractAll(string, dyn): list': (text: string, pattern: RE2JS) => [...extract(text, pattern)],
  'regex.replace(string, dyn, string, int?): string': replaceMatches,
};

const ESCAPES = new Map([...'\\"\x07\b\f\n\r\t\v'].map((special, index) => [special, `\\${'\\"abfnrtv'[index]}`]));

/** @throws SettingError */
export function compilePattern(source: string): RE2JS {
  try {
    return linearRegex(source);
  } catch (error) {
    const cause = (error as Error).message.replace('error parsing regexp: ', '');
    throw new SettingError(`${cause}; a pattern is in RE2's syntax, which has no lookahead or backreference`);
  }
}

/** Something to index by character: most text has no surrogate pairs, and serves as it is. */
export function charactersOf(text: string): string | string[] {
  return SURROGATE.test(scanned(text)) ? [...counted(text)] : text;
}

/** Pays for a native pass over text. */
function scanned(text: string): string {
  spendOn(text);
  return text;
}

/** Pays for handling each character of text. */
function counted(text: string): string {
  spend(text.length * 2);
  return text;
}

function position(characters: string | string[], at: bigint): number {
  return at >= 0n && at <= characters.length ? Number(at) : fail(`position ${at} is out of range`);
}

function between(characters: string | string[], start: number, end: number): string {
  return typeof characters === 'string' ? characters.slice(start, end) : characters.slice(start, end).join('');
}

function unitIndex(text: string, at: bigint): number {
  const characters = charactersOf(text);
  return between(characters, 0, position(characters, at)).length;
}

function characterIndex(text: string, unit: number): bigint {
  return BigInt(unit < 0 ? -1 : charactersOf(text.slice(0, unit)).length);
}

function changeCase(text: string, letters: RegExp, change: (run: string) => string): string {
  return /[^\0-\x7f]/.test(scanned(text)) ? counted(text).replace(letters, change) : change(text);
}

function trim(text: string): string {
  let start = 0;
  let end = text.length;
  for (; start < end && EDGE_SPACE.test(text.charAt(start)); start++) spend(2);
  for (; start < end && EDGE_SPACE.test(text.charAt(end - 1)); end--) spend(2);
  return text.slice(start, end);
}

function split(text: string, separator: string): string[] {
  if (separator === '') return [...counted(text)];
  for (let at = scanned(text).indexOf(separator); at >= 0; at = text.indexOf(separator, at + separator.length))
    spend(4);
  return text.split(separator);
}

/** Pays before it joins, since the result may be far larger than its parts. */
function join(parts: readonly string[], separator: string): string {
  for (const part of parts) spend(1 + (part.length + separator.length) / BYTES_PER_STEP);
  return parts.join(separator);
}

function format(layout: string, values: unknown[]): string {
  let used = 0;
  return counted(layout).replace(/%(?:\.(\d\d?))?(.?)/gs, (whole, digits: string | undefined, verb: string) => {
    if (whole === '%%') return '%';
    const value = used < values.length ? values[used++] : fail(`format() has no value for ${whole}`);
    const text = formatValue(value, verb, Number(digits ?? 6));
    return scanned(text ?? fail(`format() cannot write ${typeOf(value)} as ${whole}`));
  });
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
  if (verb === 'f') return Number(number).toFixed(digits);
  if (verb === 'e')
    return Number(number)
      .toExponential(digits)
      .replace(/e([-+])(\d)$/, 'e$10$2');
  const radix = { b: 2, o: 8, x: 16 }[verb];
  return radix && Number.isInteger(Number(number)) ? number.toString(radix) : undefined;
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

/** At worst a search tries each instruction of the pattern on each character, and most stay far below that. */
function spendOnSearch(length: number, pattern: RE2JS): void {
  spend(length * (1 + pattern.programSize() / 8));
}

function matches(text: string, pattern: RE2JS): boolean {
  spendOnSearch(text.length, pattern);
  return pattern.test(text);
}

/** Yields the one matcher at each match. Each search may read on to the end of the text. */
function* search(text: string, pattern: RE2JS): Generator<ReturnType<RE2JS['matcher']>> {
  const matcher = pattern.matcher(text);
  spendOnSearch(text.length, pattern);
  while (matcher.find()) {
    spend(20 + text.length - matcher.end());
    yield matcher;
  }
}

function* extract(text: string, pattern: RE2JS): Generator<string> {
  const group = pattern.groupCount();
  if (group > 1) fail('the pattern has more than one group');
  for (const match of search(text, pattern)) {
    const found = match.group(group);
    if (found || group === 0) yield found ?? '';
  }
}

function replaceMatches(text: string, pattern: RE2JS, replacement: string, limit = -1n): string {
  let result = '';
  let end = 0;
  let left = Number(limit);
  for (const match of search(text, pattern)) {
    if (left-- === 0) break;
    const filled = counted(replacement).replace(/\\(.?)/gs, (whole, sign: string) => {
      if (sign === '\\') return sign;
      const isGroup = /\d/.test(sign) && Number(sign) <= pattern.groupCount();
      return isGroup ? scanned(match.group(Number(sign)) ?? '') : fail(`the pattern has no group ${whole}`);
    });
    result += text.slice(end, match.start()) + filled;
    end = match.end();
  }
  return result + text.slice(end);
}
