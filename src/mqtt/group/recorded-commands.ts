import type { Publication } from '../publication.js';
import type { Session } from '../session/session.js';
import { digestOf } from './command-digest.js';

/** For one session. */
export const MAX_RECORDED = 1000;

/** Of all sessions together, in digests of 8 bytes. Past it, the oldest lists are forgotten. */
const MAX_SIZE = 500_000;
const LIST_SIZE = 32;

/**
 * The digests of the commands that a device has had while another gateway may still be collecting them for it. They
 * are left out of that gateway's session when it arrives.
 */
export class RecordedCommands {
  readonly #recording = new WeakSet<Session>();
  /** By the session's key, oldest first. */
  readonly #lists = new Map<string, number[]>();
  #size = 0;

  of({ record }: Session): readonly number[] {
    return this.#lists.get(record.key) ?? [];
  }

  start(session: Session): void {
    this.#recording.add(session);
  }

  stop(session: Session): void {
    this.#recording.delete(session);
    this.#forget(session.record.key);
  }

  /** For each command that a session is offered. */
  note(session: Session, { origin }: Publication): void {
    if (origin && this.#recording.has(session) && this.of(session).length < MAX_RECORDED)
      this.add(session, [digestOf(origin.message)]);
  }

  /** It starts the recording too. */
  add(session: Session, digests: readonly number[]): void {
    const { key } = session.record;
    const list = this.#lists.get(key) ?? [];
    const added = digests.slice(0, MAX_RECORDED - list.length);
    if (added.length === 0) return;
    this.start(session);
    this.#size += added.length + (list.length === 0 ? LIST_SIZE : 0);
    list.push(...added);
    this.#lists.set(key, list);
    if (this.#size <= MAX_SIZE) return;
    for (const oldest of this.#lists.keys()) {
      this.#forget(oldest);
      if (this.#size <= 0.9 * MAX_SIZE) return;
    }
  }

  #forget(key: string): void {
    const list = this.#lists.get(key);
    if (list) this.#size -= LIST_SIZE + list.length;
    this.#lists.delete(key);
  }
}
