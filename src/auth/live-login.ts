import type { Claims } from '../message/device-publish.js';
import type { Cancel, Clock } from '../monitor/clock.js';
import type { Grants } from './grants.js';
import { LiveRights, type PolicySource } from './live-rights.js';
import type { Credentials, Login } from './login.js';
import { type Identity, toPrincipal } from './policy.js';

export interface LoginRegistry extends PolicySource {
  readonly clock: Clock;
  /** The logins to review after each reload. */
  readonly watched: Set<LiveLogin>;
}

/** A login holds no timer and is in no list until it is watched, so one HTTP request leaves nothing behind. */
export class LiveLogin extends LiveRights implements Login {
  readonly username: string | undefined;
  readonly principal: string;
  readonly #registry: LoginRegistry;
  readonly #protocol: Credentials['protocol'];
  /** The rights at the last review. */
  #reviewed: Grants | undefined;
  #revoked: ((reason: string) => void) | undefined;
  #cancelExpiry: Cancel | undefined;

  constructor(registry: LoginRegistry, identity: Identity, { protocol, clientId }: Credentials) {
    super(registry, identity, clientId);
    // AMQP has no anonymous login, and checks each message's `user_id` against this name.
    this.username = identity.name ?? (protocol === 'amqp' ? 'guest' : undefined);
    this.principal = toPrincipal(identity);
    this.#registry = registry;
    this.#protocol = protocol;
    this.#reviewed = this.grants;
  }

  get claims(): Claims | undefined {
    return this.identity.claims;
  }

  watch(revoked: (reason: string) => void): void {
    this.release();
    this.#revoked = revoked;
    this.#registry.watched.add(this);
    const seconds = this.identity.method === 'token' && this.claims?.exp;
    if (typeof seconds === 'number') {
      const { clock } = this.#registry;
      this.#cancelExpiry = clock.after(seconds * 1000 - clock.wall(), () => this.#revoke('the token has expired'));
    }
    // A reload may have come since the login.
    if (this.#reviewed !== this.grants) queueMicrotask(() => this.review());
  }

  release(): void {
    this.#revoked = undefined;
    this.#cancelExpiry?.();
    this.#registry.watched.delete(this);
  }

  /** Revokes the login if the present policy takes anything from it. */
  review(): void {
    const [earlier, present] = [this.#reviewed, this.grants];
    this.#reviewed = present;
    if (!present || present === earlier) return;
    const objection = earlier ? this.#registry.policy?.objectionTo(this.identity) : 'auth was switched on';
    if (objection) this.#revoke(objection);
    else if (earlier && !present.keeps(earlier, this.#protocol)) this.#revoke('the user has lost rights');
  }

  #revoke(reason: string): void {
    const revoked = this.#revoked;
    this.release();
    revoked?.(reason);
  }
}
