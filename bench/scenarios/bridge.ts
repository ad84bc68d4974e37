import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect, connectAsync, type IClientOptions } from 'mqtt';
import type { Trial } from '../trial.js';
import type { Scenario } from './flow.js';

const FILTER = 'bench/#';
const PAYLOAD = Buffer.alloc(256, 'x');
const BATCH = 1000;

/** As a bridge connects. */
const BARE: IClientOptions = {
  clientId: 'bare',
  protocolVersion: 5,
  clean: false,
  reconnectPeriod: 0,
  properties: { sessionExpiryInterval: 3600, receiveMaximum: 20_000 },
};

/** A bridge, and then a bare `mqtt` subscriber that stores nothing, each drain the same backlog from Mosquitto. */
export function bridgeIntake(fullCount: number): Scenario {
  return async (trial) => {
    const count = trial.scaled(fullCount);
    const url = await startMosquitto(trial);
    const causeway = await trial.causeway({
      bridges: { plant: { url, subscribe: [FILTER] } },
      queues: { bench: { bindings: [{ exchange: 'amq.topic', key: '#' }] } },
    });
    const status = async () => {
      const answer = await fetch(`${causeway.url('http')}/api/status`);
      return (await answer.json()) as { totals: { depth: number }; bridges: { isConnected: boolean }[] };
    };
    await trial.until('bridge to connect', async () => Number(!(await status()).bridges[0]?.isConnected), 20);
    await trial.sleep(200);
    await causeway.stop('SIGTERM');
    const away = await connectAsync(url, BARE);
    await away.subscribeAsync(FILTER, { qos: 1 });
    await away.endAsync();
    await fill(url, count);

    await causeway.start();
    const rate = await rateOf(trial, count, async () => (await status()).totals.depth);
    let received = 0;
    const bare = connect(url, BARE).on('message', () => received++);
    trial.defer(() => bare.endAsync(true));
    return { rate, bareRate: await rateOf(trial, count, () => received) };
  };
}

/** From the first sight of any message to the last. */
async function rateOf(trial: Trial, count: number, taken: () => number | Promise<number>): Promise<number> {
  let first: { at: number; taken: number } | undefined;
  const left = async (): Promise<number> => {
    const now = await taken();
    if (now > 0) first ??= { at: performance.now(), taken: now };
    return count - now;
  };
  await trial.until('messages', left, 20);
  return ((count - (first?.taken ?? 0)) * 1000) / (performance.now() - (first?.at ?? 0));
}

async function fill(url: string, count: number): Promise<void> {
  const client = await connectAsync(url, { reconnectPeriod: 0 });
  for (let left = count; left > 0; left -= BATCH) {
    const publish = (_: unknown, index: number) => client.publishAsync(`bench/${index}/reading`, PAYLOAD, { qos: 1 });
    await Promise.all(Array.from({ length: Math.min(left, BATCH) }, publish));
  }
  await client.endAsync();
}

/** One of its own, since a usual Mosquitto keeps only 1,000 messages for a client. */
async function startMosquitto(trial: Trial): Promise<string> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  const directory = mkdtempSync(join(tmpdir(), 'causeway-bench-'));
  trial.defer(() => rmSync(directory, { recursive: true }));
  const path = join(directory, 'mosquitto.conf');
  writeFileSync(
    path,
    `listener ${port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true\n`,
  );
  const child = spawn('mosquitto', ['-c', path], { stdio: ['ignore', 'ignore', 'pipe'] }).on('error', trial.fail);
  trial.defer(() => child.kill('SIGKILL'));
  let output = '';
  child.stderr.on('data', (chunk) => {
    output += chunk;
  });
  await trial.until('Mosquitto to start', () => Number(!output.includes(' running')));
  return `mqtt://127.0.0.1:${port}`;
}
