import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { Table } from '../broker/table.js';
import { Backoff } from '../monitor/backoff.js';
import { QueueReader } from '../mqtt/downlink/queue-reader.js';
import type { DownlinkRule } from '../rules/downlink-rule.js';
import { type BridgeOptions, type Level, VERSIONS } from './bridge-options.js';
import { type BridgeState, Connection } from './connection.js';
import { causeOf, isHangUp, isUnsupportedVersion } from './dial.js';
import { Echoes } from './echoes.js';
import { BridgeReport } from './report.js';
import { Sender } from './sender.js';
import { Subscriptions } from './subscriptions.js';

/** After a connection that lasted this long, the next attempt comes soon. */
const HEALTHY_MS = 1000;

export interface BridgeServices extends Pick<BridgeState, 'broker' | 'uplink'> {
  /** The store's lasting id. */
  readonly instanceId: string;
}

export interface BridgeStatus {
  readonly name: string;
  readonly url: string;
  readonly clientId: string;
  readonly isConnected: boolean;
  /** Of MQTT, while it is connected. */
  readonly version: string | null;
  readonly problems: readonly string[];
  readonly counts: BridgeReport['counts'];
}

/** Keeps one bridge connected, through outages and reloads. */
export class Bridge {
  readonly #state: BridgeState;
  readonly #backoff: Backoff;
  readonly #defaultClientId: string;
  /** Unset while the bridge is stopped. */
  #options: BridgeOptions | undefined;
  #readers: QueueReader[] = [];
  #connection: Connection | undefined;
  /** Set from the start of an attempt to the end of its connection. */
  #attempt: Promise<void> | undefined;
  #firstReader = 0;

  constructor({ broker, uplink, instanceId }: BridgeServices, name: string) {
    const table = new Table(broker.storage, `bridge.${name}`);
    const report = new BridgeReport(name, broker.monitor);
    const wake = (): void => this.#wake();
    this.#state = {
      broker,
      uplink,
      table,
      report,
      wake,
      subscriptions: new Subscriptions(table, report),
      echoes: new Echoes(table, broker.monitor.clock),
      sender: new Sender(broker, report, wake),
      device: { id: name, username: undefined, bridge: name },
    };
    this.#backoff = new Backoff(broker.monitor.clock);
    // [MQTT-3.1.3-5] Every broker takes 23 letters and digits.
    this.#defaultClientId = `causeway${createHash('sha256').update(`${instanceId} ${name}`).digest('hex').slice(0, 15)}`;
  }

  get report(): BridgeReport {
    return this.#state.report;
  }

  status(): BridgeStatus | undefined {
    if (!this.#options) return undefined;
    const { name, problems, counts } = this.report;
    const { url, clientId = this.#defaultClientId } = this.#options.remote;
    const { protocol, host, pathname } = new URL(url);
    const version = this.#connection?.takesCommands ? VERSIONS[this.#connection.level] : null;
    return {
      name,
      url: `${protocol}//${host}${pathname}`,
      clientId,
      isConnected: !!version,
      version,
      problems,
      counts,
    };
  }

  configure(options: BridgeOptions, rules: readonly DownlinkRule[]): void {
    const isSameRemote = isDeepStrictEqual(options.remote, this.#options?.remote);
    this.#options = options;
    this.#consume(rules);
    if (isSameRemote) {
      void this.#connection?.update(options);
      return;
    }
    this.#backoff.cancel();
    this.#backoff.reset();
    void this.#connection?.end(false);
    this.#connect();
  }

  /** `isForGood` says that the file no longer has it, so that its filters are unsubscribed. */
  async stop(isForGood: boolean): Promise<void> {
    this.#options = undefined;
    this.#consume([]);
    this.#backoff.cancel();
    await this.#connection?.end(isForGood);
    await this.#attempt;
  }

  #consume(rules: readonly DownlinkRule[]): void {
    const { broker, sender } = this.#state;
    for (const reader of this.#readers) reader.stop();
    this.#readers = rules.map(
      (rule) =>
        new QueueReader(broker, rule.queue, {
          hasRoom: () => this.#connection?.takesCommands === true && sender.hasRoom,
          send: (delivery) => this.#connection?.send(delivery, rule),
        }),
    );
    for (const reader of this.#readers) reader.start();
  }

  /** The readers take turns at being first, so that a busy queue does not keep the window to itself. */
  #wake(): void {
    const readers = this.#readers;
    this.#firstReader++;
    for (const index of readers.keys()) readers[(this.#firstReader + index) % readers.length]?.resume();
  }

  #connect(): void {
    this.#attempt ??= this.#run()
      .catch((error: Error) => this.report.raise('connection', `cannot connect: ${error.message}`))
      .then(() => {
        this.#attempt = this.#connection = undefined;
        if (this.#options) this.#backoff.retry(() => this.#connect());
      });
  }

  async #run(): Promise<void> {
    const library = await import('mqtt');
    const { broker, subscriptions, report } = this.#state;
    const remote = this.#options?.remote;
    if (!remote) return;
    const isCurrent = (): boolean => isDeepStrictEqual(remote, this.#options?.remote);
    const attempt = async (level: Level, isTrial = false) => {
      const clientId = remote.clientId ?? this.#defaultClientId;
      const connection = new Connection(library, this.#state, this.#options as BridgeOptions, clientId, level);
      connection.isTrial = isTrial;
      this.#connection = connection;
      return { error: await connection.ended, openedAt: connection.openedAt };
    };

    let outcome = await attempt(remote.level ?? 5);
    if (remote.level === undefined && outcome.openedAt === undefined && isCurrent()) {
      // A failing link hangs up too. So the broker must hang up on MQTT 5 after it has been seen to take 3.1.1.
      const spoken = subscriptions.levelSpokenBy(remote.url);
      const hasHungUp = isHangUp(outcome.error);
      if (isUnsupportedVersion(outcome.error) || (hasHungUp && spoken === 4)) {
        outcome = await attempt(4);
      } else if (hasHungUp && spoken === undefined) {
        outcome = await attempt(4, true);
        if (outcome.openedAt !== undefined) return this.#backoff.reset();
      }
    }
    const { error, openedAt } = outcome;
    if (!isCurrent()) return;
    if (openedAt !== undefined) report.counts.reconnects++;
    if (broker.monitor.clock.now() - (openedAt ?? Infinity) >= HEALTHY_MS) this.#backoff.reset();
    report.raise('connection', `${openedAt === undefined ? 'cannot connect' : 'disconnected'}: ${causeOf(error)}`);
  }
}
