import { type FieldValue, Tagged } from '../message/field-value.js';
import { Duration, SECOND, Timestamp } from './cel/time.js';
import { Uint } from './cel/values.js';
import { RuleError } from './rule-error.js';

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
