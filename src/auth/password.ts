import { createHmac, randomBytes } from 'node:crypto';
import type { UserOptions } from './auth-options.js';
import type { CheckQueue } from './check-queue.js';
import { matchesHash, parseHash } from './password-hash.js';

/** Nobody else can compute a fingerprint, so the time taken to compare two of them tells nothing. */
const FINGERPRINT_KEY = randomBytes(32);

export function fingerprintOf(password: string | Buffer): string {
  return createHmac('sha256', FINGERPRINT_KEY).update(password).digest('base64');
}

/**
 * One user's password. Once a login has matched its hash, the fingerprint of that login decides every later one,
 * right or wrong, so reconnects, polls and guesses cost no more hashing.
 */
export class Password {
  readonly #hash: string | undefined;
  #fingerprint: string | undefined;
  /** By fingerprint: logins that give the same password share one check. */
  #checks: Map<string, Promise<void>> | undefined;

  constructor({ password, passwordHash }: Omit<UserOptions, 'role'>) {
    this.#hash = passwordHash;
    this.#fingerprint = password === undefined ? undefined : fingerprintOf(password);
  }

  get iterations(): number {
    return parseHash(this.#hash ?? '')?.iterations ?? 0;
  }

  equals(other: Password): boolean {
    return this.#hash === other.#hash && (this.#hash !== undefined || this.#fingerprint === other.#fingerprint);
  }

  async matches(password: Buffer, queue: CheckQueue, source: string): Promise<boolean> {
    const fingerprint = fingerprintOf(password);
    if (!this.#fingerprint) await (this.#checks?.get(fingerprint) ?? this.#check(password, fingerprint, queue, source));
    return fingerprint === this.#fingerprint;
  }

  async #check(password: Buffer, fingerprint: string, queue: CheckQueue, source: string): Promise<void> {
    const hash = parseHash(this.#hash ?? '');
    if (!hash) return;
    const run = async (): Promise<void> => {
      if (!this.#fingerprint && (await matchesHash(hash, password))) this.#fingerprint = fingerprint;
    };
    const checked = queue.add(source, { cost: hash.iterations, run });
    this.#checks = (this.#checks ?? new Map()).set(fingerprint, checked);
    await checked;
    this.#checks.delete(fingerprint);
    if (this.#checks.size === 0) this.#checks = undefined;
  }
}
