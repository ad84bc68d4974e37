// Checks of the values in an `auth` block. Each returns what is wrong, and none quotes the value.

import { createPublicKey } from 'node:crypto';
import { isFilter } from '../topic/filter.js';
import { algorithmsOf } from './key-set.js';
import { MAX_ITERATIONS, parseHash } from './password-hash.js';
import { fillIn } from './placeholders.js';

const UNKNOWN_PLACEHOLDER = 'a role can hold only ${client.username}, ${client.id} and ${client.claims.NAME}';

/** PCRE syntax that JavaScript would silently read as something else. */
const PCRE_ONLY = /(?<!\\)(?:\\\\)*\\[AzZQEhHRKGpP]|\[:\^?[a-z]+:\]/;

export function hashProblem(hash: string): string | undefined {
  const parsed = parseHash(hash);
  if (parsed && parsed.iterations > MAX_ITERATIONS) return `this hash has more than ${MAX_ITERATIONS} iterations`;
  if (parsed) return undefined;
  const cause = /^\$[67]\$/.test(hash) ? 'this hash is incomplete or damaged' : 'this is not a $6$ or $7$ hash';
  return `${cause}: make one with \`causeway hash-password\` or \`mosquitto_passwd -H sha512-pbkdf2\``;
}

export function roleFilterProblem(filter: string): string | undefined {
  const sample = withSampleNames(filter);
  if (sample.includes('${')) return UNKNOWN_PLACEHOLDER;
  if (/(^|\/)%[uc](\/|$)/.test(sample)) return 'write ${client.username} for %u, and ${client.id} for %c';
  if (sample.startsWith('$share/')) return 'leave out $share/GROUP/: a grant covers shared subscriptions too';
  if (!isFilter(sample)) return 'this is not a topic filter: + and # must each fill a level, and # must come last';
  return undefined;
}

export function amqpPatternProblem(pattern: string): string | undefined {
  const sample = withSampleNames(pattern);
  if (sample.includes('${')) return UNKNOWN_PLACEHOLDER;
  if (PCRE_ONLY.test(sample)) return 'patterns are JavaScript regular expressions: use ^, $ and ranges such as [a-z]';
  try {
    new RegExp(sample);
    return undefined;
  } catch (error) {
    const cause = (error as Error).message.split(': ').at(-1)?.toLowerCase();
    return `this is not a regular expression (${cause}): ".*" grants every name, and "" none`;
  }
}

export function publicKeyProblem(pem: string): string | undefined {
  if (pem.includes('PRIVATE KEY-----')) return 'this is a private key: `openssl pkey -pubout` gives its public half';
  try {
    if (algorithmsOf(createPublicKey(pem)).length > 0) return undefined;
    return 'this key cannot verify tokens: use RSA of at least 2048 bits, P-256, P-384, P-521 or Ed25519';
  } catch {
    return 'this is not a public key or a certificate in PEM form';
  }
}

export function serviceUrlProblem(url: string): string | undefined {
  return URL.canParse(url) && /^https?:\/\//i.test(url) ? undefined : 'expected an http:// or https:// URL';
}

function withSampleNames(template: string): string {
  return fillIn(template, { username: 'name', id: 'id' }, (name) => name ?? 'claim') as string;
}
