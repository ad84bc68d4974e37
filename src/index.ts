import { resolve } from 'node:path';
import { loadConfig, parseConfig } from './config/load.js';
import { type GatewayOptions, type Gateway as RunningGateway, runGateway } from './gateway/gateway.js';

export { ConfigError } from './config/load.js';
export type { GatewayOptions } from './gateway/gateway.js';
export type { Logger } from './monitor/monitor.js';
export type { TimeSource as Clock } from './monitor/time-source.js';
export type { AedesHooks } from './mqtt/connection/hooks.js';

/** The path of a YAML file, or an object of the same shape whose paths are relative to the working directory. */
export type ConfigSource = string | object;

/** A running gateway. */
export interface Gateway extends Omit<RunningGateway, 'reload' | 'reloadFile' | 'config'> {
  /**
   * Switches to another configuration in one step. By default it reads the same source again.
   * @throws if it is invalid, or changes `dataDir` or the addresses of `listeners`. The old one then stays.
   */
  reload(config?: ConfigSource): void;
}

/**
 * Starts a gateway in this process, and resolves once it listens.
 * @throws ConfigError if the configuration is invalid.
 */
export async function startGateway(config: ConfigSource, options?: GatewayOptions): Promise<Gateway> {
  const read = (source: ConfigSource, directory = process.cwd()) =>
    typeof source === 'string' ? loadConfig(resolve(directory, source)) : parseConfig(source, directory);
  // The application may change its working directory before a reload.
  const startedIn = process.cwd();
  const { reload, reloadFile: _file, config: _running, ...gateway } = await runGateway(read(config), options);
  return { ...gateway, reload: (next) => reload(next === undefined ? read(config, startedIn) : read(next)) };
}
