import { linearRegex } from '../rules/regex.js';

/** The usual ways to write a pattern that matches every name. */
const EVERY_NAME = /^\^?\.\*\$?$/;

/** An AMQP permission. It is compiled on first use, since most clients of a role never test a name. */
export class NamePattern {
  #regex: { test(name: string): boolean } | undefined;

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

/** Clients choose the names, so RE2 matches them. It has no lookahead, which RabbitMQ's users write: `^(?!amq\.)`. */
function compile(source: string): { test(name: string): boolean } {
  try {
    return linearRegex(source);
  } catch {
    return new RegExp(source);
  }
}
