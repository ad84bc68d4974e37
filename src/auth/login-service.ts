import type { Claims } from '../message/device-publish.js';
import type { Monitor } from '../monitor/monitor.js';
import { askServer, parseObject } from './ask-server.js';
import type { ServiceOptions } from './auth-options.js';
import type { Credentials } from './login.js';
import { fingerprintOf } from './password.js';

const MAX_CACHED = 20_000;

/** Services written for other brokers refuse with status 200 and one of these members. */
const VERDICT_MEMBERS = [
  'result',
  'allow',
  'allowed',
  'ok',
  'success',
  'authenticated',
  'authorized',
  'valid',
  'status',
];
const YES: readonly unknown[] = [true, 'allow', 'ok', 'success'];

/** The user's own HTTP service, which decides logins. Whatever is not a clear yes is a no. */
export class LoginService {
  /** Accepted logins and open questions, oldest first, by a keyed digest of the question. */
  readonly #cache = new Map<string, { readonly answer: Promise<Claims | string>; expiresAt: number }>();

  constructor(
    readonly options: ServiceOptions,
    readonly monitor: Monitor,
  ) {}

  /** Resolves to the claims that it gives, with its `role` among them, or to why the login is refused. */
  async ask({ username, password, clientId, protocol, address }: Credentials): Promise<Claims | string> {
    const { clock } = this.monitor;
    const body = JSON.stringify({ username, password: password?.toString(), clientId, protocol, address });
    const key = fingerprintOf(body);
    for (const [oldest, { expiresAt }] of this.#cache) {
      if (expiresAt > clock.now() && this.#cache.size < MAX_CACHED) break;
      this.#cache.delete(oldest);
    }
    const cached = this.#cache.get(key);
    if (cached && cached.expiresAt > clock.now()) return cached.answer;
    const entry = { answer: this.#request(body), expiresAt: Infinity };
    this.#cache.delete(key);
    this.#cache.set(key, entry);
    const answer = await entry.answer;
    entry.expiresAt = clock.now() + this.options.cacheMs;
    if (typeof answer === 'string') this.#cache.delete(key);
    return answer;
  }

  async #request(body: string): Promise<Claims | string> {
    try {
      const { status, text } = await askServer({ ...this.options, body }, this.monitor.clock);
      if ([401, 403, 404].includes(status)) return `the login service answered ${status}`;
      if (status < 200 || status > 299) throw new Error(`it answered ${status}`);
      return readAnswer(text.trim());
    } catch (error) {
      this.monitor.log('error', 'the login service cannot be asked', { cause: (error as Error).message });
      return 'the login service cannot be asked';
    }
  }
}

function readAnswer(text: string): Claims | string {
  const answer = parseObject(text) ?? { result: text === '' || text.toLowerCase() };
  const { role, claims, error } = answer;
  const members = Object.entries(answer);
  const verdicts = members.filter(([name]) => VERDICT_MEMBERS.includes(name.toLowerCase()));
  const isUnderstood = verdicts.length > 0 || role || claims || members.every(([, value]) => value === null);
  const isYes = isUnderstood && !error && verdicts.every(([, value]) => YES.includes(value));
  if (!isYes) return "the body of the login service's answer is not a yes";
  // Only the answer's own `role` may choose one.
  return { ...(typeof claims === 'object' && claims), role: role ?? undefined };
}
