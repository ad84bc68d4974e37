import type { Batch, Changes } from '../broker/storage.js';
import { ByteWriter } from '../message/byte-writer.js';
import { checksum } from './checksum.js';

export interface Change {
  readonly key: Buffer;
  /** With its checksum; `undefined` deletes the key. */
  readonly value: Buffer | undefined;
  readonly reclaims: boolean;
}

/** A change outside any commit's list. Without `content`, it deletes the key. */
export function changeOf(key: Buffer, content: Buffer | undefined): Change {
  const value = content && Buffer.concat([content], content.length + 4);
  if (content) value?.writeUInt32BE(checksum(key, content), content.length);
  return { key, value, reclaims: false };
}

export function sizeOf(changes: readonly Change[]): number {
  return changes.reduce((sum, { value }) => sum + (value?.length ?? 0), 0);
}

/** Room for most commits, so that the same memory serves one after another. */
const SLAB_BYTES = 4 * 1024 * 1024;

/** Collects the changes of one commit, in order. */
export class ChangeList implements Batch {
  readonly reclaiming: Changes = {
    put: (key, value) => this.#put(key, value, true),
    delete: (key) => this.#changes.push({ key, value: undefined, reclaims: true }),
  };
  readonly #out = new ByteWriter(SLAB_BYTES);
  #changes: Change[] = [];
  #actions: (() => void)[] = [];

  put(key: Buffer, value: Parameters<Changes['put']>[1]): void {
    this.#put(key, value, false);
  }

  delete(key: Buffer): void {
    this.#changes.push({ key, value: undefined, reclaims: false });
  }

  afterFlush(action: () => void): void {
    this.#actions.push(action);
  }

  /** Returns the changes so far and what is to follow their flush, and starts again. */
  take(): { changes: Change[]; actions: (() => void)[] } {
    const taken = { changes: this.#changes, actions: this.#actions };
    this.#changes = [];
    this.#actions = [];
    return taken;
  }

  /** Says that no change taken so far is needed any more. */
  recycle(): void {
    this.#out.start = this.#out.end = 0;
  }

  #put(key: Buffer, value: Parameters<Changes['put']>[1], reclaims: boolean): void {
    const out = this.#out;
    if (typeof value === 'function') value(out);
    else out.append(value);
    out.u32(checksum(key, out.bytes.subarray(out.start, out.end)));
    this.#changes.push({ key, value: out.take(), reclaims });
  }
}

/**
 * Keeps the last change to each key. Only the first few may find room, so a put must not fall behind what followed
 * an earlier one, nor a delete move ahead of what preceded it.
 */
export function withoutSuperseded(changes: readonly Change[]): Change[] {
  const latest = new Map<string, Change>();
  for (const change of changes) {
    const name = change.key.toString('latin1');
    if (!change.value) latest.delete(name);
    latest.set(name, change);
  }
  return [...latest.values()];
}
