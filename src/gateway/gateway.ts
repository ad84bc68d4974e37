import { AmqpServer } from '../amqp/amqp-server.js';
import { Auth } from '../auth/auth.js';
import { Bridges } from '../bridge/bridges.js';
import { Broker } from '../broker/broker.js';
import { DamagedError } from '../broker/storage.js';
import type { Config } from '../config/config.js';
import { type LogFields, type Logger, Monitor } from '../monitor/monitor.js';
import { keepingAlive, type TimeSource } from '../monitor/time-source.js';
import type { AedesHooks } from '../mqtt/connection/hooks.js';
import { MqttServer } from '../mqtt/mqtt-server.js';
import { type Listener, listen } from '../net/listener.js';
import type { ListenerOptions, Scheme } from '../net/listener-options.js';
import { type Disk, openStore, openStoreOn } from '../store/open-store.js';
import { RESTORE_ADVICE, StoreError } from '../store/store-error.js';
import { Upstream } from '../upstream/upstream.js';
import { FileReloader } from './file-reloader.js';
import { startHttp } from './http.js';
import { layOut } from './layout.js';
import type { Parts } from './parts.js';
import { continueTimeline } from './timeline.js';
import { Uplink } from './uplink.js';

export interface GatewayOptions {
  /** A pino logger, or anything with its `debug`, `info`, `warn` and `error`. By default nothing is logged. */
  readonly logger?: Logger;
  /** A clock of your own lets a test pass a time to live without waiting for it. */
  readonly clock?: TimeSource;
  /** `authenticate`, `authorizePublish` and `authorizeSubscribe`, as written for aedes. */
  readonly hooks?: AedesHooks;
  /** @internal A simulated disk, in place of `dataDir`. */
  readonly disk?: Disk;
}

/** A running gateway. */
export interface Gateway {
  /** Where it listens, with the real port where the configuration asked for port 0. */
  readonly urls: readonly string[];
  /** The URL of the first listener with this scheme. */
  url(scheme: Scheme): string;
  /**
   * Switches to another configuration in one step, without dropping connections.
   * @throws if it changes `dataDir` or the addresses of `listeners`. The old configuration then stays.
   */
  reload(config: Config): void;
  /** Reads its file again and logs the outcome, with `by` to say who asked. A refused file changes nothing. */
  reloadFile(by: LogFields): void;
  /** The configuration that runs. */
  readonly config: Config;
  /** Stops cleanly: everything accepted is stored, and the data directory is free for another start. */
  stop(): Promise<void>;
}

const SILENT: Logger = { debug() {}, info() {}, warn() {}, error() {} };

export function runGateway(config: Config, options: GatewayOptions = {}): Promise<Gateway> {
  return keepingAlive(start(config, options));
}

