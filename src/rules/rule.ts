import { type FieldValue, Tagged } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import { escapeWord, topicToKey } from '../topic/translation.js';
import type { Arrival } from './arrival.js';
import { Duration, SECOND, Timestamp } from './cel/time.js';
import { numberOf, Uint } from './cel/values.js';
import { MAX_PROPERTY_BYTES, toMessage } from './envelope.js';
import type { Expression } from './expression.js';
import { RuleError } from './rule-error.js';
import { Template } from './template.js';

const NO_VALUES: readonly FieldValue[] = [];

/** A rule with its expressions compiled. */
export interface RuleSpec {
  readonly name: string;
  /** Its name is only its position. */
  readonly isUnnamed?: boolean;
  /** Of its settings, less its name. */
  readonly fingerprint?: string;
  /** An MQTT filter. */
  readonly filter: string;
  readonly exchange: string;
  /** The bridge whose publishes it is for. Without it, it is for all. */
  readonly from?: string | undefined;
  readonly when?: Expression<Arrival> | undefined;
  readonly routingKey?: Template<Arrival> | undefined;
  readonly priority?: Template<Arrival> | undefined;
  readonly contentType?: Template<Arrival> | undefined;
  readonly headers?: ReadonlyMap<string, Template<Arrival> | FieldValue> | undefined;
  readonly stop?: boolean | undefined;
}

/** What a rule made of a publish whose topic it matches: a message, a refusal, or why its `when` did not hold. */
export type Outcome = Message | RuleError | 'false' | 'missing' | 'other source';

/** Turns a publish into one AMQP message. */
export class Rule {
  readonly name: string;
  readonly filter: string;
  readonly exchange: string;
  readonly #headerNames: readonly string[];
  readonly #headers: readonly (Template<Arrival> | FieldValue)[];

  constructor(
    readonly spec: RuleSpec,
    /** Its place among the rules. */
    readonly index: number,
  ) {
    this.name = spec.name;
    this.filter = spec.filter;
    this.exchange = spec.exchange;
    this.#headerNames = [...(spec.headers?.keys() ?? [])];
    this.#headers = [...(spec.headers?.values() ?? [])];
  }

  apply(arrival: Arrival): Outcome {
    if (this.spec.from !== undefined && this.spec.from !== arrival.publish.client.bridge) return 'other source';
    const { when, routingKey, priority, contentType } = this.spec;
    try {
      const holds = when ? when.evaluate(arrival) : true;
      if (holds === undefined || holds === null) return 'missing';
      if (holds === false) return 'false';
      if (holds !== true) return new RuleError(`when gave neither true nor false: ${when?.source}`);
      return toMessage(arrival, {
        exchange: this.exchange,
        routingKey: routingKey ? routingKey.text(arrival, placeInKey) : topicToKey(arrival.publish.topic),
        priority: priority && toPriority(priority.value(arrival)),
        contentType: contentType && toContentType(contentType.value(arrival)),
        headerNames: this.#headerNames,
        headerValues: this.#headers.length === 0 ? NO_VALUES : this.#headerValues(arrival),
      });
    } catch (error) {
      if (error instanceof RuleError) return error;
      throw error;
    }
  }

  #headerValues(arrival: Arrival): (FieldValue | undefined)[] {
    return this.#headers.map((header) => {
      if (!(header instanceof Template)) return header;
      const value = header.value(arrival);
      return value === undefined || typeof value === 'string' ? value : toField(value, { left: MAX_PROPERTY_BYTES });
    });
  }
}

function placeInKey(text: string, hasLevels: boolean): string {
  return hasLevels ? topicToKey(text) : escapeWord(text);
}

/** @throws RuleError */
export function toPriority(value: unknown): number | undefined {
  if (value === undefined) return undefined;
  const number = Number(numberOf(value));
  if (Number.isNaN(number)) throw new RuleError('the priority is not a number');
  return Math.min(Math.max(Math.trunc(number), 0), 255);
}

function toContentType(value: unknown): string | undefined {
  if (value === undefined || typeof value === 'string') return value;
  throw new RuleError('the content type is not text');
}

/**
 * A value from JSON, YAML or CEL as an AMQP field. `values` counts down, so that a huge one is refused early.
 * @throws RuleError
 */
export function toField(value: unknown, values = { left: Infinity }): FieldValue {
  if (--values.left < 0) throw new RuleError('a header holds too many values to fit');
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return value;
  if (typeof value === 'number') {
    if (!Number.isFinite(value)) throw new RuleError(`a header is ${value}, which AMQP clients refuse`);
    return value < 0 && value === (value | 0) ? int32(value) : value;
  }
  if (value instanceof Uint) return toField(value.value, values);
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? toField(Number(value)) : int64(value);
  if (value instanceof Timestamp && value.nanos >= 0n) return Tagged.timestamp(Number(value.count(SECOND)));
  if (value instanceof Timestamp || value instanceof Duration) return String(value);
  if (value instanceof Date && value.getTime() >= 0) return Tagged.timestamp(value.getTime() / 1000);
  if (value instanceof Uint8Array) return Buffer.from(value);
  if (Array.isArray(value)) return value.map((item) => toField(item, values));
  if (!(value instanceof Map) && (value === undefined || Object.getPrototypeOf(value) !== Object.prototype)) {
    throw new RuleError('a header has a type that AMQP lacks');
  }
  const entries = value instanceof Map ? [...value] : Object.entries(value as object);
  const present = entries.filter(([, item]) => item !== undefined);
  return new Map(present.map(([name, item]) => [String(name), toField(item, values)]));
}

/** A plain number is written in 64 bits, which pika 1.2 reads as unsigned: -18 would arrive as 2^64 - 18. */
function int32(value: number): Tagged {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeInt32BE(value);
  return new Tagged('I', bytes);
}

/** AMQP has no wider integer, so one that does not fit goes as its digits. */
function int64(value: bigint): FieldValue {
  if (BigInt.asIntN(64, value) !== value) return String(value);
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigInt64BE(value);
  return new Tagged('l', bytes);
}
