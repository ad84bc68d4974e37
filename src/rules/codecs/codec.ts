import type { Limits } from '../../monitor/limits.js';
import { spend } from '../cel/steps.js';
import { Timestamp } from '../cel/time.js';
import { bufferOf, fromInteger, isMapping, type Mapping, spell, toKey, typeOf } from '../cel/values.js';
import { toJsonText, tooDeep } from '../json.js';
import type { Memory } from '../memory.js';
import { fail, RuleError } from '../rule-error.js';

/** What a codec may know beside its input. */
export interface CodecContext {
  readonly limits: Limits;
  readonly memory: Memory;
  /** Of the publish. A command has none yet. */
  readonly topic: string | undefined;
}

/** Turns bytes into the values of expressions, and back. Both ways throw `RuleError`. */
export interface Codec {
  /** Of what it encodes. */
  readonly contentType?: string;
  /** Set where it only wraps other content. */
  readonly contentEncoding?: string;
  decode(bytes: Buffer, context: CodecContext, options?: Mapping): unknown;
  encode(value: unknown, context: CodecContext, options?: Mapping): Buffer;
}

/** Bytes stay as they are, a map or a list becomes JSON, and anything else its text. */
export function bytesOf(value: unknown): Buffer {
  return value instanceof Uint8Array ? bufferOf(value) : Buffer.from(spell(value) ?? toJsonText(value));
}

/** Whether `bytesOf` gives JSON. */
export function isStructured(value: unknown): boolean {
  return value === null || Array.isArray(value) || isMapping(value);
}

/** What a codec can decode. */
export function toInput(value: unknown): Buffer {
  const fits = value instanceof Uint8Array || typeof value === 'string';
  return fits ? bytesOf(value) : fail(`a codec decodes bytes, not ${typeOf(value)}`);
}

/** Turns whatever a library throws at bad input into a `RuleError` that starts with `problem`. */
export function asRuleError<T>(problem: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof RuleError ? error : new RuleError(`${problem} (${(error as Error).message})`);
  }
}

/** What a library decoded, as the values of expressions. `other` gives the content of a class of its own. */
export function adopt(decoded: unknown, maxDepth: number, other?: (value: object) => unknown): unknown {
  const walk = (value: unknown, depth: number): unknown => {
    spend(4);
    if (typeof value === 'bigint') return fromInteger(value);
    if (typeof value !== 'object' || value === null || value instanceof Uint8Array) return value ?? null;
    if (value instanceof Date) return Timestamp.ofSeconds(value.getTime() / 1000);
    if (depth >= maxDepth) throw tooDeep(maxDepth);
    if (Array.isArray(value)) return value.map((item) => walk(item, depth + 1));
    if (!isMapping(value)) return walk(other?.(value), depth + 1);
    const map = new Map<unknown, unknown>();
    for (const [key, item] of value instanceof Map ? value : Object.entries(value)) {
      map.set(typeof key === 'object' ? toJsonText(walk(key, depth + 1)) : toKey(key), walk(item, depth + 1));
    }
    return map;
  };
  return walk(decoded, 0);
}

/** The shortest decimal that names a 32-bit float: 21.3, and not 21.299999237060547. */
export function fromFloat(float: number): number {
  for (let digits = 6; digits < 10 && !Number.isInteger(float); digits++) {
    const short = Number(float.toPrecision(digits));
    if (Math.fround(short) === float) return short;
  }
  return float;
}