async function start(config: Config, { logger = SILENT, clock, hooks, disk }: GatewayOptions): Promise<Gateway> {
  // Each part is stopped before the parts that it was built on, and the store last of all.
  const stops: (() => unknown)[] = [];
  let stopped: Promise<void> | undefined;
  const stop = (): Promise<void> => {
    stopped ??= keepingAlive(runInOrder(stops.toReversed()));
    return stopped;
  };

  try {
    const monitor = new Monitor(logger, config.limits, clock);
    const auth = new Auth(config.auth, monitor);
    const { store, id, close } = await (disk ? openStoreOn(disk, monitor) : openStore(config.dataDir, monitor));
    stops.push(close);
    stops.push(continueTimeline(store, monitor), () => monitor.scheduler.stop());
    monitor.scheduler.follow(store);

    const layout = layOut(config, id);
    const broker = new Broker(store, monitor, layout.declarations);
    stops.push(() => broker.stop());
    const uplink = new Uplink(broker, config.rules);
    stops.push(() => uplink.memory.stop());
    const upstream = new Upstream(broker);
    stops.push(() => upstream.close());
    upstream.configure(layout.plan);
    const amqp = new AmqpServer({ broker, auth }, config.vhost);
    stops.push(() => amqp.close());
    const mqtt = await MqttServer.start(
      { broker, auth, uplink, hooks, caughtUp: () => upstream.caughtUp() },
      layout.mqtt,
    );
    stops.push(() => mqtt.close());
    const bridges = new Bridges({ broker, uplink, instanceId: id });
    stops.push(() => bridges.close());
    const parts: Parts = { bridges, config, monitor, store, broker, auth, uplink, mqtt, amqp, upstream };
    const switchTo = (next: Config): void => {
      if (stopped) throw new Error('the gateway has stopped');
      reload(parts, listeners, id, next);
    };
    const reloader = new FileReloader(parts, switchTo);
    const http = startHttp(parts, reloader);
    stops.push(() => http.close());

    const listeners = await listen(
      config.listeners,
      {
        mqtt: (link, upgrade) => mqtt.accept(link, upgrade),
        amqp: (link) => amqp.accept(link),
        http: http.handle,
        hasAuth: () => auth.isConfigured,
      },
      monitor,
    );
    stops.push(...listeners.map((listener) => () => listener.close()));
    bridges.configure(config.bridges, config.downlink);

    return {
      urls: listeners.map(({ url }) => url),
      url(scheme) {
        const listener = listeners.find((candidate) => candidate.scheme === scheme);
        if (!listener) throw new Error(`the gateway has no ${scheme}:// listener`);
        return listener.url;
      },
      reload: switchTo,
      reloadFile: (by) => reloader.reload(by),
      get config() {
        return parts.config;
      },
      stop,
    };
  } catch (error) {
    await stop();
    if (!(error instanceof DamagedError)) throw error;
    throw new StoreError(`the store in ${config.dataDir} is damaged: ${error.message}. ${RESTORE_ADVICE}`);
  }
}

async function runInOrder(steps: readonly (() => unknown)[]): Promise<void> {
  for (const step of steps) await step();
}

/** Whatever can fail comes first. The rest runs in one turn, so that no message sees half of each configuration. */
function reload(parts: Parts, listeners: readonly Listener[], storeId: string, config: Config): void {
  if (config.dataDir !== parts.config.dataDir) throw new Error('dataDir has changed, which takes a restart');
  const ordered = inRunningOrder(config.listeners, parts.config.listeners);
  const layout = layOut(config, storeId);
  parts.auth.reload(config.auth);

  parts.config = { ...config, listeners: ordered };
  parts.monitor.limits = config.limits;
  parts.broker.topology.apply(layout.declarations);
  parts.uplink.rules = config.rules;
  parts.upstream.configure(layout.plan);
  parts.amqp.setVhost(config.vhost);
  parts.mqtt.configure(layout.mqtt);
  parts.bridges.configure(config.bridges, config.downlink);
  for (const [index, options] of ordered.entries()) listeners[index]?.configure(options);
}

/**
 * The order of the file does not matter.
 * @throws unless they are the listeners that run.
 */
function inRunningOrder(wanted: readonly ListenerOptions[], running: readonly ListenerOptions[]): ListenerOptions[] {
  const refuse = (listener: ListenerOptions, change: string): never => {
    throw new Error(`listeners have changed, which takes a restart: ${describeListener(listener)} is ${change}`);
  };
  const left = [...wanted];
  const ordered = running.flatMap((listener) => {
    const index = left.findIndex((other) => describeListener(other) === describeListener(listener));
    return index < 0 ? refuse(listener, 'gone') : left.splice(index, 1);
  });
  return left[0] ? refuse(left[0], 'new') : ordered;
}

function describeListener({ scheme, host, port, tls }: ListenerOptions): string {
  return `${scheme} on ${host} port ${port}${tls ? ` with${tls.ca ? '' : 'out'} a ca` : ''}`;
}
