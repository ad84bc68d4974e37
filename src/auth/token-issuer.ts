import { createPublicKey, type KeyObject } from 'node:crypto';
import type { Claims } from '../message/device-publish.js';
import type { Clock } from '../monitor/clock.js';
import { parseObject } from './ask-server.js';
import type { JwtOptions } from './auth-options.js';
import type { CheckQueue } from './check-queue.js';
import { algorithmsOf, type KeySet } from './key-set.js';
import { claimAt, claimText } from './placeholders.js';

/** Checking a signature takes about as long as this many iterations of PBKDF2. */
const SIGNATURE_COST = 500;

const BAD_SIGNATURE = 'the token is not valid: ERR_JWS_SIGNATURE_VERIFICATION_FAILED';

/** What is kept of a verified JWT. */
export interface Token {
  readonly claims: Claims;
  readonly key: KeyObject;
}

/** A JSON object in base64 starts with `ey`, or with `ew` if a tab or a line break follows its brace. */
export function looksLikeToken(secret: Buffer): boolean {
  return /^e[wy][\w-]+\.[\w-]+\.[\w-]*$/.test(secret.toString('latin1'));
}

/** Whoever signs the JWTs that the gateway accepts, with one key or with those of a `keySet`. */
export class TokenIssuer {
  readonly #options: JwtOptions;
  readonly #key: KeyObject | undefined;

  constructor(
    options: JwtOptions,
    readonly keySet: KeySet | undefined,
  ) {
    this.#options = options;
    this.#key = options.publicKey === undefined ? undefined : createPublicKey(options.publicKey);
  }

  /** Resolves to the token, or to why it is refused. */
  async verify(secret: Buffer, clock: Clock, queue: CheckQueue, source: string): Promise<Token | string> {
    const header = parseObject(Buffer.from(secret.toString('latin1', 0, secret.indexOf('.')), 'base64url').toString());
    const verifyWith = async (keys: readonly KeyObject[] = []): Promise<Token | string> => {
      let outcome: Token | string = "the token's key is unknown";
      for (const key of keys) {
        outcome = await this.#check(secret, key, clock, queue, source);
        if (outcome !== BAD_SIGNATURE) break;
      }
      return outcome;
    };
    const outcome = await verifyWith(this.#key ? [this.#key] : await this.keySet?.keysFor(header));
    if (outcome !== BAD_SIGNATURE || !this.keySet) return outcome;
    // A provider may replace a key and keep its id, or use none.
    await this.keySet.refresh();
    return verifyWith(await this.keySet.keysFor(header));
  }

  /** The token may have been verified before a reload. */
  accepts({ key, claims }: Token): boolean {
    const { issuer, audience } = this.#options;
    return (
      (this.#key?.equals(key) ?? this.keySet?.has(key) ?? false) &&
      (issuer === undefined || claims.iss === issuer) &&
      (audience === undefined || [claims.aud].flat().includes(audience))
    );
  }

  usernameIn(claims: Claims): string | undefined {
    const { usernameClaim } = this.#options;
    // RFC 7519 has `sub` be text.
    return usernameClaim || typeof claims.sub === 'string' ? claimText(claims, usernameClaim ?? 'sub') : undefined;
  }

  /** The roles to try, in order. */
  rolesIn(claims: Claims | undefined): unknown[] {
    const { roleClaim, role } = this.#options;
    return [roleClaim === undefined ? [] : claimAt(claims, roleClaim), role].flat();
  }

  async #check(
    secret: Buffer,
    key: KeyObject,
    clock: Clock,
    queue: CheckQueue,
    source: string,
  ): Promise<Token | string> {
    const { jwtVerify } = await import('jose/jwt/verify');
    let outcome: Token | string = 'the token could not be checked in time';
    const run = async (): Promise<void> => {
      const options = { algorithms: algorithmsOf(key), currentDate: new Date(clock.wall()) };
      outcome = await jwtVerify(secret, key, options).then(
        ({ payload: claims }) =>
          this.accepts({ key, claims }) ? { key, claims } : 'the token has the wrong iss or aud',
        // A message could quote the token.
        ({ code = 'malformed' }: { code?: string }) => `the token is not valid: ${code}`,
      );
    };
    await queue.add(source, { cost: SIGNATURE_COST, run });
    return outcome;
  }
}
