import { Option, program } from 'commander';
import { atLeast, interruption } from '../options.js';
import { median } from '../report/results.js';
import type { Causeway, Config } from '../servers/causeway.js';
import { Trial } from '../trial.js';
import { Account, PATHS } from './account.js';
import { Backend, SOAK_CONFIG } from './backend.js';
import { BAD_CLIENTS_CONFIG, BadClients } from './bad-clients.js';
import { Device, visit } from './devices.js';
import { pick, seededRandom } from './random.js';
import { Volume } from './volume.js';

const DEVICES = 50;
const TICK_MS = 10;
const MAX_CATCH_UP_MS = 200;
const LARGE_BYTES = 1024 * 1024;

/** The machine that bad clients must not exhaust, and the share of their rate that the good ones must keep. */
const HEAP_MIB = 256;
const VOLUME_MIB = 1024;
const MIN_RATE_KEPT = 0.8;

interface Options {
  minutes: number;
  kills: number;
  seed: number;
  rate: number;
  badClients: boolean;
}

/** Starts mixed traffic and connection churn, and returns what stops them. */
async function startTraffic(trial: Trial, server: Causeway, account: Account, options: Options): Promise<() => void> {
  const random = seededRandom(options.seed + 1);
  const backend = new Backend(trial, server, account);
  const devices = Array.from({ length: DEVICES }, (_, index) => new Device(trial, server, account, index));
  await Promise.all(devices.map((device) => device.subscribe()));
  let [owed, visitors, running, tickedAt] = [0, 0, true, performance.now()];
  const chance = (perSecond: number) => random() < (perSecond * TICK_MS) / 1000;
  trial.every(TICK_MS, () => {
    if (!running) return;
    // A late tick makes up for the delay, or this process's own load would read as a slower gateway.
    const elapsedMs = Math.min(performance.now() - tickedAt, MAX_CATCH_UP_MS);
    tickedAt = performance.now();
    for (owed += (options.rate * elapsedMs) / 1000; owed >= 1; owed--) {
      const [path, device] = [pick(random, PATHS), pick(random, devices)];
      const size = 16 + Math.floor(random() * (random() < 0.002 ? LARGE_BYTES : 500));
      const priority = pick(random, [0, 0, 2, 5]);
      if (path === 'qos1' || path === 'qos2') device.publish(path === 'qos1' ? 1 : 2, size);
      else backend.publish(path, device.name, size, priority);
    }
    if (chance(5)) pick(random, devices).dropConnection();
    if (chance(10)) visit(server, account, `visitor-${visitors++}`);
    if (chance(0.2)) backend.dropConnection();
  });
  return () => {
    running = false;
  };
}

/** Flat means that the last quarter is within 10% and 8 MiB of the second. The first is for warming up. */
function flatness(what: string, samples: readonly number[]): string | undefined {
  const parts = (count: number) =>
    Array.from({ length: count }, (_, i) =>
      median(samples.slice((i * samples.length) / count, ((i + 1) * samples.length) / count)),
    );
  console.log(`The ${what} in each tenth of the run, MiB: ${parts(10).map(Math.round).join(' ')}`);
  const [, early = NaN, , late = NaN] = parts(4);
  return late <= early * 1.1 + 8 ? undefined : `the ${what} grew from ${early.toFixed(0)} to ${late.toFixed(0)} MiB`;
}

function sample(trial: Trial, read: () => number): number[] {
  const samples: number[] = [];
  trial.every(100, () => samples.push(read()));
  return samples;
}

/** Returns the way to read how many messages a second have been acknowledged since this call. */
function rateMeter(account: Account): () => number {
  const acknowledged = () => PATHS.reduce((sum, path) => sum + account.tally(path).acknowledged, 0);
  const [before, began] = [acknowledged(), performance.now()];
  return () => ((acknowledged() - before) * 1000) / (performance.now() - began);
}

/** Measures the good clients alone, and then starts the bad ones. Returns what stops them and names any harm done. */
async function startBadClients(trial: Trial, server: Causeway, account: Account, volume: Volume) {
  const meterAlone = rateMeter(account);
  await trial.sleep(Math.min(trial.settings.seconds * 100, 60_000));
  const alone = meterAlone();
  const clients = new BadClients(trial, server);
  clients.start();
  const meter = rateMeter(account);
  const disk = sample(trial, () => volume.usedMiB());
  return (): (string | undefined)[] => {
    clients.stop();
    const rate = meter();
    console.table(clients.counts);
    console.log(`Good clients, messages a second: ${alone.toFixed(0)} alone, ${rate.toFixed(0)} among the bad ones`);
    const isSlowed = !(rate >= alone * MIN_RATE_KEPT);
    return [flatness('used disk', disk), isSlowed ? 'the good clients were slowed' : undefined];
  };
}

