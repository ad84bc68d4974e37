import type { Socket } from 'node:net';
import type { Monitor } from '../monitor/monitor.js';
import { addressOf } from './peer.js';

/** For the runtime, the store, the files of a reload, and connections to other servers. */
const SPARE_DESCRIPTORS = 64;

/** So many HTTP connections are let in past the limit, so that an operator can see what is wrong. */
const SPARE_HTTP = 32;

let descriptorLimit: number | undefined;

/** Node offers this only in its diagnostic report, and on Windows not at all. */
function readDescriptorLimit(): number {
  const report = process.report as typeof process.report & { excludeNetwork: boolean };
  const { excludeNetwork } = report;
  // Otherwise it would look up the host name of each open socket.
  report.excludeNetwork = true;
  const { userLimits } = report.getReport() as { userLimits?: { open_files: { soft: number | 'unlimited' } } };
  report.excludeNetwork = excludeNetwork;
  return Number(userLimits?.open_files.soft) || Infinity;
}

/** Counts the connections of all listeners against `limits.connections`, the descriptors and the memory. */
export class ConnectionLimit {
  readonly #monitor: Monitor;
  readonly #byDescriptors: number;
  #count = 0;
  #httpCount = 0;

  constructor(monitor: Monitor) {
    descriptorLimit ??= readDescriptorLimit();
    this.#monitor = monitor;
    this.#byDescriptors = Math.max(descriptorLimit - SPARE_DESCRIPTORS - SPARE_HTTP, Math.floor(descriptorLimit / 4));
  }

  /** Counts a new connection in, or destroys it and returns `false`. */
  admit(socket: Socket, isHttp: boolean): boolean {
    const { limits, memory } = this.#monitor;
    const limit = Math.min(limits.connections, this.#byDescriptors, memory.maxConnections);
    if (this.#count >= limit && !(isHttp && this.#httpCount < SPARE_HTTP)) {
      this.#monitor.limitReached('connections', addressOf(socket), this.#count + 1, limit, this.#adviceAt(limit));
      socket.destroy();
      return false;
    }
    this.#count++;
    socket.on('close', this.#release);
    if (isHttp) {
      this.#httpCount++;
      socket.on('close', () => this.#httpCount--);
    }
    return true;
  }

  readonly #release = (): void => {
    this.#count--;
  };

  #adviceAt(limit: number): string {
    if (limit === this.#monitor.limits.connections) return 'raise limits.connections';
    return limit === this.#byDescriptors
      ? `raise the limit of ${descriptorLimit} open files: ulimit -n, or LimitNOFILE in systemd`
      : "raise the heap limit (node --max-old-space-size) or the container's memory";
  }
}
