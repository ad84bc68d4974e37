import { startGateway } from '../../src/index.js';
import { SimulatedDisk } from '../support/simulated-disk.js';
import { Socket } from './machine/network.js';
import { randomFor } from './machine/random.js';
import { EPOCH } from './machine/system.js';
import { Violation } from './model.js';

/** A store that has had trouble tries again within this time. */
const AFTERMATH_MS = 6000;

/** A machine with a disk and a system clock, on which a gateway is started, stopped and killed. */
export class Host {
  readonly ports;
  readonly disk;
  /** How far the system clock is from the true time. */
  wallOffsetMs = 0;
  state: 'down' | 'starting' | 'up' | 'stopping' = 'down';
  /** `{ queues, drops, limitHits }` of each run that has ended, or `undefined` for one that was killed as it started. */
  readonly counters = [];
  #run;
  #troubleUntil = -Infinity;
  #troubles = 0;

  constructor(
    readonly world,
    readonly name: string,
    readonly config,
  ) {
    const { time, network, seed, hosts } = world;
    const base = 1000 * (hosts.length + 1);
    this.ports = { mqtt: base + 1, amqp: base + 2, http: base + 3 };
    for (const port of Object.values(this.ports)) network.owners.set(port, name);
    const clock = {
      now: () => time.now,
      at: (when, action) => time.at(when, action),
      soon: (action) => time.after(0, action),
    };
    this.disk = new SimulatedDisk({ clock, random: randomFor(`${seed} ${name} disk`).fraction, bytes: 2 ** 30 });
    this.disk.flushMs = 1;
  }

  /** The URL by which another host reaches this one. */
  url(scheme: string, from: Host): string {
    return `${scheme}://from.${from.name}:${this.ports[scheme]}`;
  }

  /** Whether it has had a reason to close healthy connections. */
  hadTroubleSince(time: number): boolean {
    return this.#troubles > 0 || this.#troubleUntil >= time;
  }

  /** For a fault of the disk. Returns the way to end it. */
  beginTrouble(): () => void {
    this.#troubles++;
    return () => {
      this.#troubles--;
      this.#troubleUntil = this.world.time.now + AFTERMATH_MS;
    };
  }

  /** It never settles if the gateway is killed first. */
  async start(): Promise<void> {
    const { world } = this;
    const { time } = world;
    const run = { isAlive: true, gateway: undefined, http: undefined };
    const whileAlive = (action) => () => run.isAlive && action();
    const log = (level) => (fields, text) => {
      if (!run.isAlive) return;
      world.note(`${this.name} logs: ${text} ${JSON.stringify(fields)}`, level === 'error' ? undefined : this);
      if (/^\w*Error: .*\n +at /.test(fields.cause ?? '')) world.fail(new Error(`${text}: ${fields.cause}`));
    };
    const startedAt = time.now;
    const clock = {
      now: () => time.now - startedAt,
      wall: () => EPOCH + Math.floor(time.now) + this.wallOffsetMs,
      // A timer never fires early, whatever the rounding.
      at: (when, action) => time.at(when + startedAt + 0.001, whileAlive(action)),
      soon: (action) => void time.after(0, whileAlive(action)),
    };
    const logger = { debug() {}, info: log('info'), warn: log('warn'), error: log('error') };
    const config = this.#configuration();
    this.#run = run;
    this.state = 'starting';
    run.gateway = await startGateway(config, { clock, logger, disk: this.disk.mount() });
    if (!run.isAlive) return new Promise(() => {});
    run.http = world.network.server(this.ports.http);
    this.state = 'up';
    world.note(`${this.name} is up`);
    if (JSON.stringify(config) !== JSON.stringify(this.#configuration())) this.reload();
  }

  reload(): void {
    if (this.state === 'up') this.#run.gateway.reload(this.#configuration());
  }

  async stop(): Promise<void> {
    const run = this.#run;
    this.state = 'stopping';
    const endTrouble = this.beginTrouble();
    await run.gateway.stop();
    endTrouble();
    await this.#end(run);
  }

  /** With `cutPower`, what the disk has not flushed is lost too. */
  kill(how: 'kill' | 'cutPower'): void {
    this.world.model.crashes.push(this.world.time.now);
    this.disk[how]();
    this.#end(this.#run);
  }

  /** Resolves to the JSON of a 200 answer from the API, or else to `undefined`. */
  ask(path: string, body: object | undefined = undefined): Promise<unknown> {
    return request(this.world.network.connect({ port: this.ports.http, delayMs: 0.1 }), path, body);
  }

  /** The process is gone, but its memory is still here, so its counters are asked for as they stood at the very end. */
  async #end(run): Promise<void> {
    const { network } = this.world;
    run.isAlive = false;
    this.state = 'down';
    network.kill(this.name);
    if (!run.http) return void this.counters.push(undefined);
    const ask = (path) => request(network.join(new Socket(network, undefined), run.http), path);
    const [queues, status] = await Promise.all([ask('/api/queues'), ask('/api/status')]);
    if (!queues || !status) throw new Violation(`the counters of ${this.name} cannot be read`);
    const { drops, limitHits } = status;
    this.counters.push({
      queues: Object.fromEntries(queues.map(({ name, counts }) => [name, counts])),
      drops,
      limitHits,
    });
  }

  #configuration() {
    const listeners = Object.entries(this.ports).map(([scheme, port]) => `${scheme}://127.0.0.1:${port}`);
    return structuredClone({ ...this.config, listeners });
  }
}

function request(socket: Socket, path: string, body: object | undefined = undefined): Promise<unknown> {
  const json = body ? JSON.stringify(body) : '';
  const head = `${body ? 'POST' : 'GET'} ${path} HTTP/1.0\r\nHost: 127.0.0.1\r\nContent-Type: application/json`;
  const send = () => socket.write(`${head}\r\nContent-Length: ${json.length}\r\n\r\n${json}`);
  if (socket.connecting) socket.on('connect', send);
  else send();
  let answer = '';
  socket.on('data', (chunk) => (answer += chunk)).on('error', () => {});
  return new Promise((resolve) => {
    socket.on('close', () => {
      const isWhole = /^HTTP\S+ 200/.test(answer) && !socket.wasCut;
      resolve(isWhole ? JSON.parse(answer.slice(answer.indexOf('\r\n\r\n'))) : undefined);
    });
  });
}
