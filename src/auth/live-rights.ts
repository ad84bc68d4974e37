import type { Limits } from '../monitor/limits.js';
import { isSystemTopic } from '../topic/filter.js';
import type { RoleOptions } from './auth-options.js';
import { Grants } from './grants.js';
import type { AdminRight, Rights } from './login.js';
import type { Identity, Policy } from './policy.js';

const NO_ROLE: RoleOptions = { publish: [], subscribe: [], deny: [], admin: false };

/** Where the present policy is found. There is none without an `auth` block, and then everything is allowed. */
export interface PolicySource {
  readonly policy: Policy | undefined;
  readonly monitor: { readonly limits: Limits };
}

/** The rights of an identity under whichever policy applies when it is asked. */
export class LiveRights implements Rights {
  readonly #source: PolicySource;
  readonly #clientId: string | undefined;
  #policy: Policy | undefined;
  #grants: Grants | undefined;

  constructor(
    source: PolicySource,
    protected readonly identity: Identity,
    clientId: string | undefined,
  ) {
    this.#source = source;
    this.#clientId = clientId;
  }

  get limits(): Limits {
    const { limits } = this.#source.monitor;
    return this.grants?.limitsOver(limits) ?? limits;
  }

  mayAdminister(right: AdminRight): boolean {
    return this.grants?.mayAdminister(right) ?? true;
  }

  mayPublish(topic: string): boolean {
    return !isSystemTopic(topic) && (this.grants?.mayPublish(topic) ?? true);
  }

  maySubscribe(filter: string): boolean {
    return this.grants?.maySubscribe(filter) ?? true;
  }

  denies(filter: string): boolean {
    return this.grants?.denies(filter) ?? false;
  }

  mayReceive(topic: string): boolean {
    return this.maySubscribe(topic);
  }

  mayAccess(access: 'configure' | 'write' | 'read', name: string): boolean {
    return this.grants?.mayAccess(access, name) ?? true;
  }

  protected get grants(): Grants | undefined {
    if (this.#policy !== this.#source.policy) this.#follow(this.#source.policy);
    return this.#grants;
  }

  #follow(policy: Policy | undefined): void {
    const role = policy?.objectionTo(this.identity) ? undefined : policy?.roleOf(this.identity);
    this.#policy = policy;
    const { name: username, claims } = this.identity;
    this.#grants = policy && new Grants(role ?? NO_ROLE, { username, id: this.#clientId, claims });
  }
}
