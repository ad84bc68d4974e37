import { createHash } from 'node:crypto';
import type { IPublishPacket } from 'mqtt';
import type { Table } from '../broker/table.js';
import type { Clock } from '../monitor/clock.js';

/** An echo may never come, as when another member of a shared subscription gets it. */
const REMEMBER_MS = 60_000;
const MAX_REMEMBERED = 100_000;
const PREFIX = 'echo/';

/**
 * The commands that an MQTT 3.1.1 broker will send back, since that protocol has no way to ask it not to. Each is known
 * by a digest of its topic and payload. They are stored, because the remote session keeps an echo through a restart.
 */
export class Echoes {
  readonly #table: Table;
  readonly #clock: Clock;
  /** Oldest first. An echo that has come is here with its packet id, because the broker may repeat it. */
  readonly #sent = new Map<string, { due: number; at: number }>();

  constructor(table: Table, clock: Clock) {
    this.#table = table;
    this.#clock = clock;
    for (const { key, value } of table.rows(PREFIX)) this.#sent.set(key, { due: Number(value.toString()), at: 0 });
  }

  /** Time without a connection does not count against an echo. */
  connected(): void {
    const now = this.#clock.now();
    for (const sent of this.#sent.values()) sent.at = now;
  }

  expect(topic: string, payload: Buffer): void {
    const key = keyOf(topic, payload);
    this.#remember(key, (this.#recent(key)?.due ?? 0) + 1);
  }

  /** Whether a publish from the broker is an echo, which is then no longer due. */
  take({ topic, payload, dup, messageId }: IPublishPacket): boolean {
    if (this.#sent.size === 0) return false;
    const key = keyOf(topic, payload as Buffer);
    const taken = `${key}/${messageId}`;
    if (dup && this.#recent(taken)) return true;
    const sent = this.#recent(key);
    if (!sent) return false;
    if (--sent.due > 0) this.#table.put(key, Buffer.from(String(sent.due)));
    else this.#delete(key);
    if (messageId !== undefined) this.#remember(taken, 0);
    return true;
  }

  /** Forgets up to `count` of those sent before `time`, and returns whether that was all of them. */
  forget(count: number, time = this.#clock.now() - REMEMBER_MS): boolean {
    let left = count;
    for (const [key, { at }] of this.#sent) {
      if (at >= time) break;
      if (left-- === 0) return false;
      this.#delete(key);
    }
    return true;
  }

  #remember(key: string, due: number): void {
    this.#sent.delete(key);
    this.#sent.set(key, { due, at: this.#clock.now() });
    this.#table.put(key, Buffer.from(String(due)));
    if (this.#sent.size > MAX_REMEMBERED) this.forget(MAX_REMEMBERED / 1000, Infinity);
  }

  #delete(key: string): void {
    this.#sent.delete(key);
    this.#table.delete(key);
  }

  #recent(key: string): { due: number } | undefined {
    const sent = this.#sent.get(key);
    return sent && sent.at >= this.#clock.now() - REMEMBER_MS ? sent : undefined;
  }
}

function keyOf(topic: string, payload: Buffer): string {
  return PREFIX + createHash('sha256').update(`${topic}\0`).update(payload).digest().toString('base64url', 0, 15);
}
