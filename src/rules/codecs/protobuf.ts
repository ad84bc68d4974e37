// Protobuf, with fields under the names that the .proto file gives them, and enums by name.

import { posix } from 'node:path';
import type { Field, INamespace, Long, Root, Type } from 'protobufjs';
import { spend } from '../cel/steps.js';
import { SECOND, Timestamp } from '../cel/time.js';
import { bufferOf, fromInteger, isMapping, keysOf, lookUp, numberOf, spell, toKey, typeOf } from '../cel/values.js';
import { library } from '../library.js';
import { fail, SettingError } from '../rule-error.js';
import { asRuleError, type Codec, fromFloat } from './codec.js';

type Fields = Record<string, unknown>;

const TIMESTAMP = '.google.protobuf.Timestamp';
const INTEGER = /^(s?)(u?)(int|fixed)(32|64)$/;

export function protobuf(): typeof import('protobufjs') {
  return library('protobufjs');
}

/**
 * `read` gives the text of the file and of what it imports, or `undefined` where there is no such file.
 * @throws SettingError
 */
export function protobufCodec(file: string, typeName: string, read: (name: string) => string | undefined): Codec {
  const type = findType(parseFiles(file, read), typeName);
  return {
    contentType: 'application/x-protobuf',
    decode: (bytes) => fromMessage(type, decodeMessage(type, bytes, `the payload is not a ${typeName}`)),
    encode: (value) => encodeMessage(type, toMessage(type, value, typeName)),
  };
}

export function decodeMessage(type: Type, bytes: Buffer, problem: string): Fields {
  spend(bytes.length / 2);
  return asRuleError(problem, () => type.decode(bytes) as unknown as Fields);
}

export function encodeMessage(type: Type, fields: object): Buffer {
  return bufferOf(asRuleError(`it is not a ${type.name}`, () => type.encode(type.fromObject(fields)).finish()));
}

export function fromLong({ low, high, unsigned }: Long): bigint {
  const bits = (BigInt(high) << 32n) | BigInt(low >>> 0);
  return unsigned ? BigInt.asUintN(64, bits) : bits;
}

function parseFiles(file: string, read: (name: string) => string | undefined): Root {
  const { Root, parse } = protobuf();
  const root = new Root();
  const files = new Set([posix.normalize(file)]);
  try {
    for (const name of files) {
      const known = builtIn(name)?.nested;
      if (known) root.addJSON(known);
      else {
        const { imports = [] } = parse(read(name) ?? fail(`cannot read ${name}`), root, { keepCase: true });
        for (const path of imports) files.add(builtIn(path) ? path : locate(path, name, read));
      }
    }
    root.resolveAll();
  } catch (error) {
    throw new SettingError(`cannot use ${file}: ${(error as Error).message}`);
  }
  return root;
}

/** The files that come with `protoc`. Whatever defines options, as nanopb does, imports the descriptor. */
function builtIn(name: string): INamespace | null {
  const isDescriptor = name === 'google/protobuf/descriptor.proto';
  return isDescriptor ? library('protobufjs/google/protobuf/descriptor.json') : protobuf().common.get(name);
}

/** An import starts at the root of a tree of files, which is the importing file's folder or one above it. */
function locate(path: string, importer: string, read: (name: string) => string | undefined): string {
  for (let folder = posix.dirname(importer); ; folder = posix.dirname(folder)) {
    const name = posix.join(folder, path);
    if (folder === posix.dirname(folder) || read(name) !== undefined) return name;
  }
}

function findType(root: Root, name: string): Type {
  const { Namespace, Type } = protobuf();
  const found = root.lookup(name, [Type]);
  if (found) return found as Type;
  const all = [...root.nestedArray];
  for (const item of all) if (item instanceof Namespace) all.push(...item.nestedArray);
  const known = all.filter((item) => item instanceof Type).map(({ fullName }) => fullName.slice(1));
  throw new SettingError(`the file has no message "${name}"`, { name, known });
}

/** Proto3 does not send a zero, so a field without presence reads as its default. Any other may be missing. */
function fromMessage(type: Type, message: Fields): unknown {
  if (type.fullName === TIMESTAMP) {
    return new Timestamp(fromLong(message.seconds as Long) * SECOND + BigInt(message.nanos as number));
  }
  const fields: Fields = {};
  for (const field of type.fieldsArray) {
    spend(4);
    const { name } = field;
    const value = message[name];
    if (field.map) fields[name] = fromMap(field, value as Fields);
    else if (field.repeated) fields[name] = (value as unknown[]).map((item) => fromValue(field, item));
    else if (value === null || value === undefined) continue;
    else if (Object.hasOwn(message, name) || !field.hasPresence || field.options?.default !== undefined) {
      fields[name] = fromValue(field, value);
    }
  }
  return fields;
}

