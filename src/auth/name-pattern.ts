import { createContext, Script } from 'node:vm';
import { linearRegex } from '../rules/regex.js';

/** The usual ways to write a pattern that matches every name. */
const EVERY_NAME = /^\^?\.\*\$?$/;

/** An escape, a class, the opening of a group or one character; and then its quantifier. */
const TOKEN =
  /(\\u[dD][89abAB]..\\u....|\\u[\da-fA-F]{4}|\\x[\da-fA-F]{2}|\\c[a-zA-Z]|\\.|\[(?:\\.|[^\]\\])*\]|\((?:\?(?:[:=!]|<[=!]|<[^>]+>))?|.)((?:[*+?]|\{\d+(?:,\d*)?\})\??)?/gsu;

/** Literal braces are escaped, since in reverse they could spell a quantifier. */
const REVERSED = new Map(Object.entries({ '^': '$', $: '^', '(?=': '(?<=', '(?!': '(?<!', '{': '\\{', '}': '\\}' }));

const MATCH = new Script('regex.test(name)');
const MAX_MATCH_MS = 100;

interface Matcher {
  test(name: string): boolean;
}

/** An AMQP permission. It is compiled on first use, since most clients of a role never test a name. */
export class NamePattern {
  #regex: Matcher | undefined;

  constructor(readonly source: string) {}

  test(name: string): boolean {
    if (EVERY_NAME.test(this.source)) return true;
    this.#regex ??= compile(this.source);
    return this.#regex.test(name);
  }

  /** Regular expressions cannot be compared in general, so this is false unless it plainly matches all that `other` does. */
  includes(other: NamePattern): boolean {
    return EVERY_NAME.test(this.source) || `${this.source}|`.startsWith(`${other.source}|`);
  }
}

/** Clients choose the names, so no name may make a match take long. */
function compile(source: string): Matcher {
  try {
    return linearRegex(source);
  } catch {
    return backwards(source) ?? withTimeLimit(new RegExp(source));
  }
}

/**
 * RE2 has no lookahead, which RabbitMQ's users write: `^(?!amq\.)`. But it has lookbehind, and that is what a lookahead
 * becomes when both the pattern and the name are read from their ends.
 */
function backwards(source: string): Matcher | undefined {
  try {
    const regex = linearRegex(reversePattern(source));
    return { test: (name) => regex.test([...name].reverse().join('')) };
  } catch {
    return undefined;
  }
}

/** @throws for a lookbehind or a back-reference, which would have to look ahead. */
function reversePattern(source: string): string {
  /** What precedes each open group, with that group's opening. */
  const outer: [reversed: string, opening: string][] = [];
  let reversed = '';
  for (const [, atom = '', quantifier = ''] of source.matchAll(TOKEN)) {
    if (/^(\(\?<[=!]|\\[\dk])/.test(atom)) throw new SyntaxError(`${atom} cannot be reversed`);
    if (atom.startsWith('(')) {
      outer.push([reversed, REVERSED.get(atom) ?? '(?:']);
      reversed = '';
    } else if (atom === ')') {
      const [before, opening] = outer.pop() as [string, string];
      reversed = `${opening}${reversed})${quantifier}${before}`;
    } else {
      reversed = `${REVERSED.get(atom) ?? atom}${quantifier}${reversed}`;
    }
  }
  return reversed;
}

/** Once a name has run out the time, the pattern grants nothing more to that client, so it cannot do so again. */
function withTimeLimit(regex: RegExp): Matcher {
  const context = createContext({ regex, name: undefined });
  let isMatch = false;
  let hasTimedOut = false;
  return {
    test(name) {
      if (hasTimedOut || name === context.name) return isMatch;
      context.name = name;
      try {
        isMatch = MATCH.runInContext(context, { timeout: MAX_MATCH_MS });
      } catch {
        isMatch = false;
        hasTimedOut = true;
      }
      return isMatch;
    },
  };
}
