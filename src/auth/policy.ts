import type { AuthOptions, RoleOptions, UserOptions } from './auth-options.js';
import { Password } from './password.js';
import { type Token, TokenIssuer } from './token-issuer.js';

/** Who someone has proved to be. The same name proved in another way is someone else. */
export type Identity =
  | { readonly method: 'anonymous'; readonly name?: undefined }
  | { readonly method: 'certificate' | 'hook'; readonly name: string }
  | { readonly method: 'password'; readonly name: string; readonly password?: Password }
  | { readonly method: 'token'; readonly name: string; readonly token?: Token };

export const ANONYMOUS: Identity = { method: 'anonymous' };

/** Principals are stored with sessions: `method:name`, or nothing for anonymous access. */
export function toPrincipal({ method, name }: Identity): string {
  return method === 'anonymous' ? '' : `${method}:${name}`;
}

export function fromPrincipal(principal: string): Identity {
  const colon = principal.indexOf(':');
  if (colon < 0) return ANONYMOUS;
  return { method: principal.slice(0, colon), name: principal.slice(colon + 1) } as Identity;
}

/** One version of the `auth` block, ready for look-ups. A reload replaces it whole. */
export class Policy {
  readonly issuer: TokenIssuer | undefined;
  /** Of the costliest hash. */
  readonly maxIterations: number = 0;
  readonly #options: AuthOptions;
  readonly #users = new Map<string, { readonly password: Password; readonly role: string }>();

  /** Passwords that have not changed since `earlier` keep what logins have taught them. */
  constructor(options: AuthOptions, earlier: Policy | undefined) {
    this.#options = options;
    this.issuer = options.jwt && new TokenIssuer(options.jwt);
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

  roleOf(identity: Identity): RoleOptions | undefined {
    const name = this.#entryOf(identity)?.role;
    return name === undefined ? undefined : this.#options.roles.get(name);
  }

  /** Why an identity that was proved under an earlier policy no longer holds, if it does not. */
  objectionTo(identity: Identity): string | undefined {
    if (!this.roleOf(identity)) return 'the user was removed';
    if (identity.method === 'password' && identity.password && identity.password !== this.passwordOf(identity.name)) {
      return 'the password was changed';
    }
    if (identity.method === 'token' && identity.token && !this.issuer?.accepts(identity.token)) {
      return 'the token is no longer trusted';
    }
    return undefined;
  }

  #entryOf({ method, name }: Identity): { readonly role: string } | undefined {
    switch (method) {
      case 'anonymous':
      case 'hook':
        return this.#options.anonymous;
      case 'certificate':
        return this.#options.certificates;
      case 'password':
        return this.#users.get(name);
      case 'token':
        return this.#options.jwt;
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
