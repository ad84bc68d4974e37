import { readFileSync, writeFileSync } from 'node:fs';
import { program } from 'commander';
import { FIGURES, type Figure } from './figures.js';
import { atLeast, interruption } from './options.js';
import { updatePage } from './report/page.js';
import { byDisk, formatNumber, type Outcome, type Run } from './report/results.js';
import { renderTables } from './report/tables.js';
import { describeSetting, runPlan } from './runner.js';
import { findPeer, type Server } from './servers/server.js';
import { slowDiskEnvironment } from './servers/slow-disk.js';
import type { Contender } from './trial.js';
import { selectWorkloads, WORKLOADS } from './workloads.js';

interface Options {
  rabbitmqAmqp?: string;
  rabbitmqMqtt?: string;
  mosquitto?: string;
  seconds: number;
  rounds: number;
  scale: number;
  slowDisk?: number;
  json?: string;
  profile?: string;
  list?: true;
  report?: string[];
  page?: string;
}

function findPeers({ rabbitmqAmqp, rabbitmqMqtt, mosquitto }: Options): Map<Contender, Server> {
  const peers = new Map<Contender, Server>();
  if (rabbitmqAmqp && rabbitmqMqtt) {
    const rabbit = findPeer([rabbitmqAmqp, ...rabbitmqMqtt.split(',')]);
    peers.set('rabbitmq', rabbit).set('quorum', rabbit);
  } else if (rabbitmqAmqp || rabbitmqMqtt) throw new Error('give both --rabbitmq-amqp and --rabbitmq-mqtt');
  if (mosquitto) peers.set('mosquitto', findPeer([mosquitto]));
  return peers;
}

function progress({ workload, contender, figures = {}, error }: Outcome): string {
  const values = Object.entries(figures).map(([name, value]) => `${FIGURES[name as Figure]}: ${formatNumber(value)}`);
  return `${workload.padEnd(18)}${contender.padEnd(10)}${error ? `FAILED: ${error}` : values.join('; ')}`;
}

async function measure(names: string[], options: Options): Promise<Run> {
  const { seconds, rounds, scale, slowDisk } = options;
  const environment = slowDisk ? slowDiskEnvironment(slowDisk) : {};
  const plan = { ...options, environment, workloads: selectWorkloads(names), peers: findPeers(options) };
  for (const [name, peer] of slowDisk ? plan.peers : []) {
    if (peer.variable('FLUSH_MICROS') === environment.FLUSH_MICROS) continue;
    const variables = Object.entries(environment).map((pair) => pair.join('='));
    throw new Error(`the disk of ${name} is not slowed alike: start it on this machine with ${variables.join(' ')}`);
  }
  const flags = `--seconds ${seconds} --rounds ${rounds}${scale === 1 ? '' : ` --scale ${scale}`}`;
  const command = `npm run bench -- ${names.join(' ')} ${flags}${slowDisk ? ` --slow-disk ${slowDisk}` : ''}`;
  const run: Run = { command, setting: await describeSetting(plan), slowDisk: slowDisk ?? 0, outcomes: [] };
  for await (const outcome of runPlan(plan, interruption())) {
    console.error(progress(outcome));
    run.outcomes.push(outcome);
    if (options.json) writeFileSync(options.json, JSON.stringify(run, undefined, 2));
    if (outcome.error) process.exitCode = 1;
  }
  if (run.outcomes.length === 0) throw new Error('nothing ran: the upstream workloads need the URLs of RabbitMQ');
  return run;
}

async function main(names: string[], options: Options): Promise<void> {
  if (options.list) {
    for (const { group, name, title } of WORKLOADS) console.log(`${group.padEnd(10)}${name.padEnd(19)}${title}`);
    return;
  }
  const saved = options.report?.map((path): Run => JSON.parse(readFileSync(path, 'utf8')));
  const runs = saved ?? [await measure(names, options)];
  for (const results of byDisk(runs).values()) console.log(`\n${renderTables(results)}`);
  if (options.page) updatePage(options.page, runs);
}

await program
  .name('npm run bench --')
  .description('Measures Causeway, in turn with the peers whose URLs are given.')
  .argument('[names...]', 'workloads, groups or "all"', ['headline'])
  .option('--list', 'list the workloads')
  .option('--rabbitmq-amqp <url>', "RabbitMQ's AMQP listener")
  .option('--rabbitmq-mqtt <urls>', "RabbitMQ's MQTT listener; add mqtts:// and ws:// ones after commas")
  .option('--mosquitto <url>', "Mosquitto's listener")
  .option('--seconds <n>', 'how long to measure steady traffic', atLeast(0.1), 3)
  .option('--rounds <n>', 'repeat, and report the medians', atLeast(1), 1)
  .option('--scale <n>', 'multiply backlogs, connections and bindings, for a quick check', atLeast(0.001), 1)
  .option('--slow-disk <ms>', 'add this to each flush: 2 for a cloud volume, 10 for an SD card', atLeast(0.01))
  .option('--json <file>', 'save the results')
  .option('--profile <directory>', 'run Causeway under --cpu-prof')
  .option('--report <files...>', 'show saved results and measure nothing')
  .option('--page <file>', 'write the tables into a Markdown page, and a chart beside it')
  .action(main)
  .parseAsync()
  .catch((error: Error) => program.error(error.message));
