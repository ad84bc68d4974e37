// CBOR and MessagePack.

import { spend } from '../cel/steps.js';
import { Timestamp } from '../cel/time.js';
import { bufferOf, isMapping, keysOf, lookUp, Optional, spell, Uint } from '../cel/values.js';
import { library } from '../library.js';
import { fail } from '../rule-error.js';
import { adopt, asRuleError, type Codec } from './codec.js';

export function cborCodec(): Codec {
  const { decode, encode, Tag } = library('cbor2') as typeof import('cbor2');
  const contentOf = (value: object): unknown => {
    if (value instanceof Tag) return value.contents;
    return value instanceof Set || ArrayBuffer.isView(value) ? [...(value as Set<unknown>)] : String(value);
  };
  return {
    contentType: 'application/cbor',
    decode(bytes, { limits: { nesting } }) {
      // Any byte may be a whole item.
      spend(bytes.length * 2);
      const decoded = asRuleError('the payload is not CBOR', () => decode(bytes, { preferMap: true }));
      return adopt(decoded, nesting, contentOf);
    },
    encode: (value) =>
      bufferOf(asRuleError('CBOR cannot hold it', () => encode(toNative(value, (pairs) => new Map(pairs))))),
  };
}

export function msgpackCodec(): Codec {
  const { decode, encode } = library('@msgpack/msgpack') as typeof import('@msgpack/msgpack');
  const options = { useBigInt64: true };
  return {
    contentType: 'application/msgpack',
    decode(bytes, { limits: { nesting } }) {
      const decoded = asRuleError('the payload is not MessagePack', () => decode(checkLengths(bytes), options));
      return adopt(decoded, nesting, (extension) => ({ ...extension }));
    },
    encode: (value) =>
      Buffer.from(
        asRuleError('MessagePack cannot hold it', () => encode(toNative(value, Object.fromEntries), options)),
      ),
  };
}

/** What follows each of the bytes 0xc0 to 0xdf: how many bytes give a length, and how many more are fixed. */
const LENGTH_BYTES = '00001241240000000000000001242424';
const FIXED_BYTES = [0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17];

/** The library allocates a list at the length that its header claims, so a few KB of headers could ask for gigabytes. */
function checkLengths(bytes: Buffer): Buffer {
  for (let at = 0, itemsLeft = 1; itemsLeft > 0; itemsLeft--) {
    if (itemsLeft > bytes.length - at) fail('the payload is not MessagePack (it ends too soon)');
    spend(1);
    const head = bytes[at++] as number;
    if (head < 0x80 || head >= 0xe0) continue;
    const width = head < 0xc0 ? 0 : Number(LENGTH_BYTES[head - 0xc0]);
    const length = width > 0 ? bytes.readUIntBE(at, width) : head < 0xc0 ? head & (head < 0xa0 ? 0x0f : 0x1f) : 0;
    at += width + (FIXED_BYTES[head - 0xc0] ?? 0);
    if (head < 0x90 || head >= 0xde) itemsLeft += length * 2;
    else if (head < 0xa0 || head >= 0xdc) itemsLeft += length;
    else at += length;
  }
  return bytes;
}

/** Both libraries write a small integer from a number, and a large one from a bigint. */
function toNative(value: unknown, toMap: (pairs: [never, unknown][]) => unknown): unknown {
  spend(8);
  if (value instanceof Uint || value instanceof Optional) return toNative(value.value, toMap);
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) {
    const number = Number(value);
    return number >= -(2 ** 31) && number < 2 ** 32 ? number : BigInt(value as number);
  }
  if (typeof value !== 'object' || value === null) return value ?? null;
  if (value instanceof Uint8Array) return new Uint8Array(value.buffer, value.byteOffset, value.length);
  if (value instanceof Timestamp) return value.localTo();
  if (Array.isArray(value)) return value.map((item) => toNative(item, toMap));
  if (!isMapping(value)) return spell(value) ?? null;
  return toMap(keysOf(value).map((key) => [toNative(key, toMap) as never, toNative(lookUp(value, key), toMap)]));
}
