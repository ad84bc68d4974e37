import type { AmqpServer } from '../amqp/amqp-server.js';
import type { Auth } from '../auth/auth.js';
import type { Bridges } from '../bridge/bridges.js';
import type { Broker } from '../broker/broker.js';
import type { Config } from '../config/config.js';
import type { Monitor } from '../monitor/monitor.js';
import type { MqttServer } from '../mqtt/mqtt-server.js';
import type { Store } from '../store/store.js';
import type { Upstream } from '../upstream/upstream.js';
import type { Uplink } from './uplink.js';

/** The running parts of a gateway. */
export interface Parts {
  /** Replaced on a reload. */
  config: Config;
  readonly monitor: Monitor;
  readonly store: Store;
  readonly broker: Broker;
  readonly auth: Auth;
  readonly uplink: Uplink;
  readonly mqtt: MqttServer;
  readonly amqp: AmqpServer;
  readonly bridges: Bridges;
  readonly upstream: Upstream;
}
