// What rules remember between publishes. They only read it: each verdict lists its changes, and whoever acts on the
// verdict makes them, in the same commit as its messages.

import type { Message } from '../message/message.js';

/** The keys of one step of one rule, or the Sparkplug births. */
export interface Space {
  /** It names the space in the store, so it stays the same over a reload and a restart. */
  readonly id: string;
  readonly step: 'dedupe' | 'onChange' | 'silence' | 'sparkplug';
  /** How long after its last change a key is forgotten, or for `silence` raises its alarm. */
  readonly keepMs: number;
}

export interface Entry {
  /** When it last changed, by the gateway's clock. */
  readonly at: number;
  readonly value: number | string | undefined;
}

export interface Change extends Entry {
  readonly space: Space;
  readonly key: string;
  /** What `silence` sends if the key goes quiet. */
  readonly alarm?: Message;
}

export interface Memory {
  now(): number;
  get(space: Space, key: string): Entry | undefined;
  /** How many more keys it can take without forgetting one. */
  roomIn(space: Space): number;
}

/** Memory that is never stored, for `explain` and the file's tests. No time passes in it. */
export class ScratchMemory implements Memory {
  readonly #entries = new Map<string, Entry>();

  now(): number {
    return 0;
  }

  get(space: Space, key: string): Entry | undefined {
    return this.#entries.get(space.id + key);
  }

  roomIn(): number {
    return Infinity;
  }

  commit(changes: readonly Change[]): void {
    for (const change of changes) this.#entries.set(change.space.id + change.key, change);
  }
}

/** For rules that remember nothing. It stays empty. */
export const NO_MEMORY: Memory = new ScratchMemory();
