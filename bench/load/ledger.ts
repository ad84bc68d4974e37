// Every body carries a stamp: stream (4 digits), number in the stream (6) and the slot of its send time (4).
// A digit is five bits added to '0', so a stamp is safe inside a JSON string, a topic level or a routing key.

import { createHistogram } from 'node:perf_hooks';

export const STAMP = '~'.repeat(14);
const JSON_START = '{"id":"';
const SLOTS = 2 ** 20;

export function writeDigits(bytes: Buffer, at: number, count: number, value: number): void {
  for (let i = 0; i < count; i++) bytes[at + i] = 48 + ((value >> (5 * i)) & 31);
}

function readDigits(bytes: Buffer, at: number, count: number): number {
  let value = 0;
  for (let i = 0; i < count; i++) value |= ((bytes[at + i] as number) - 48) << (5 * i);
  return value;
}

/** A body with room for a stamp. With a severity, it is a JSON reading. */
export function makeBody(size: number, severity?: number): Buffer {
  if (severity === undefined) return Buffer.from(STAMP.padEnd(size, 'x'));
  const fields = `${JSON_START}${STAMP}","severity":${severity},"site":"oslo","celsius":-18.25,"door":false,"note":"`;
  return Buffer.from(`${fields.padEnd(size - 2, 'x')}"}`);
}

/** A body with room for a stamp, as a device reports: a short list of readings, and fields up to the size. */
export function makeReport(size: number): Buffer {
  const readings = [4.5, 5.25, 3.75, 9.5].map((celsius, index) => ({ sensor: `probe-${index}`, celsius, ok: true }));
  const report: Record<string, unknown> = { id: STAMP, site: 'oslo', severity: 3, readings };
  for (let index = 0; JSON.stringify(report).length < size - 50; index++) {
    report[`channel_${index}`] = index % 2 === 0 ? 1000.5 + index : `state-${index}`;
  }
  return Buffer.from(`${`${JSON.stringify(report).slice(0, -1)},"note":"`.padEnd(size - 2, 'x')}"}`);
}

/** Counts messages out and in. Each consumer must see each of its streams whole, once and in order. */
export class Ledger {
  sent = 0;
  acknowledged = 0;
  /** Deliveries to all consumers together. */
  received = 0;
  /** In microseconds, from sending to receiving. */
  readonly latency = createHistogram();
  readonly #streams: number;
  readonly #bodyBytes: number;
  readonly #fail: (error: Error) => void;
  readonly #nextOut: Int32Array;
  readonly #nextIn: Int32Array;
  readonly #sentAt = new Float64Array(SLOTS);

  constructor(streams: number, copies: number, bodyBytes: number, fail: (error: Error) => void) {
    this.#streams = streams;
    this.#bodyBytes = bodyBytes;
    this.#fail = fail;
    this.#nextOut = new Int32Array(streams);
    this.#nextIn = new Int32Array(streams * copies);
  }

  stamp(bytes: Buffer, at: number, stream: number, time: number): void {
    const slot = this.sent++ & (SLOTS - 1);
    this.#sentAt[slot] = time;
    writeDigits(bytes, at, 4, stream);
    writeDigits(bytes, at + 4, 6, (this.#nextOut[stream] as number)++);
    writeDigits(bytes, at + 10, 4, slot);
  }

  /** Returns the message's stream. */
  receive(copy: number, bytes: Buffer, body: number, size: number, now: number): number {
    const at = bytes[body] === JSON_START.charCodeAt(0) ? body + JSON_START.length : body;
    const stream = readDigits(bytes, at, 4);
    const number = readDigits(bytes, at + 4, 6);
    const expected = (this.#nextIn[copy * this.#streams + stream] as number)++;
    if (size !== this.#bodyBytes) this.#fail(new Error(`a body of ${this.#bodyBytes} bytes arrived with ${size}`));
    else if (number !== expected) {
      const fault = number < expected ? 'duplicate' : 'loss or reordering';
      this.#fail(new Error(`${fault}: stream ${stream} delivered message ${number} in place of ${expected}`));
    } else {
      const sentAt = this.#sentAt[readDigits(bytes, at + 10, 4)] as number;
      this.latency.record(Math.max(1, Math.round((now - sentAt) * 1000)));
    }
    this.received++;
    return stream;
  }
}
