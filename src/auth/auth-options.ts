import type { Limits } from '../monitor/limits.js';

/** A role refuses whatever it does not grant. Filters may hold the placeholders of `Names`. */
export interface RoleOptions {
  readonly publish: readonly string[];
  readonly subscribe: readonly string[];
  /** Overrides `publish` and `subscribe`. */
  readonly deny: readonly string[];
  /** RabbitMQ's regular expressions over the names of exchanges and queues. */
  readonly amqp?: { readonly configure: string; readonly write: string; readonly read: string };
  /** Over HTTP: `true` may look and act, `read` may look, and `metrics` may read `/metrics` alone. */
  readonly admin: boolean | 'read' | 'metrics';
  /** Some of `CLIENT_LIMITS`. */
  readonly limits?: Partial<Limits>;
}

/** Exactly one of `password` and `passwordHash` is set. */
export interface UserOptions {
  readonly password?: string;
  readonly passwordHash?: string;
  readonly role: string;
}

/** Exactly one of `publicKey`, in PEM, and `jwksUrl` is set, and at least one of `role` and `roleClaim`. */
export interface JwtOptions {
  readonly publicKey?: string | undefined;
  readonly jwksUrl?: string | undefined;
  readonly issuer?: string | undefined;
  readonly audience?: string | undefined;
  readonly usernameClaim?: string | undefined;
  readonly roleClaim?: string | undefined;
  readonly role?: string | undefined;
}

export interface ServiceOptions {
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly timeoutMs: number;
  readonly cacheMs: number;
  /** For an answer that names none. */
  readonly role: string | undefined;
}

/** The `auth` block, with its files read. */
export interface AuthOptions {
  readonly users: ReadonlyMap<string, UserOptions>;
  /** Hashes by user name, from a Mosquitto password file. */
  readonly passwordFile?: { readonly hashes: ReadonlyMap<string, string>; readonly role: string };
  readonly certificates?: { readonly role: string };
  readonly jwt?: JwtOptions;
  readonly http?: ServiceOptions;
  readonly anonymous?: { readonly role: string };
  readonly roles: ReadonlyMap<string, RoleOptions>;
}
