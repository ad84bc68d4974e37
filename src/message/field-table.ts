// AMQP field tables, with RabbitMQ's type tags (which differ from those of the 0-9-1 specification):
//   table = size u32, (name shortstr, tag u8, value)*      array = size u32, (tag u8, value)*

import { type ByteReader, MalformedError } from './byte-reader.js';
import type { ByteWriter } from './byte-writer.js';
import { type FieldTable, type FieldValue, isList, isTable, Tagged } from './field-value.js';

/** The deepest nesting that any setting of the limit allows, and so the deepest that a store can hold. */
export const MAX_TABLE_DEPTH = 512;

/** Tables and arrays are nested deeper than the reader was told to allow. */
export class NestingError extends MalformedError {}

const TAGGED_SIZES = new Map(Object.entries({ b: 1, B: 1, s: 2, u: 2, I: 4, i: 4, f: 4, D: 5, T: 8 }));

export function readTable(input: ByteReader, maxDepth = MAX_TABLE_DEPTH): Map<string, FieldValue> {
  const table = new Map<string, FieldValue>();
  const outerEnd = enter(input, maxDepth);
  while (input.remaining > 0) table.set(input.shortString(), readValue(input, maxDepth - 1));
  input.end = outerEnd;
  return table;
}

function readArray(input: ByteReader, maxDepth: number): FieldValue[] {
  const array: FieldValue[] = [];
  const outerEnd = enter(input, maxDepth);
  while (input.remaining > 0) array.push(readValue(input, maxDepth - 1));
  input.end = outerEnd;
  return array;
}

/** Narrows the reader to a sized container, and returns the end to restore afterwards. */
function enter(input: ByteReader, maxDepth: number): number {
  if (maxDepth < 1) throw new NestingError('a field table is nested too deeply');
  const size = input.u32();
  const outerEnd = input.end;
  input.position = input.skip(size);
  input.end = input.position + size;
  return outerEnd;
}

function readValue(input: ByteReader, maxDepth: number): FieldValue {
  const tag = String.fromCharCode(input.u8());
  switch (tag) {
    case 'S': {
      const value = input.textOrBytes(input.u32());
      return typeof value === 'string' ? value : new Tagged(tag, value);
    }
    // The specification's tag, which py-amqp writes. RabbitMQ reads both alike.
    case 'L':
    case 'l': {
      const value = (input.u32() | 0) * 0x1_0000_0000 + input.u32();
      return Number.isSafeInteger(value) ? value : reread(input, 'l');
    }
    case 'd': {
      const value = input.f64();
      return Number.isSafeInteger(value) || Number.isNaN(value) ? reread(input, tag) : value;
    }
    case 't':
      return input.u8() !== 0;
    case 'V':
      return null;
    case 'x':
      return Buffer.from(input.slice(input.u32()));
    case 'A':
      return readArray(input, maxDepth);
    case 'F':
      return readTable(input, maxDepth);
    default: {
      const size = TAGGED_SIZES.get(tag);
      if (size === undefined) throw new MalformedError(`a field has the unknown type ${tag.charCodeAt(0)}`);
      return new Tagged(tag, Buffer.from(input.slice(size)));
    }
  }
}

function reread(input: ByteReader, tag: string): Tagged {
  input.position -= 8;
  return new Tagged(tag, Buffer.from(input.slice(8)));
}

/** Writes a table's fields itself, which spares a hot path from building a `Map` for each message. */
export interface FieldSource {
  writeFields(out: ByteWriter): void;
}

export function writeTable(out: ByteWriter, table: FieldTable | FieldSource): void {
  const position = out.beginSized();
  if ('writeFields' in table) table.writeFields(out);
  else for (const [name, value] of table) writeField(out, name, value);
  out.endSized(position);
}

export function writeField(out: ByteWriter, name: string, value: FieldValue): void {
  out.shortString(name);
  writeValue(out, value);
}

function writeValue(out: ByteWriter, value: FieldValue): void {
  if (typeof value === 'string') {
    out.text('S');
    out.longString(value);
  } else if (typeof value === 'number') {
    const integer = Number.isSafeInteger(value);
    out.text(integer ? 'l' : 'd');
    if (integer) out.u64(value);
    else out.f64(value);
  } else if (typeof value === 'boolean') {
    out.text('t');
    out.u8(Number(value));
  } else if (value === null) {
    out.text('V');
  } else if (value instanceof Tagged) {
    out.text(value.tag);
    if (value.tag === 'S') out.longString(value.bytes);
    else out.append(value.bytes);
  } else if (isTable(value)) {
    out.text('F');
    writeTable(out, value);
  } else if (isList(value)) {
    out.text('A');
    const position = out.beginSized();
    for (const item of value) writeValue(out, item);
    out.endSized(position);
  } else {
    out.text('x');
    out.longString(value);
  }
}
