// `matches`, and CEL's `regex` extension.

import type { RE2JS } from 're2js';
import { linearRegex } from '../../regex.js';
import { fail, SettingError } from '../../rule-error.js';
import type { Definitions } from '../overloads.js';
import { spend } from '../steps.js';
import { Optional } from '../values.js';
import { chargeCharacters, chargeScan } from './text.js';

/** Which argument of these functions is a pattern. It must be a literal, so that no device can choose it. */
export const PATTERN_ARGUMENT = 1;
export const TAKES_PATTERN = /^(\.?matches|regex\.\w+)$/;

export const PATTERNS: Definitions = {
  '(string).matches(dyn): bool': matches,
  'matches(string, dyn): bool': matches,
  'regex.extract(string, dyn): optional': (text: string, pattern: RE2JS) =>
    new Optional(extract(text, pattern).next().value),
  'regex.extractAll(string, dyn): list': (text: string, pattern: RE2JS) => [...extract(text, pattern)],
  'regex.replace(string, dyn, string, int?): string': replaceMatches,
};

/** @throws SettingError */
export function compilePattern(source: string): RE2JS {
  try {
    return linearRegex(source);
  } catch (error) {
    const cause = (error as Error).message.replace('error parsing regexp: ', '');
    throw new SettingError(`${cause}; a pattern is in RE2's syntax, which has no lookahead or backreference`);
  }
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
    const filled = chargeCharacters(replacement).replace(/\\(.?)/gs, (whole, sign: string) => {
      if (sign === '\\') return sign;
      const isGroup = /\d/.test(sign) && Number(sign) <= pattern.groupCount();
      return isGroup ? chargeScan(match.group(Number(sign)) ?? '') : fail(`the pattern has no group ${whole}`);
    });
    result += text.slice(end, match.start()) + filled;
    end = match.end();
  }
  return result + text.slice(end);
}
