/** A role refuses whatever it does not grant. Filters may hold `${client.username}` and `${client.id}`. */
export interface RoleOptions {
  readonly publish: readonly string[];
  readonly subscribe: readonly string[];
  /** Overrides `publish` and `subscribe`. */
  readonly deny: readonly string[];
  /** RabbitMQ's regular expressions over the names of exchanges and queues. */
  readonly amqp?: { readonly configure: string; readonly write: string; readonly read: string };
  /** Over HTTP: `true` may look and act, `read` may look, and `metrics` may read `/metrics` alone. */
  readonly admin: boolean | 'read' | 'metrics';
}

/** Exactly one of `password` and `passwordHash` is set. */
export interface UserOptions {
  readonly password?: string;
  readonly passwordHash?: string;
  readonly role: string;
}

/** The `auth` block, with its files read. */
export interface AuthOptions {
  readonly users: ReadonlyMap<string, UserOptions>;
  /** Hashes by user name, from a Mosquitto password file. */
  readonly passwordFile?: { readonly hashes: ReadonlyMap<string, string>; readonly role: string };
  readonly certificates?: { readonly role: string };
  /** `publicKey` is PEM. */
  readonly jwt?: {
    readonly publicKey: string;
    readonly issuer?: string;
    readonly audience?: string;
    readonly role: string;
  };
  readonly anonymous?: { readonly role: string };
  readonly roles: ReadonlyMap<string, RoleOptions>;
}
