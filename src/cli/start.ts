import { setFlagsFromString } from 'node:v8';
import { loadConfig } from '../config/load.js';
import { type Gateway, runGateway } from '../gateway/gateway.js';
import { createLogger } from './logger.js';
import { watchFiles } from './watch.js';

/**
 * V8 counts buffers against the heap's room to grow, but sizes that room by objects alone, so large messages would
 * cause a full collection every few megabytes. This is the most room that V8 ever chooses by itself.
 */
const HEAP_GROWTH = '--heap-growing-percent=300';

/** Runs the gateway until a signal stops it. A signal or a save that comes during the start waits until it is ready. */
export async function start(path: string | undefined, watch: boolean, releaseHangUp: () => boolean): Promise<void> {
  const logger = createLogger();
  const config = loadConfig(path);
  const file = config.source.path;
  if (watch && file === undefined) throw new Error('--watch needs a file: causeway init writes one');

  let running: Pick<Gateway, 'config'> = { config };
  const ready = runGateway(config, { logger }).then((gateway) => {
    running = gateway;
    // Not earlier: a changed flag voids the code cache of Node's own modules.
    setFlagsFromString(HEAP_GROWTH);
    for (const url of gateway.urls) logger.info({ url }, 'listening');
    logger.info({ dataDir: config.dataDir, pid: process.pid }, 'ready');
    return gateway;
  });
  const whenReady = (action: (gateway: Gateway) => unknown) => () => ready.then(action, () => {});
  const reloadBy = (by: string) => whenReady((gateway) => gateway.reloadFile({ by }));

  process.on('SIGHUP', reloadBy('SIGHUP'));
  if (releaseHangUp()) reloadBy('SIGHUP')();
  if (watch) watchFiles(() => [file as string, ...running.config.source.files.keys()], reloadBy('--watch'));
  for (const signal of ['SIGINT', 'SIGTERM'] as const) {
    const stop = async (gateway: Gateway): Promise<void> => {
      await gateway.stop();
      logger.info({ signal }, 'stopped');
      process.exit();
    };
    process.on(signal, whenReady(stop));
  }
  await ready;
}
