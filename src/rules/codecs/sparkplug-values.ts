// The values of Sparkplug B. On the wire every integer is unsigned, and its data type gives its width and sign.

import type { Long } from 'protobufjs';
import { spend } from '../cel/steps.js';
import { MILLISECOND, Timestamp } from '../cel/time.js';
import { bufferOf, fromInteger, typeOf } from '../cel/values.js';
import { fail } from '../rule-error.js';
import { fromFloat } from './codec.js';
import { fromLong, toInteger, toScalar } from './protobuf.js';

/** By number. */
export const DATA_TYPES =
  `Unknown Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float Double Boolean String DateTime
  Text UUID DataSet Bytes File Template PropertySet PropertySetList Int8Array Int16Array Int32Array Int64Array UInt8Array
  UInt16Array UInt32Array UInt64Array FloatArray DoubleArray BooleanArray StringArray DateTimeArray`.split(/\s+/);

/** The six fields that hold a value, which each message numbers from a start of its own. */
const values = (first: number): string =>
  ['uint32 int', 'uint64 long', 'float float', 'double double', 'bool boolean', 'string string']
    .map((field, index) => `optional ${field}Value = ${first + index};`)
    .join(' ');

export const SCHEMA = `syntax = "proto2";
  message Payload {
    optional uint64 timestamp = 1; repeated Metric metrics = 2; optional uint64 seq = 3;
    optional string uuid = 4; optional bytes body = 5;
  }
  message Metric {
    optional string name = 1; optional uint64 alias = 2; optional uint64 timestamp = 3; optional uint32 datatype = 4;
    optional bool isHistorical = 5; optional bool isTransient = 6; optional bool isNull = 7;
    optional Properties properties = 9; ${values(10)}
    optional bytes bytesValue = 16; optional DataSet datasetValue = 17; optional Template templateValue = 18;
  }
  message Properties { repeated string keys = 1; repeated Property values = 2; }
  message PropertiesList { repeated Properties values = 1; }
  message Property {
    optional uint32 datatype = 1; optional bool isNull = 2; ${values(3)}
    optional Properties propertysetValue = 9; optional PropertiesList propertysetsValue = 10;
  }
  message DataSet { repeated string keys = 2; repeated uint32 types = 3; repeated Row rows = 4; }
  message Row { repeated Cell values = 1; }
  message Cell { ${values(1)} }
  message Template {
    optional string version = 1; repeated Metric metrics = 2; repeated Parameter parameters = 3;
    optional string templateRef = 4; optional bool isDefinition = 5;
  }
  message Parameter { optional string name = 1; optional uint32 datatype = 2; ${values(3)} }`;

/** Any message of the schema. A field that was sent is an own property, and the rest are inherited defaults. */
export interface Wire {
  readonly [field: string]: unknown;
  readonly name?: string;
  readonly datatype?: number;
  readonly metrics?: readonly Wire[];
  readonly parameters?: readonly Wire[];
  readonly keys?: readonly string[];
  readonly types?: readonly number[];
  readonly values?: readonly Wire[];
  readonly rows?: readonly Wire[];
  readonly properties?: Wire;
  readonly templateValue?: Wire;
  readonly datasetValue?: Wire;
  readonly propertysetValue?: Wire;
  readonly propertysetsValue?: Wire;
}

/** By data type, for an integer and for an array of them. */
const INTEGERS = DATA_TYPES.map((name) => {
  const [, unsigned, bits] = /^(U?)Int(\d+)/.exec(name.replace('DateTime', 'Int64')) ?? [];
  return bits === undefined ? undefined : { bits: Number(bits), isSigned: !unsigned };
});

export function readValue(wire: Wire, datatype: number): unknown {
  spend(8);
  const has = (field: string): boolean => Object.hasOwn(wire, field);
  if (wire.isNull) return null;
  if (has('intValue')) return toSigned(BigInt(wire.intValue as number), datatype, 32);
  if (has('longValue')) return toSigned(fromLong(wire.longValue as Long), datatype, 64);
  if (has('floatValue')) return fromFloat(wire.floatValue as number);
  if (has('doubleValue')) return wire.doubleValue;
  if (has('booleanValue')) return wire.booleanValue;
  if (has('stringValue')) return wire.stringValue;
  if (has('bytesValue')) return readBytes(bufferOf(wire.bytesValue as Uint8Array), datatype);
  const { datasetValue: table, propertysetValue: set, propertysetsValue: sets } = wire;
  if (table) return table.rows?.map(({ values }) => named(table.keys, values, table.types));
  if (sets) return sets.values?.map(({ keys, values }) => named(keys, values));
  return set ? named(set.keys, set.values) : null;
}

