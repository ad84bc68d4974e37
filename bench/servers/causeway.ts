import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync, statfsSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import { MiB, Server } from './server.js';

const CLI = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));
const TMPFS_MAGIC = 0x01021994;
const STOP_MS = 20_000;

/** The sections of a configuration file. */
export type Config = Readonly<Record<string, unknown>>;

/** The built `causeway start`, in a process and a temporary directory of its own. */
export class Causeway extends Server {
  readonly directory = mkdtempSync(join(tmpdir(), 'causeway-bench-'));
  /** From spawning the process to its `ready` line, at the latest start. */
  startMs = NaN;
  readonly #onCrash: (error: Error) => void;
  readonly #nodeOptions: readonly string[];
  readonly #environment: Readonly<Record<string, string>>;
  #child: ChildProcess | undefined;

  constructor(onCrash: (error: Error) => void, nodeOptions: readonly string[] = [], environment = {}) {
    super([]);
    this.#onCrash = onCrash;
    this.#nodeOptions = nodeOptions;
    this.#environment = environment;
    if (statfsSync(this.directory).type === TMPFS_MAGIC) {
      rmSync(this.directory, { recursive: true });
      throw new Error(`${tmpdir()} is in memory, where fsync costs nothing: set TMPDIR to a directory on a disk`);
    }
  }

  /** Sets what the next start reads. It listens on free loopback ports: MQTT, AMQP, HTTP and `scheme`. */
  configure(config: Config, scheme = 'mqtt'): void {
    const listeners = [...new Set(['mqtt', 'amqp', 'http', scheme])].map((name) => {
      const url = `${name}://127.0.0.1:0`;
      return name === 'mqtts' ? { url, ...this.#makeCertificate() } : url;
    });
    writeFileSync(join(this.directory, 'causeway.yaml'), stringify({ listeners, ...config }));
  }

  async start(): Promise<void> {
    const began = performance.now();
    const args = [...this.#nodeOptions, CLI, 'start', '-c', join(this.directory, 'causeway.yaml')];
    const child = spawn(process.execPath, args, {
      env: { ...process.env, ...this.#environment },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    this.#child = child;
    this.pid = child.pid;
    const urls: string[] = [];
    let stderr = '';
    child.stderr.on('data', (chunk) => {
      stderr = (stderr + chunk).slice(-2000);
    });
    await new Promise<void>((resolve, reject) => {
      child.on('close', (code, signal) => {
        const error = new Error(`Causeway exited with ${code ?? signal}: ${stderr}`);
        reject(error);
        if (this.#child === child) this.#onCrash(error);
      });
      createInterface(child.stdout).on('line', (line) => {
        const { msg, url } = JSON.parse(line);
        if (msg === 'listening') urls.push(url);
        if (msg === 'ready') resolve();
      });
    });
    this.urls = urls;
    this.startMs = performance.now() - began;
  }

  async stop(signal: NodeJS.Signals): Promise<void> {
    const child = this.#child;
    this.#child = undefined;
    if (!child?.kill(signal)) return;
    const timer = setTimeout(() => child.kill('SIGKILL'), STOP_MS);
    await once(child, 'close');
    clearTimeout(timer);
  }

  async remove(): Promise<void> {
    await this.stop('SIGTERM');
    rmSync(this.directory, { recursive: true, force: true });
  }

  storeMiB(): number {
    const data = join(this.directory, 'data');
    return readdirSync(data).reduce((sum, name) => sum + statSync(join(data, name)).size, 0) / MiB;
  }

  #makeCertificate(): { cert: string; key: string } {
    const request = 'req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -keyout server.key -out server.pem';
    execFileSync('openssl', request.split(' '), { cwd: this.directory, stdio: 'pipe' });
    return { cert: 'server.pem', key: 'server.key' };
  }
}
