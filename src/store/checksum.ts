// A stored value is its content followed by a CRC-32 of its key and content. lmdb has no checksums of its own.

import { crc32 } from 'node:zlib';
import { DamagedError } from '../broker/storage.js';

export function checksum(key: Uint8Array, content: Uint8Array): number {
  // zlib takes an empty buffer, which has no address, as a request for the initial value.
  return content.length === 0 ? crc32(key) : crc32(content, crc32(key));
}

export function isIntact(key: Buffer, value: Buffer): boolean {
  return value.length >= 4 && value.readUInt32BE(value.length - 4) === checksum(key, value.subarray(0, -4));
}

/** @throws DamagedError */
export function contentOf(key: Buffer, value: Buffer): Buffer {
  if (!isIntact(key, value)) throw damageIn(key, value);
  return value.subarray(0, -4);
}

export function damageIn(key: Buffer, bytes: Buffer): DamagedError {
  return Object.assign(new DamagedError(`the record ${key.toString('hex', 0, 24)} fails its checksum`), { bytes });
}
