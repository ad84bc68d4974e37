import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { formatAmount } from '../admin/dashboard/format.js';
import { loadConfig } from '../config/load.js';
import { type Gateway, runGateway } from '../gateway/gateway.js';
import { systemTime } from '../monitor/time-source.js';
import type { ListenerOptions } from '../net/listener-options.js';
import { startBackend } from './demo-backend.js';
import { startFleet } from './demo-fleet.js';
import { paint } from './terminal.js';

const EXAMPLE = fileURLToPath(new URL('../../config/causeway.yaml', import.meta.url));

/** Runs the example configuration between simulated devices and a simulated backend. */
export async function runDemo({ devices, seconds }: { devices: number; seconds?: number }): Promise<void> {
  const stopped = new Promise<unknown>((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, resolve);
    // Whoever read the output has gone, as `head` does.
    process.stdout.on('error', resolve);
    if (seconds) systemTime.at(systemTime.now() + seconds * 1000, () => resolve(undefined));
  });
  const example = loadConfig(EXAMPLE);
  const dataDir = mkdtempSync(join(tmpdir(), 'causeway-demo-'));
  const stops: (() => unknown)[] = [];
  const print = (line: string) => console.log(`${paint('gray', new Date().toTimeString().slice(0, 8))} ${line}`);
  try {
    const listeners = await Promise.all(example.listeners.map(onAvailablePort));
    const gateway = await runGateway({
      ...example,
      listeners,
      dataDir,
      source: { ...example.source, path: undefined },
    });
    stops.push(gateway.stop);
    console.log(introduction(gateway, devices));
    stops.push(await startBackend(gateway.url('amqp'), print));
    stops.push(await startFleet(gateway.url('mqtt'), devices, print));
    await stopped;
  } finally {
    for (const stop of stops.toReversed()) await stop();
    rmSync(dataDir, { recursive: true, force: true });
  }
}

async function onAvailablePort(listener: ListenerOptions): Promise<ListenerOptions> {
  const probe = createServer().listen(listener.port, listener.host);
  try {
    await once(probe, 'listening');
    await once(probe.close(), 'close');
    return listener;
  } catch {
    return { ...listener, port: 0 };
  }
}

function introduction(gateway: Gateway, devices: number): string {
  const http = gateway.url('http');
  return `A fleet of ${formatAmount(devices, 'fridge')} publishes over MQTT. A backend consumes over AMQP, and answers
severe alarms with a command. The rules are in ${EXAMPLE}

  Dashboard  ${paint('bold', http)}
  MQTT       ${gateway.url('mqtt')}
  AMQP       ${gateway.url('amqp')} (guest/guest)

In another terminal, try
  causeway status --url ${http}
  causeway tail 'site/+/+/alarm' --url ${http}

Ctrl+C stops the demo, and nothing is kept.
`;
}
