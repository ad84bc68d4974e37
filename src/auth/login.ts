import type { Claims } from '../message/device-publish.js';
import type { Limits } from '../monitor/limits.js';

export interface Credentials {
  readonly protocol: 'mqtt' | 'amqp' | 'http';
  readonly address: string;
  readonly username: string | undefined;
  /** A password or a JWT. */
  readonly password: Buffer | undefined;
  /** The common name of a verified client certificate. */
  readonly certificateName: string | undefined;
  /** The MQTT client id. */
  readonly clientId?: string;
  /** An embedding application's hook has accepted this name and password. */
  readonly isVouched?: boolean;
}

/** What can be asked of the HTTP listener. Each includes those before it. */
export const ADMIN_RIGHTS = ['metrics', 'read', 'act'] as const;
export type AdminRight = (typeof ADMIN_RIGHTS)[number];

/** What someone may do. The answers follow each reload, so ask again rather than remember. */
export interface Rights {
  /** The gateway's limits, with those that the role overrides. */
  readonly limits: Limits;
  mayAdminister(right: AdminRight): boolean;
  mayPublish(topic: string): boolean;
  /** Whether a grant covers the whole filter, and no `deny` does. Pass it without its `$share/group/`. */
  maySubscribe(filter: string): boolean;
  /** Whether a `deny` covers the whole filter. */
  denies(filter: string): boolean;
  /** Whether a message may be sent to them: an allowed filter can still match a denied topic. */
  mayReceive(topic: string): boolean;
  mayAccess(access: 'configure' | 'write' | 'read', name: string): boolean;
}

export interface Login extends Rights {
  /** The name that was proved. `undefined` for anonymous access, whatever name the client gave. */
  readonly username: string | undefined;
  /** Names the user and how they logged in, as text that can be stored. See `Authenticator.rightsOf`. */
  readonly principal: string;
  /** What a token or the login service says of them. */
  readonly claims: Claims | undefined;
  /** Calls back once if the token expires, or a reload removes the user or takes rights away. Then disconnect. */
  watch(revoked: (reason: string) => void): void;
  /** Call it when the connection ends. */
  release(): void;
}

export interface Authenticator {
  /** Resolves to `undefined` for a refusal, perhaps after a delay. It never rejects. */
  login(credentials: Credentials): Promise<Login | undefined>;
  /** The present rights of an earlier login that is not connected: for its stored session or will. */
  rightsOf(principal: string, clientId: string, claims?: Claims): Rights;
  /** Whether anyone can still log in as this principal. If not, its session need not keep its client id. */
  isCurrent(principal: string): boolean;
}
