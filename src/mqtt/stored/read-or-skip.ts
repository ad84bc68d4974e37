import { DamagedError } from '../../broker/storage.js';
import type { Monitor } from '../../monitor/monitor.js';

/** Reads from the store. A damaged value is logged and counts as missing, so that it costs only itself. */
export function readOrSkip<T>(monitor: Monitor, read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof DamagedError)) throw error;
    monitor.log('error', 'stored MQTT state is damaged and was skipped: restore a backup', { cause: error.message });
    monitor.dropped('damaged MQTT state');
    return undefined;
  }
}