function named(keys: Wire['keys'], values: Wire['values'] = [], types?: Wire['types']): Map<string, unknown> {
  return new Map(values.map((wire, at) => [keys?.[at] ?? `${at}`, readValue(wire, types?.[at] ?? wire.datatype ?? 0)]));
}

/** Nodes differ on whether they extend the sign of a narrow integer, and on which field they use. */
function toSigned(bits: bigint, datatype: number, width: number): number | bigint {
  const integer = INTEGERS[datatype];
  if (!integer) return fromInteger(bits);
  return fromInteger((integer.isSigned ? BigInt.asIntN : BigInt.asUintN)(Math.min(integer.bits, width), bits));
}

/** Arrays are packed, little-endian. */
function readBytes(bytes: Buffer, datatype: number): unknown {
  const type = DATA_TYPES[datatype] ?? '';
  if (!type.endsWith('Array')) return bytes;
  if (type === 'StringArray') return bytes.toString().split('\0').slice(0, -1);
  const list = (length: number, isWhole: boolean, item: (index: number) => unknown): unknown[] => {
    if (!isWhole) fail(`a ${type} ends too soon`);
    spend(length * 8);
    return Array.from({ length }, (_, index) => item(index));
  };
  if (type === 'BooleanArray') {
    // A count, and then the bits from the highest down.
    const count = bytes.length < 4 ? 0 : bytes.readUInt32LE();
    return list(
      count,
      count <= (bytes.length - 4) * 8,
      (at) => (((bytes[4 + (at >> 3)] as number) << (at & 7)) & 0x80) > 0,
    );
  }
  const size = (INTEGERS[datatype]?.bits ?? (type === 'FloatArray' ? 32 : 64)) / 8;
  return list(bytes.length / size, bytes.length % size === 0, (index) => {
    const at = index * size;
    if (type === 'FloatArray') return fromFloat(bytes.readFloatLE(at));
    if (type === 'DoubleArray') return bytes.readDoubleLE(at);
    return toSigned(size === 8 ? bytes.readBigUInt64LE(at) : BigInt(bytes.readUIntLE(at, size)), datatype, 64);
  });
}

const USUAL_TYPES: Readonly<Record<string, string>> = {
  bool: 'Boolean',
  string: 'String',
  bytes: 'Bytes',
  timestamp: 'DateTime',
};

const FIELDS: Readonly<Record<string, readonly [field: string, type: string]>> = {
  Float: ['floatValue', 'float'],
  Double: ['doubleValue', 'double'],
  Boolean: ['booleanValue', 'bool'],
  String: ['stringValue', 'string'],
  Text: ['stringValue', 'string'],
  UUID: ['stringValue', 'string'],
  Bytes: ['bytesValue', 'bytes'],
  File: ['bytesValue', 'bytes'],
};

/** The fields of a metric with this value. A number must name its type, since a node refuses any other than its own. */
export function writeValue(value: unknown, given: unknown): object {
  const type = String(given ?? USUAL_TYPES[typeOf(value)] ?? fail('a metric needs a type, such as Int32 or Float'));
  const datatype = DATA_TYPES.indexOf(type);
  const integer = type.endsWith('Array') ? undefined : INTEGERS[datatype];
  const scalar = datatype < 0 ? undefined : FIELDS[type];
  if (!integer && !scalar) fail(`cannot write a metric of type ${type}`);
  if (value === null) return { datatype, isNull: true };
  if (scalar) return { datatype, [scalar[0]]: toScalar(scalar[1], value, 'a value') };
  const { bits = 64, isSigned = true } = integer ?? {};
  const whole = toInteger(value instanceof Timestamp ? value.count(MILLISECOND) : value, bits, isSigned, 'a value');
  return bits === 64
    ? { datatype, longValue: String(BigInt.asUintN(64, whole)) }
    : { datatype, intValue: Number(BigInt.asUintN(32, whole)) };
}
