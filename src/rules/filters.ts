// The steps that remember: `dedupe`, `onChange` and `silence`. Each reads the memory, and notes its changes.

import { createHash } from 'node:crypto';
import { Message } from '../message/message.js';
import { spend, spendOn } from './cel/steps.js';
import { numberOf } from './cel/values.js';
import { toJsonText } from './json.js';
import type { Change, Entry, Space } from './memory.js';
import { fail, LimitError } from './rule-error.js';
import type { PublishScope } from './scope.js';
import type { Shape } from './shape.js';

/** Longer keys and values are remembered by their hash. */
const MAX_KEPT_LENGTH = 48;
/** JSON can spell half of a surrogate pair, which would not come back from the store as it went in. */
const SURROGATE = /\p{Surrogate}/u;

/** An alarm is stored for every key, so a body larger than this is left out of it. */
const MAX_ALARM_BYTES = 64 * 1024;

/** As doubles, 0.3 - 0.1 is just under 0.2, and must still count as a move of 0.2. */
const TOLERANCE = 1 - 1e-9;

const INTEGER = /^-?\d+$/;

export interface Keyed {
  readonly space: Space;
  readonly key: Shape<PublishScope>;
}

export interface OnChange extends Keyed {
  readonly value: Shape<PublishScope>;
  readonly by: number | undefined;
  readonly atLeastEveryMs: number;
}

/** The changes to the memory that one rule makes for one publish. A later part sees those of an earlier one. */
export class Notes {
  readonly changes: Change[] = [];
  readonly #scope: PublishScope;
  readonly #now: number;
  #latest: Map<string, Change> | undefined;
  #newKeys = 0;

  constructor(scope: PublishScope, hasParts: boolean) {
    this.#scope = scope;
    this.#now = scope.memory.now();
    if (hasParts) this.#latest = new Map();
  }

  isDuplicate({ space, key: shape }: Keyed): boolean {
    const key = this.#keyOf(shape);
    const seen = this.#scope.memory.get(space, key);
    const isDuplicate = seen !== undefined && this.#now - seen.at < space.keepMs;
    if (!isDuplicate) this.changes.push({ space, key, at: this.#now, value: undefined });
    this.#scope.trace?.push({ step: 'dedupe', note: `the key ${key} ${isDuplicate ? 'was seen before' : 'is new'}` });
    return isDuplicate;
  }

  hasChanged({ space, key: shape, value: watched, by, atLeastEveryMs }: OnChange): boolean {
    const key = this.#keyOf(shape);
    const value = toComparable(watched.value(this.#scope), by !== undefined);
    const last: Entry | undefined = this.#latest?.get(key) ?? this.#scope.memory.get(space, key);
    const hasChanged = !last || differs(last.value, value, by) || this.#now - last.at >= atLeastEveryMs;
    if (hasChanged) {
      const change = { space, key, at: this.#now, value };
      this.changes.push(change);
      this.#latest?.set(key, change);
    }
    const note = last ? `was last sent as ${last.value}, and is ${value}` : 'is new';
    this.#scope.trace?.push({ step: 'onChange', note: `the key ${key} ${note}` });
    return hasChanged;
  }

  /** To forget a key would be to miss its alarm, so at the limit it is the new key that is refused. */
  watch({ space, key: shape }: Keyed, message: Message): void {
    const { memory, limits, trace } = this.#scope;
    const key = this.#keyOf(shape);
    if (!memory.get(space, key) && ++this.#newKeys > memory.roomIn(space)) {
      throw new LimitError('ruleKeys', limits.ruleKeys, 'there are more keys to watch');
    }
    const { bytes, start, headEnd, bodySize } = message;
    const alarm = bodySize > MAX_ALARM_BYTES ? new Message(bytes, start, headEnd, Buffer.alloc(0)) : message;
    this.changes.push({ space, key, at: this.#now, value: undefined, alarm });
    trace?.push({
      step: 'silence',
      note: `the key ${key} raises the alarm after ${space.keepMs / 1000} s without a publish`,
    });
  }

  #keyOf(shape: Shape<PublishScope>): string {
    const key = shape.value(this.#scope) ?? fail('its key is missing');
    return shortForm(typeof key === 'string' || key instanceof Uint8Array ? key : toJsonText(key, true));
  }
}

/**
 * A number stays one, so that it can be subtracted. With `by`, so does text that spells one. An integer that
 * a double would round is kept as its digits.
 */
function toComparable(value: unknown, readsText: boolean): number | string {
  if (value === undefined) fail('its value is missing');
  const given = readsText && value instanceof Buffer && value.length < 64 ? value.toString() : value;
  const number = typeof given === 'string' && !readsText ? undefined : numberOf(given);
  const isExact = typeof number === 'number' ? Number.isFinite(number) : Number.isSafeInteger(Number(number));
  if (isExact) return Number(number);
  if (typeof number === 'bigint') return String(number);
  return shortForm(value instanceof Uint8Array ? value : toJsonText(value, true));
}

function differs(last: Entry['value'], value: number | string, by = 0): boolean {
  if (last === value) return false;
  if (typeof last === 'number' && typeof value === 'number') return Math.abs(value - last) >= by * TOLERANCE;
  if (last === undefined || !INTEGER.test(`${last}`) || !INTEGER.test(`${value}`)) return true;
  return Math.abs(Number(BigInt(value) - BigInt(last))) >= by;
}

/** The text itself, or its hash. */
function shortForm(data: string | Uint8Array): string {
  if (typeof data === 'string' && data.length <= MAX_KEPT_LENGTH && !SURROGATE.test(data)) return data;
  spend(50);
  spendOn(data);
  return `#${createHash('sha256').update(data).digest().toString('base64url', 0, 16)}`;
}
