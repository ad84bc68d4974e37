// CEL's functions on text, with its `strings` extension. Positions count characters, not UTF-16 units.

import { fail } from '../../rule-error.js';
import type { Definitions } from '../overloads.js';
import { BYTES_PER_STEP, spend, spendOn } from '../steps.js';
import { spell, typeOf } from '../values.js';

const SURROGATE = /[\ud800-\udfff]/;
const EDGE_SPACE = /[\p{White_Space}\ufeff]/u;

export const TEXT: Definitions = {
  '(string).contains(string): bool': (text: string, part: string) => chargeScan(text).includes(part),
  '(string).startsWith(string): bool': (text: string, part: string) => text.startsWith(chargeScan(part)),
  '(string).endsWith(string): bool': (text: string, part: string) => text.endsWith(chargeScan(part)),
  '(string).lowerAscii(): string': (text: string) => changeCase(text, /[A-Z]+/g, (run) => run.toLowerCase()),
  '(string).upperAscii(): string': (text: string) => changeCase(text, /[a-z]+/g, (run) => run.toUpperCase()),
  '(string).trim(): string': trim,
  '(string).reverse(): string': (text: string) => [...chargeCharacters(text)].reverse().join(''),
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
    const parts = old === '' ? ['', ...chargeCharacters(text), ''] : split(text, old);
    if (limit < 0n || parts.length <= limit + 1n) return join(parts, fresh);
    return [join(parts.splice(0, Number(limit) + 1), fresh), ...parts].join(old);
  },
  '(list).join(string?): string': (list: unknown[], separator = '') =>
    join(
      list.map((item) => spell(item) ?? fail(`join() cannot take ${typeOf(item)}`)),
      separator,
    ),
  'strings.quote(string): string': (text: string) =>
    `"${chargeCharacters(text).replace(/[\\"\p{Cc}]/gu, (special) => ESCAPES.get(special) ?? special)}"`,
};

const ESCAPES = new Map([...'\\"\x07\b\f\n\r\t\v'].map((special, index) => [special, `\\${'\\"abfnrtv'[index]}`]));

/** Something to index by character: most text has no surrogate pairs, and serves as it is. */
export function charactersOf(text: string): string | string[] {
  return SURROGATE.test(chargeScan(text)) ? [...chargeCharacters(text)] : text;
}

/** Spends the steps for a native pass over the text, and returns it. */
export function chargeScan(text: string): string {
  spendOn(text);
  return text;
}

/** Spends the steps for handling each character of the text, and returns it. */
export function chargeCharacters(text: string): string {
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
  return /[^\0-\x7f]/.test(chargeScan(text)) ? chargeCharacters(text).replace(letters, change) : change(text);
}

function trim(text: string): string {
  let start = 0;
  let end = text.length;
  for (; start < end && EDGE_SPACE.test(text.charAt(start)); start++) spend(2);
  for (; start < end && EDGE_SPACE.test(text.charAt(end - 1)); end--) spend(2);
  return text.slice(start, end);
}

function split(text: string, separator: string): string[] {
  if (separator === '') return [...chargeCharacters(text)];
  for (let at = chargeScan(text).indexOf(separator); at >= 0; at = text.indexOf(separator, at + separator.length))
    spend(4);
  return text.split(separator);
}

/** Spends its steps first, since the result may be far larger than its parts. */
export function join(parts: readonly string[], separator: string): string {
  for (const part of parts) spend(1 + (part.length + separator.length) / BYTES_PER_STEP);
  return parts.join(separator);
}