function configFor(volume: Volume | undefined): Config {
  if (!volume) return SOAK_CONFIG;
  const rules = ['qos1', 'qos2'].map((name) => ({ name, topic: `${name}/+` }));
  return {
    ...SOAK_CONFIG,
    dataDir: volume.directory,
    queues: { ...SOAK_CONFIG.queues, ...BAD_CLIENTS_CONFIG.queues },
    rules: [...rules, ...BAD_CLIENTS_CONFIG.rules],
  };
}

async function soak(trial: Trial, options: Options): Promise<void> {
  const random = seededRandom(options.seed);
  const volume = options.badClients ? new Volume(trial, VOLUME_MIB) : undefined;
  const server = await trial.causeway(configFor(volume));
  const account = new Account(trial.fail);
  const stopTraffic = await startTraffic(trial, server, account, options);
  const stopBadClients = volume && (await startBadClients(trial, server, account, volume));
  const memory = sample(trial, () => server.memoryMiB());

  // Only the time that the gateway is up counts, so slow restarts cannot crowd out the traffic.
  const totalMs = options.minutes * 60_000;
  const killTimes = Array.from({ length: options.kills }, () => random() * totalMs).sort((a, b) => a - b);
  for (const [index, ms] of killTimes.entries()) {
    await trial.sleep(ms - (killTimes[index - 1] ?? 0));
    await server.stop('SIGKILL');
    await server.start();
    console.log(`Kill ${index + 1} at ${(ms / 1000).toFixed(1)} s: back in ${server.startMs.toFixed(0)} ms`);
  }
  await trial.sleep(totalMs - (killTimes.at(-1) ?? 0));
  stopTraffic();
  const faults = [
    ...(stopBadClients?.() ?? []),
    options.kills === 0 ? flatness('anonymous memory', memory) : undefined,
  ];
  if (volume) {
    await server.stop('SIGKILL');
    await server.start();
    console.log(`It starts on what the bad clients left in ${server.startMs.toFixed(0)} ms`);
  }

  const tallies = () => Object.fromEntries(PATHS.map((path) => [path, account.tally(path)]));
  // Devices resend until they are answered, so no QoS 2 handshake may be left open.
  const open = () => account.tally('qos2').waiting;
  const missing = () => PATHS.reduce((sum, path) => sum + account.tally(path).missing, 0);
  try {
    await trial.until('QoS 2 handshakes', open, 200);
    await trial.until('acknowledged messages', missing, 200);
  } finally {
    console.table(tallies());
  }
  const idle = PATHS.find((path) => account.tally(path).acknowledged === 0);
  if (idle) throw new Error(`nothing was acknowledged on the ${idle} path`);
  console.log('Every acknowledged message arrived.');
  if (faults.some(Boolean)) throw new Error(faults.filter(Boolean).join(', and '));
}

await program
  .name('npm run soak --')
  .description('Runs mixed traffic through crashes, and checks that every acknowledged message arrives.')
  .option('--minutes <n>', 'how long to send, restarts not counted', atLeast(0.01), 10)
  .option('--kills <n>', 'how many times to SIGKILL the gateway; with 0, memory must stay flat', atLeast(0), 50)
  .option('--seed <n>', 'fixes the traffic and the times of the kills', atLeast(0), 1)
  .option('--rate <n>', 'messages a second', atLeast(1), 1000)
  .addOption(
    new Option('--bad-clients', 'adds broken and forgotten clients, in a 256 MB heap on a 1 GB volume; needs root')
      .default(false)
      .implies({ kills: 0 }),
  )
  .action((options: Options) => {
    const settings = { seconds: options.minutes * 60, scale: 1, peers: new Map() };
    const trial = new Trial('causeway', settings, options.badClients ? [`--max-old-space-size=${HEAP_MIB}`] : []);
    interruption().onabort = () => trial.fail(new Error('interrupted'));
    return trial.run(() => soak(trial, options));
  })
  .parseAsync()
  .catch((error: Error) => program.error(`FAILED: ${error.message}`));
