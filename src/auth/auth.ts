import type { Claims } from '../message/device-publish.js';
import type { Monitor } from '../monitor/monitor.js';
import { systemTime } from '../monitor/time-source.js';
import type { AuthOptions } from './auth-options.js';
import { CheckQueue } from './check-queue.js';
import { LiveLogin, type LoginRegistry } from './live-login.js';
import { LiveRights } from './live-rights.js';
import type { Authenticator, Credentials, Login, Rights } from './login.js';
import { ANONYMOUS, fromPrincipal, type Identity, Policy } from './policy.js';
import { RefusalPace } from './refusal-pace.js';
import { looksLikeToken } from './token-issuer.js';

/** Without options it accepts anonymous MQTT and HTTP, and guest/guest over AMQP. */
export class Auth implements Authenticator {
  readonly #monitor: Monitor;
  readonly #registry: LoginRegistry & { policy: Policy | undefined };
  readonly #queue: CheckQueue;
  readonly #pace = new RefusalPace();

  constructor(options: AuthOptions | undefined, monitor: Monitor) {
    this.#monitor = monitor;
    this.#registry = { policy: undefined, monitor, clock: monitor.clock, watched: new Set() };
    this.#queue = new CheckQueue(monitor);
    this.reload(options);
  }

  get isConfigured(): boolean {
    return this.#registry.policy !== undefined;
  }

  /**
   * New rights apply at once; if it throws, nothing has changed. Logins are revoked once the caller's turn is over,
   * so that the wills and events of their disconnection meet the whole new configuration.
   */
  reload(options: AuthOptions | undefined): void {
    this.#registry.policy = options && new Policy(options, this.#registry.policy, this.#monitor, this.#keyWithdrawn);
    queueMicrotask(() => {
      for (const login of this.#registry.watched) login.review();
    });
  }

  /** Building the policy again has every login reviewed, which ends those that the key signed. */
  readonly #keyWithdrawn = (): void => this.reload(this.#registry.policy?.options);

  async login(credentials: Credentials): Promise<Login | undefined> {
    const startedAt = systemTime.now();
    const { policy } = this.#registry;
    const outcome = policy ? await this.#identify(policy, credentials) : identifyWithoutAuth(credentials);
    if (policy !== this.#registry.policy) return this.login(credentials);
    if (typeof outcome === 'string') return this.#refuse(credentials, outcome, startedAt);
    const role = policy?.roleOf(outcome);
    if (policy && !role) return this.#refuse(credentials, 'the login names none of auth.roles', startedAt);
    if (role && credentials.protocol === 'amqp' && !role.amqp) {
      return this.#refuse(credentials, 'the role has no amqp rights', startedAt);
    }
    return new LiveLogin(this.#registry, outcome, credentials);
  }

  rightsOf(principal: string, clientId: string, claims?: Claims): Rights {
    return new LiveRights(this.#registry, fromPrincipal(principal, claims), clientId);
  }

  isCurrent(principal: string): boolean {
    const [{ policy }, identity] = [this.#registry, fromPrincipal(principal)];
    return policy ? policy.knows(identity) : identity === ANONYMOUS || identity.method === 'hook';
  }

  /** Resolves to who it is, or to why not. A wrong password or token is never made up for by a weaker way in. */
  async #identify(policy: Policy, credentials: Credentials): Promise<Identity | string> {
    const { address, username: name = '', password: secret, certificateName } = credentials;
    const password = policy.passwordOf(name);
    if (secret?.length) {
      if (password && (await password.matches(secret, this.#queue, `${address} ${name}`))) {
        return { method: 'password', name, password };
      }
      if (policy.issuer && looksLikeToken(secret)) {
        const token = await policy.issuer.verify(secret, this.#monitor.clock, this.#queue, address);
        if (typeof token === 'string') return token;
        const name = policy.issuer.usernameIn(token.claims);
        if (name !== undefined) return { method: 'token', name, token, claims: token.claims };
        return `the token has no ${policy.options.jwt?.usernameClaim ?? 'sub'}`;
      }
      if (password) return 'wrong password';
      if (policy.service && name && !(isGuest(credentials) && policy.knows(ANONYMOUS))) {
        const claims = await policy.service.ask(credentials);
        return typeof claims === 'string' ? claims : { method: 'service', name, claims };
      }
    }
    if (certificateName) {
      const identity: Identity = { method: 'certificate', name: certificateName };
      if (policy.roleOf(identity)) return identity;
    }
    if (credentials.isVouched && !password && policy.roleOf(ANONYMOUS)) return vouchedFor(credentials);
    if (secret?.length && !isGuest(credentials)) return 'unknown user';
    return policy.roleOf(ANONYMOUS) ? ANONYMOUS : 'anonymous and guest access are off';
  }

  async #refuse({ protocol, address, username, password }: Credentials, reason: string, startedAt: number) {
    const { policy, clock } = this.#registry;
    // A browser's first request has no login: it learns from the refusal that it needs one.
    if (protocol !== 'http' || password) {
      // An unknown name may be a password or a token in the wrong field.
      const user = policy?.passwordOf(username ?? '') && username;
      this.#monitor.log('warn', 'login refused', { protocol, address, user, reason });
    }
    if (!policy || !password) return undefined;
    const delayMs = this.#pace.delayMs(address, policy.maxIterations, clock.now());
    // The delay hides real work, so it runs on real time, even where a test has given the gateway a clock of its own.
    return new Promise<undefined>((resolve) => systemTime.at(startedAt + delayMs, () => resolve(undefined)));
  }
}

function identifyWithoutAuth(credentials: Credentials): Identity | string {
  if (credentials.isVouched) return vouchedFor(credentials);
  return credentials.protocol !== 'amqp' || isGuest(credentials) ? ANONYMOUS : 'without auth, log in as guest/guest';
}

function vouchedFor({ username }: Credentials): Identity {
  return username ? { method: 'hook', name: username } : ANONYMOUS;
}

function isGuest({ username, password }: Credentials): boolean {
  return username === 'guest' && password?.toString() === 'guest';
}
