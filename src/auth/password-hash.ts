// Mosquitto's two forms of hash, with salt and digest in base64. `causeway hash-password` writes the second.
//   $6$salt$digest              SHA-512 of the password followed by the salt
//   $7$iterations$salt$digest   PBKDF2 with HMAC-SHA-512
// And RabbitMQ's, which `causeway import` writes:
//   $rabbitmq$sha256$both       4 bytes of salt, then the SHA-256, SHA-512 or MD5 of the salt followed by the password

import { createHash, pbkdf2, randomBytes, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';

export const DEFAULT_ITERATIONS = 210_000;
/** A hash cannot be interrupted, so one of many more iterations would hold up the other logins. */
export const MAX_ITERATIONS = 10_000_000;

const DIGEST_BYTES = 64;
/** Mosquitto 2.0 reads no other length. */
const SALT_BYTES = 12;
const FORM = /^\$(?:6|7\$([1-9]\d*))\$([A-Za-z0-9+/]{2,}={0,2})\$([A-Za-z0-9+/]{86}(?:==)?)$/;
const RABBITMQ_FORM = /^\$rabbitmq\$(sha256|sha512|md5)\$([A-Za-z0-9+/]+={0,2})$/;
const RABBITMQ_SALT_BYTES = 4;

const derive = promisify(pbkdf2);

export interface PasswordHash {
  /** 0 for a plain salted hash. */
  readonly iterations: number;
  readonly salt: Buffer;
  readonly digest: Buffer;
  /** Set for RabbitMQ's form. */
  readonly algorithm?: string;
}

export function parseHash(text: string): PasswordHash | undefined {
  const [, algorithm, both] = RABBITMQ_FORM.exec(text) ?? [];
  if (algorithm && both) {
    const bytes = Buffer.from(both, 'base64');
    const digest = bytes.subarray(RABBITMQ_SALT_BYTES);
    const isWhole = digest.length === createHash(algorithm).digest().length;
    return isWhole ? { iterations: 0, salt: bytes.subarray(0, RABBITMQ_SALT_BYTES), digest, algorithm } : undefined;
  }
  const [, iterations = 0, salt, digest] = FORM.exec(text) ?? [];
  if (!salt || !digest) return undefined;
  return { iterations: Number(iterations), salt: Buffer.from(salt, 'base64'), digest: Buffer.from(digest, 'base64') };
}

export async function hashPassword(password: string | Buffer, iterations = DEFAULT_ITERATIONS): Promise<string> {
  const salt = randomBytes(SALT_BYTES);
  const digest = await derive(password, salt, iterations, DIGEST_BYTES, 'sha512');
  return `$7$${iterations}$${salt.toString('base64')}$${digest.toString('base64')}`;
}

/** PBKDF2 runs on libuv's thread pool. */
export async function matchesHash(hash: PasswordHash, password: Buffer): Promise<boolean> {
  const { iterations, salt, digest, algorithm } = hash;
  if (algorithm) return timingSafeEqual(createHash(algorithm).update(salt).update(password).digest(), digest);
  const found =
    iterations === 0
      ? createHash('sha512').update(password).update(salt).digest()
      : await derive(password, salt, iterations, DIGEST_BYTES, 'sha512');
  return timingSafeEqual(found, digest);
}
