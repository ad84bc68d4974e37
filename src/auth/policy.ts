import { isDeepStrictEqual } from 'node:util';
import type { Claims } from '../message/device-publish.js';
import type { Monitor } from '../monitor/monitor.js';
import type { AuthOptions, RoleOptions, UserOptions } from './auth-options.js';
import { KeySet } from './key-set.js';
import { LoginService } from './login-service.js';
import { Password } from './password.js';
import { type Token, TokenIssuer } from './token-issuer.js';

/** Who someone has proved to be. The same name proved in another way is someone else. */
export type Identity = { readonly claims?: Claims | undefined } & (
  | { readonly method: 'anonymous'; readonly name?: undefined }
  | { readonly method: 'certificate' | 'hook' | 'service'; readonly name: string }
  | { readonly method: 'password'; readonly name: string; readonly password?: Password }
  | { readonly method: 'token'; readonly name: string; readonly token?: Token }
);

export const ANONYMOUS: Identity = { method: 'anonymous' };

/** Principals are stored with sessions: `method:name`, or nothing for anonymous access. */
export function toPrincipal({ method, name }: Identity): string {
  return method === 'anonymous' ? '' : `${method}:${name}`;
}

export function fromPrincipal(principal: string, claims?: Claims): Identity {
  const colon = principal.indexOf(':');
  if (colon < 0) return ANONYMOUS;
  return { method: principal.slice(0, colon), name: principal.slice(colon + 1), claims } as Identity;
}

/** One version of the `auth` block, ready for look-ups. A reload replaces it whole. */
export class Policy {
  readonly issuer: TokenIssuer | undefined;
  readonly service: LoginService | undefined;
  /** Of the costliest hash. */
  readonly maxIterations: number = 0;
  readonly #users = new Map<string, { readonly password: Password; readonly role: string }>();

  /** Passwords, keys and a service that have not changed since `earlier` keep their caches. */
  constructor(
    readonly options: AuthOptions,
    earlier: Policy | undefined,
    monitor: Monitor,
    keyWithdrawn: () => void,
  ) {
    const { jwt, http } = options;
    const [keySet, service] = [earlier?.issuer?.keySet, earlier?.service];
    const keysAt = (url: string) => (keySet?.url === url ? keySet : new KeySet(url, monitor, keyWithdrawn));
    this.issuer = jwt && new TokenIssuer(jwt, jwt.jwksUrl === undefined ? undefined : keysAt(jwt.jwksUrl));
    this.service = http && (isDeepStrictEqual(http, service?.options) ? service : new LoginService(http, monitor));
    for (const [name, user] of usersOf(options)) {
      const password = new Password(user);
      const known = earlier?.passwordOf(name);
      this.#users.set(name, { password: known?.equals(password) ? known : password, role: user.role });
      this.maxIterations = Math.max(this.maxIterations, password.iterations);
    }
  }

  passwordOf(name: string): Password | undefined {
    return this.#users.get(name)?.password;
  }

  /** Whether anyone can log in under this name in this way. */
  knows(identity: Identity): boolean {
    return this.#roleNamesOf(identity) !== undefined;
  }

  roleOf(identity: Identity): RoleOptions | undefined {
    const { roles } = this.options;
    return roles.get(this.#roleNamesOf(identity)?.find((name) => roles.has(name as string)) as string);
  }

  /** Why an identity that was proved under an earlier policy no longer holds, if it does not. */
  objectionTo(identity: Identity): string | undefined {
    if (!this.roleOf(identity)) return 'the user was removed';
    if (identity.method === 'password' && identity.password && identity.password !== this.passwordOf(identity.name)) {
      return 'the password was changed';
    }
    if (identity.method !== 'token' || !identity.token) return undefined;
    const isTrusted =
      this.issuer?.accepts(identity.token) && this.issuer.usernameIn(identity.token.claims) === identity.name;
    return isTrusted ? undefined : 'the token is no longer trusted';
  }

  /** The first of them that exists is its role. */
  #roleNamesOf({ method, name, claims }: Identity): unknown[] | undefined {
    const { anonymous, certificates, http } = this.options;
    const only = (entry: { readonly role: string } | undefined) => entry && [entry.role];
    switch (method) {
      case 'anonymous':
      case 'hook':
        return only(anonymous);
      case 'certificate':
        return only(certificates);
      case 'password':
        return only(this.#users.get(name));
      case 'token':
        return this.issuer?.rolesIn(claims);
      case 'service':
        return http && [claims?.role ?? http.role];
    }
  }
}

/** `users` come last, so that they override the password file. */
function* usersOf({ users, passwordFile }: AuthOptions): Iterable<[string, UserOptions]> {
  if (passwordFile) {
    for (const [name, passwordHash] of passwordFile.hashes) yield [name, { passwordHash, role: passwordFile.role }];
  }
  yield* users;
}