function fromMap(field: Field & { keyType?: string }, entries: Fields): Map<unknown, unknown> {
  const { keyType = '' } = field;
  const keyOf = (key: string): unknown => {
    if (keyType.endsWith('64')) return fromLong(protobuf().util.longFromKey(key, /^[uf]/.test(keyType)) as Long);
    return keyType.endsWith('32') ? toKey(Number(key)) : keyType === 'bool' ? key === 'true' : key;
  };
  return new Map(Object.entries(entries).map(([key, item]) => [keyOf(key), fromValue(field, item)]));
}

function fromValue({ type, resolvedType }: Field, value: unknown): unknown {
  if (resolvedType && 'valuesById' in resolvedType) return resolvedType.valuesById[value as number] ?? value;
  if (resolvedType) return fromMessage(resolvedType, (value as Fields | null) ?? resolvedType.create());
  if (type === 'float') return fromFloat(value as number);
  if (type === 'bytes') return value instanceof Uint8Array ? value : Buffer.alloc(0);
  return typeof value === 'object' ? fromInteger(fromLong(value as Long)) : value;
}

/** The library would drop an unknown field, and make 0 of text, so each value is checked here. */
function toMessage(type: Type, value: unknown, path: string): Fields {
  if (type.fullName === TIMESTAMP && !isMapping(value)) {
    const time = value instanceof Timestamp ? value : Timestamp.parse(String(value));
    return { seconds: String(time.count(SECOND)), nanos: Number(time.nanos - time.count(SECOND) * SECOND) };
  }
  if (!isMapping(value)) return mismatch(path, 'a map', value);
  const fields: Fields = {};
  for (const key of keysOf(value)) {
    const name = String(key);
    const field = Object.hasOwn(type.fields, name)
      ? (type.fields[name] as Field)
      : fail(`${path} has no field "${name}"`);
    const item = lookUp(value, key);
    if (item !== null) fields[name] = toField(field, item, `${path}.${name}`);
  }
  const lacking = type.fieldsArray.find(({ name, required }) => required && !(name in fields));
  return lacking ? fail(`${path}.${lacking.name} is missing`) : fields;
}

function toField(field: Field, value: unknown, path: string): unknown {
  if (field.map) {
    if (!isMapping(value)) return mismatch(path, 'a map', value);
    return Object.fromEntries(keysOf(value).map((key) => [key, toValue(field, lookUp(value, key), path)]));
  }
  if (!field.repeated) return toValue(field, value, path);
  return Array.isArray(value) ? value.map((item) => toValue(field, item, path)) : mismatch(path, 'a list', value);
}

function toValue({ type, resolvedType }: Field, value: unknown, path: string): unknown {
  spend(8);
  if (resolvedType && !('valuesById' in resolvedType)) return toMessage(resolvedType, value, path);
  if (!resolvedType) return toScalar(type, value, path);
  if (typeof value !== 'string') return toScalar('int32', value, path);
  return Object.hasOwn(resolvedType.values, value) ? value : fail(`${path} has no value "${value}"`);
}

/** `type` is one of Protobuf's own, such as `sint32`. */
export function toScalar(type: string, value: unknown, path: string): unknown {
  if (type === 'bool') return typeof value === 'boolean' ? value : mismatch(path, 'true or false', value);
  if (type === 'string') return spell(value) ?? mismatch(path, 'text', value);
  if (type === 'bytes') {
    return value instanceof Uint8Array || typeof value === 'string' ? value : mismatch(path, 'bytes or base64', value);
  }
  const [, signed, unsigned, kind, bits] = INTEGER.exec(type) ?? [];
  if (!bits) return Number(numberOf(value) ?? mismatch(path, 'a number', value));
  const integer = toInteger(value, Number(bits), !unsigned && (kind === 'int' || signed !== ''), path);
  return bits === '64' ? String(integer) : Number(integer);
}

export function toInteger(value: unknown, bits: number, isSigned: boolean, path: string): bigint {
  const number = numberOf(value) ?? mismatch(path, 'a number', value);
  const integer = Number.isInteger(Number(number)) ? BigInt(number) : fail(`${path} must be a whole number`);
  const fits = (isSigned ? BigInt.asIntN(bits, integer) : BigInt.asUintN(bits, integer)) === integer;
  return fits ? integer : fail(`${path} does not fit ${isSigned ? 'a signed' : 'an unsigned'} ${bits}-bit integer`);
}

function mismatch(path: string, wanted: string, value: unknown): never {
  return fail(`${path} must be ${wanted}, not ${typeOf(value)}`);
}
