import { readdirSync, readFileSync, readlinkSync } from 'node:fs';

export const MiB = 1024 * 1024;

/** Linux reports CPU time in hundredths of a second, whatever the kernel's tick. */
const MICROS_PER_TICK = 10_000;

/** A broker on this machine, watched through /proc. Without a pid, its CPU time and memory are NaN. */
export class Server {
  urls: readonly string[];
  pid: number | undefined;

  constructor(urls: readonly string[], pid?: number) {
    this.urls = urls;
    this.pid = pid;
  }

  listensOn(scheme: string): boolean {
    return this.urls.some((url) => url.startsWith(`${scheme}:`));
  }

  url(scheme: string): string {
    const url = this.urls.find((candidate) => candidate.startsWith(`${scheme}:`));
    if (!url) throw new Error(`the server has no ${scheme}:// listener`);
    return url;
  }

  /** User and system time of all threads. */
  cpuMicros(): number {
    const fields = this.#read('stat').split(') ').at(-1)?.split(' ') ?? [];
    return (Number(fields[11]) + Number(fields[12])) * MICROS_PER_TICK;
  }

  /** Anonymous memory leaves out mapped files, which the kernel can take back. */
  memoryMiB(kind: 'RssAnon' | 'VmRSS' = 'RssAnon'): number {
    return Number(new RegExp(`${kind}:\\s*(\\d+)`).exec(this.#read('status'))?.[1]) / 1024;
  }

  /** A variable of its environment. */
  variable(name: string): string | undefined {
    return new RegExp(`(?:^|\0)${name}=([^\0]*)`).exec(this.#read('environ'))?.[1];
  }

  /** What it has had the system send to a block device. */
  writtenBytes(): number {
    return Number(/^write_bytes: (\d+)/m.exec(this.#read('io'))?.[1]);
  }

  #read(file: string): string {
    return orElse(() => readFileSync(`/proc/${this.pid}/${file}`, 'utf8'), '');
  }
}

/** A broker that is already running. Its process is the one that listens on the port of its first URL. */
export function findPeer(urls: readonly string[]): Server {
  const { hostname, port } = new URL(urls[0] as string);
  const local = ['127.0.0.1', 'localhost', '[::1]'].includes(hostname);
  return new Server(urls, local ? listeningPid(Number(port)) : undefined);
}

function listeningPid(port: number): number | undefined {
  const LISTEN = '0A';
  const sockets = ['tcp', 'tcp6']
    .flatMap((table) => orElse(() => readFileSync(`/proc/net/${table}`, 'utf8'), '').split('\n'))
    .map((line) => line.trim().split(/\s+/))
    .filter(([, address, , state]) => state === LISTEN && Number(`0x${address?.split(':')[1]}`) === port)
    .map((fields) => `socket:[${fields[9]}]`);
  const listens = (pid: number) =>
    orElse(() => readdirSync(`/proc/${pid}/fd`), []).some((fd) =>
      sockets.includes(orElse(() => readlinkSync(`/proc/${pid}/fd/${fd}`), '')),
    );
  return orElse(() => readdirSync('/proc'), [])
    .map(Number)
    .filter(Number.isInteger)
    .find(listens);
}

/** Entries of /proc vanish with their process, and those of other users cannot be read. */
function orElse<T>(read: () => T, fallback: T): T {
  try {
    return read();
  } catch {
    return fallback;
  }
}
