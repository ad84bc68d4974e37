import type { Client, Listener } from './client.js';
import { type Ledger, makeBody, makeReport, STAMP, writeDigits } from './ledger.js';
import { deviceName, type Load, SENSOR_DIGITS } from './load.js';
import { output } from './output.js';

const SENSOR = '^'.repeat(SENSOR_DIGITS);

interface Template {
  readonly stream: number;
  readonly bytes: Buffer;
  readonly sensorAt: number;
  readonly stampAt: number;
}

/** Sends its streams in turn over one connection. A stream is one device's messages of one priority. */
export class Publisher implements Listener {
  readonly client: Client;
  /** How many more messages it may send by itself. */
  quota = 0;
  /** Room in its window. */
  credit: number;
  readonly #load: Load;
  readonly #ledger: Ledger;
  readonly #templates: Template[];
  #sent = 0;

  constructor(client: Client, load: Load, ledger: Ledger, streams: readonly number[]) {
    this.client = client;
    this.credit = load.inFlight;
    this.#load = load;
    this.#ledger = ledger;
    this.#templates = streams.map((stream) => {
      const topic = `${load.name}/${deviceName(load, stream % load.devices)}/${SENSOR}`;
      const body = load.isReport
        ? makeReport(load.bytes)
        : makeBody(load.bytes, load.priorities && Math.floor(stream / load.devices));
      const bytes = client.encode({ topic, body });
      return {
        stream,
        bytes,
        sensorAt: bytes.indexOf(SENSOR),
        stampAt: bytes.indexOf(body.subarray(0, 21)) + body.indexOf(STAMP),
      };
    });
    client.listener = this;
  }

  onAcknowledged(count: number): void {
    this.#ledger.acknowledged += count;
    if (this.#load.landing === 'acknowledgement') this.credit += count;
  }

  onRead(): void {
    if (this.#load.landing === 'acknowledgement') this.#fillWindow();
  }

  pump(): void {
    this.#fillWindow();
    this.client.flush();
  }

  /** Adds one message to the output. Its latency counts from `time`. */
  append(time: number): void {
    const templates = this.#templates;
    const { stream, bytes, sensorAt, stampAt } = templates[this.#sent % templates.length] as Template;
    // Streams start at scattered sensors, and each visits them all.
    const sensor = (Math.floor(this.#sent++ / templates.length) + stream * 7919) % this.#load.sensors;
    const at = output.append(bytes);
    writeDigits(output.bytes, at + sensorAt, SENSOR_DIGITS, sensor);
    this.client.number(at + sensorAt + SENSOR_DIGITS);
    this.#ledger.stamp(output.bytes, at + stampAt, stream, time);
  }

  #fillWindow(): void {
    const count = Math.min(this.credit, this.quota);
    this.credit -= count;
    this.quota -= count;
    const now = performance.now();
    for (let i = 0; i < count; i++) this.append(now);
  }
}
