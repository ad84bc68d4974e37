import type { RE2JS } from 're2js';
import { library } from './library.js';

/** An escape, or what RE2 quotes between \Q and \E. */
const ESCAPE = /\\Q.*?(?:\\E|$)|\\./gsu;

/**
 * Compiles a regular expression that matches in linear time. It takes RE2's syntax, lookbehinds, and JavaScript's
 * spellings of what RE2 can do, such as `\u00e9` and `[^]`.
 * @throws if it is invalid, or needs backtracking: a lookahead or a back-reference.
 */
export function linearRegex(source: string): RE2JS {
  const { RE2JS } = library('re2js') as typeof import('re2js');
  const plain = source.replace(ESCAPE, (found) => {
    if (found[1] === 'Q') return RE2JS.quote(found.slice(2).replace(/\\E$/, ''));
    return found.charCodeAt(1) > 0x7f ? found.slice(1) : found;
  });
  return RE2JS.compile(RE2JS.translateRegExp(plain), /\(\?<[=!]/.test(source) ? RE2JS.LOOKBEHINDS : 0);
}
