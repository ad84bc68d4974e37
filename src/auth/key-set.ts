import { createPublicKey, type JsonWebKey, type KeyObject } from 'node:crypto';
import type { Monitor } from '../monitor/monitor.js';
import { askServer, parseObject } from './ask-server.js';

const TIMEOUT_MS = 5000;
const FRESH_MS = 5 * 60_000;

/** Anyone can name an unknown key, so the provider is asked at most this often. */
const MIN_INTERVAL_MS = 1000;

const MIN_RSA_BITS = 2048;
const CURVES: Readonly<Record<string, string>> = { prime256v1: 'ES256', secp384r1: 'ES384', secp521r1: 'ES512' };

interface NamedKey {
  readonly id: unknown;
  readonly key: KeyObject;
}

/** The signing keys that a provider publishes as a JWKS. The last good set stays for as long as the provider is down. */
export class KeySet {
  #keys: readonly NamedKey[] = [];
  #askedAt = -Infinity;
  #refreshing: Promise<void> | undefined;

  /** `withdrawn` is called when a key has left the set. */
  constructor(
    readonly url: string,
    readonly monitor: Monitor,
    readonly withdrawn: () => void,
  ) {}

  has(key: KeyObject): boolean {
    return this.#keys.some((known) => known.key.equals(key));
  }

  /** The keys that may have signed a token with this header. Only a login whose key is unknown waits for the provider. */
  async keysFor({ kid, alg }: Readonly<Record<string, unknown>> = {}): Promise<KeyObject[]> {
    const fits = ({ id, key }: NamedKey) => id === (kid ?? id) && algorithmsOf(key).includes(alg as string);
    const known = () => this.#keys.filter(fits).map(({ key }) => key);
    if (known().length === 0) await this.refresh();
    else if (this.monitor.clock.now() >= this.#askedAt + FRESH_MS) void this.refresh();
    return known();
  }

  refresh(): Promise<void> {
    this.#refreshing ??= this.#fetch().finally(() => {
      this.#refreshing = undefined;
    });
    return this.#refreshing;
  }

  async #fetch(): Promise<void> {
    const { clock } = this.monitor;
    const waitMs = this.#askedAt + MIN_INTERVAL_MS - clock.now();
    if (waitMs > 0) await clock.sleep(waitMs);
    this.#askedAt = clock.now();
    try {
      const { status, text } = await askServer({ url: this.url, timeoutMs: TIMEOUT_MS }, clock);
      if (status !== 200) throw new Error(`it answered ${status}`);
      const keys = [parseObject(text)?.keys].flat().flatMap(readKey);
      if (keys.length === 0) throw new Error('its answer is not a JWKS with a signing key that can be used');
      const earlier = this.#keys;
      this.#keys = keys;
      if (!earlier.every(({ key }) => this.has(key))) this.withdrawn();
    } catch (error) {
      const fields = { cause: (error as Error).message, cachedKeys: this.#keys.length };
      this.monitor.log('error', 'the keys at auth.jwt.jwksUrl cannot be fetched', fields);
    }
  }
}

/** A set may also hold keys for encryption, and kinds that are not known here. */
function readKey(entry: unknown): NamedKey[] {
  try {
    const jwk = entry as JsonWebKey;
    const key = createPublicKey({ key: jwk, format: 'jwk' });
    return (jwk.use ?? 'sig') === 'sig' && algorithmsOf(key).length > 0 ? [{ id: jwk.kid, key }] : [];
  } catch {
    return [];
  }
}

/** The algorithms that a token may name. The key decides, so a token cannot ask for `none` or an HMAC. */
export function algorithmsOf({ asymmetricKeyType: type, asymmetricKeyDetails: details }: KeyObject): string[] {
  if (type === 'ed25519') return ['EdDSA', 'Ed25519'];
  if (type === 'rsa' && (details?.modulusLength ?? 0) >= MIN_RSA_BITS) {
    return ['RS256', 'RS384', 'RS512', 'PS256', 'PS384', 'PS512'];
  }
  const algorithm = CURVES[details?.namedCurve ?? ''];
  return algorithm ? [algorithm] : [];
}
