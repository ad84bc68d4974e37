// Bytes: base64 and hex, the numbers of binary frames, and a stable hash.

import { createHash } from 'node:crypto';
import { readBytes } from '../../../message/byte-text.js';
import { DEFAULT_LIMITS } from '../../../monitor/limits.js';
import { parseJson, toJsonText } from '../../json.js';
import { fail } from '../../rule-error.js';
import type { Definitions } from '../overloads.js';
import { spend, spendOn } from '../steps.js';
import { bufferOf, spell } from '../values.js';

const HASH_STEPS = 100;

export const BYTES: Definitions = {
  'base64.encode(bytes): string': encoder('base64'),
  'base64.encode(string): string': encoder('base64'),
  '(bytes).base64(): string': encoder('base64'),
  'base64.decode(string): bytes': (text: string) => {
    spendOn(text);
    return readBytes(text, 'base64') ?? fail('the text is not base64');
  },
  'hex.encode(bytes): string': encoder('hex'),
  'hex.encode(string): string': encoder('hex'),
  '(bytes).hex(): string': encoder('hex'),
  'hex.decode(string): bytes': (text: string) => {
    spend(text.length / 4);
    return readBytes(text, 'hex') ?? fail('the text is not hex');
  },
  '(bytes).string(): string': encoder('utf8'),
  '(bytes).json(): dyn': (bytes: Uint8Array) => {
    spend(bytes.length);
    return parseJson(bufferOf(bytes), DEFAULT_LIMITS.nesting);
  },

  '(bytes).at(int): int': (bytes: Uint8Array, at: bigint) => BigInt(field(bytes, at, 1n).readUInt8()),
  '(bytes).slice(int, int?): bytes': (bytes: Uint8Array, from: bigint, to = BigInt(bytes.length)) =>
    field(bytes, from, to - from),
  ...numberReaders('BE', (bytes) => bytes),
  ...numberReaders('LE', (bytes) => Buffer.from(bytes).reverse()),

  'hash(dyn): int': hash,
};

function encoder(encoding: BufferEncoding): (data: Uint8Array | string) => string {
  return (data) => (typeof data === 'string' ? Buffer.from(data) : bufferOf(data)).toString(encoding);
}

function field(bytes: Uint8Array, at: bigint, size: bigint): Buffer {
  if (at < 0n || size < 0n || at + size > bytes.length) {
    fail(`cannot read ${size} bytes at position ${at} of ${bytes.length}`);
  }
  return bufferOf(bytes).subarray(Number(at), Number(at + size));
}

function numberReaders(order: string, toBigEndian: (bytes: Buffer) => Buffer): Definitions {
  const unsigned = (bytes: Uint8Array, at: bigint, size: bigint): bigint => {
    if (size < 1n || size > 8n) fail('an integer takes 1 to 8 bytes');
    return BigInt(`0x${toBigEndian(field(bytes, at, size)).toString('hex')}`);
  };
  return {
    [`(bytes).uint${order}(int, int): int`]: unsigned,
    [`(bytes).int${order}(int, int): int`]: (bytes: Uint8Array, at: bigint, size: bigint) => {
      const bits = unsigned(bytes, at, size);
      return BigInt.asIntN(Number(size) * 8, bits);
    },
    [`(bytes).float${order}(int, int): double`]: (bytes: Uint8Array, at: bigint, size: bigint) => {
      if (size !== 4n && size !== 8n) fail('a float takes 4 or 8 bytes');
      const bits = toBigEndian(field(bytes, at, size));
      return size === 4n ? bits.readFloatBE() : bits.readDoubleBE();
    },
  };
}

/** The first 53 bits of SHA-256: never negative, exact in any JSON reader, and easy to work out elsewhere. */
function hash(value: unknown): bigint | undefined {
  if (value === null) return undefined;
  const data = value instanceof Uint8Array ? value : (spell(value) ?? toJsonText(value, true));
  spend(HASH_STEPS);
  spendOn(data);
  return createHash('sha256').update(data).digest().readBigUInt64BE() >> 11n;
}
