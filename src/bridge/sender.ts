import type { ErrorWithReasonCode, MqttClient } from 'mqtt';
import type { Broker } from '../broker/broker.js';
import { type Delivery, requeue } from '../broker/delivery.js';
import type { Cancel } from '../monitor/clock.js';
import type { Outgoing } from './packets.js';
import type { BridgeReport } from './report.js';

const QUOTA_EXCEEDED = 0x97;
const QUOTA_PAUSE_MS = 1000;

/**
 * A broker can refuse a publish by closing the connection, and in MQTT 3.1.1 it has no other way. So after a lost
 * connection one command goes alone, and one that is followed by a close this often and this soon is given up.
 */
const MAX_CLOSES = 5;
const CLOSE_WITHIN_MS = 3000;

/**
 * A failing link closes too. So for each close that a command has against it, the connection must first last this
 * long with nothing sent. A link that is cut at a steady pace cannot both outlast the last wait and end the first try.
 */
const QUIET_MS_PER_CLOSE = 1000;

/** The commands of one bridge that the remote broker has not acknowledged. They are in their queues until it has. */
export class Sender {
  readonly #broker: Broker;
  readonly #report: BridgeReport;
  readonly #onRoom: () => void;
  readonly #inFlight = new Map<Delivery, Outgoing>();
  readonly #closes = new WeakMap<object, number>();
  #client: MqttClient | undefined;
  #bytes = 0;
  #lastSentAt = 0;
  #awaitingCommit = 0;
  #isProbing = false;
  #quietMs = 0;
  #onIdle: (() => void) | undefined;
  #cancelPause: Cancel | undefined;
  /** How many may be in flight. */
  window = 0;

  constructor(broker: Broker, report: BridgeReport, onRoom: () => void) {
    this.#broker = broker;
    this.#report = report;
    this.#onRoom = onRoom;
  }

  get hasRoom(): boolean {
    if (!this.#client || this.#cancelPause || this.#bytes >= this.#broker.monitor.limits.outputBytes) return false;
    return this.#inFlight.size < Math.min(this.window, this.#isProbing ? 1 : Infinity);
  }

  whenIdle(): Promise<void> {
    return new Promise((resolve) => {
      if (this.#inFlight.size === 0) resolve();
      else this.#onIdle = resolve;
    });
  }

  connected(client: MqttClient): void {
    this.#client = client;
    if (this.#quietMs > 0) this.#pause(this.#quietMs);
  }

  /** What was in flight goes back to its queue, with its priority and time to live. */
  disconnected(isByBroker: boolean): void {
    const unsettled = [...this.#inFlight.keys()];
    const [first] = unsettled;
    const isSoon = this.#broker.monitor.clock.now() - this.#lastSentAt < CLOSE_WITHIN_MS;
    this.#client = undefined;
    this.#cancelPause?.();
    this.#cancelPause = undefined;
    this.#inFlight.clear();
    this.#bytes = 0;
    if (!first) return;
    this.#isProbing = true;
    const closes = (this.#closes.get(first.entry) ?? 0) + Number(isByBroker && isSoon && unsettled.length === 1);
    this.#closes.set(first.entry, closes);
    const isRefused = closes >= MAX_CLOSES && unsettled.length === 1;
    this.#quietMs = isRefused ? 0 : closes * QUIET_MS_PER_CLOSE;
    if (isRefused) this.#refuse(first, 'it closes the connection on this message');
    else requeue(unsettled);
  }

  /** `awaitsCommit` says that something about it has to be stored first. */
  send(delivery: Delivery, outgoing: Outgoing, awaitsCommit: boolean): void {
    const { topic, payload, options } = outgoing;
    const { storage, monitor } = this.#broker;
    this.#inFlight.set(delivery, outgoing);
    this.#bytes += payload.length;
    const publish = (): void => {
      if (!this.#inFlight.has(delivery)) return;
      this.#lastSentAt = monitor.clock.now();
      this.#client?.publish(topic, payload, options, (error) => this.#settle(delivery, error));
    };
    if (!awaitsCommit && this.#awaitingCommit === 0) {
      publish();
      return;
    }
    this.#awaitingCommit++;
    // Even after a failed commit: an echo matters less than a queue that cannot drain.
    storage.whenDurable(() => {
      this.#awaitingCommit--;
      publish();
    });
  }

  #refuse(delivery: Delivery, cause: string): void {
    const reason = `the broker of bridge ${this.#report.name} refused it: ${cause}`;
    this.#report.counts.refused++;
    this.#report.log('warn', 'a remote broker refused a command', { queue: delivery.queue.name, cause });
    delivery.reject('rejected', reason);
  }

  #settle(delivery: Delivery, error: Error | undefined): void {
    const outgoing = this.#inFlight.get(delivery);
    // While the connection ends, the package fails publishes that the broker never saw.
    if (!outgoing || (error && !this.#client?.connected)) return;
    this.#inFlight.delete(delivery);
    this.#bytes -= outgoing.payload.length;
    this.#isProbing = false;
    this.#quietMs = 0;
    if (!error) {
      this.#report.sent(outgoing.rule);
      delivery.ack();
    } else if ((error as ErrorWithReasonCode).code === QUOTA_EXCEEDED) {
      this.#report.log('warn', 'a remote broker is over its quota, so commands wait');
      this.#pause(QUOTA_PAUSE_MS);
      requeue([delivery]);
    } else {
      this.#refuse(delivery, error.message.replace(/^Publish \w+: /, ''));
    }
    if (this.#inFlight.size === 0) this.#onIdle?.();
    this.#onRoom();
  }

  #pause(delayMs: number): void {
    this.#cancelPause ??= this.#broker.monitor.clock.after(delayMs, () => {
      this.#cancelPause = undefined;
      this.#onRoom();
    });
  }
}
