import { setFlagsFromString } from 'node:v8';
import { draftFile, loadConfig } from '../config/load.js';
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

  const ready = runGateway(config, { logger }).then((gateway) => {
    // Not earlier: a changed flag voids the code cache of Node's own modules.
    setFlagsFromString(HEAP_GROWTH);
    for (const url of gateway.urls) logger.info({ url }, 'listening');
    logger.info({ dataDir: config.dataDir, pid: process.pid }, 'ready');
    return gateway;
  });
  const whenReady = (action: (gateway: Gateway) => unknown) => () => ready.then(action, () => {});
  const onHangUp = whenReady((gateway) => gateway.reloadFile({ by: 'SIGHUP' }));

  process.on('SIGHUP', onHangUp);
  if (releaseHangUp()) onHangUp();
  if (watch && file !== undefined) {
    let named = config.source.files;
    const onSaved = (gateway: Gateway): void => {
      const before = gateway.config;
      gateway.reloadFile({ by: '--watch' });
      try {
        // A refused configuration may be mended in a file that it names, and that the running one does not.
        named = (gateway.config === before ? draftFile(file) : gateway).config.source.files;
      } catch {
        // The reload has logged the same error.
      }
    };
    watchFiles(() => [file, ...named.keys()], whenReady(onSaved));
  }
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
