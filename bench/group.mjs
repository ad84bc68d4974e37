// What a group costs: node bench/group.mjs AMQP_URL [SIZES], after npm run build. It needs Linux, and a RabbitMQ to itself.
// The load is the same for every size and is spread evenly. CPU time is that of one gateway's process.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import amqp from 'amqplib';
import mqtt from 'mqtt';
import { generate } from 'mqtt-packet';

const MAIN = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const MESSAGES = 20_000;
const DEVICES = 10_000;
const CONNECTING_AT_ONCE = 2000;
const MICROSECONDS_PER_TICK = 10_000;

const [url, sizes = '1,2,4'] = process.argv.slice(2);
const upstream = await amqp.connect(url);
const channel = await upstream.createConfirmChannel();

async function start(directory, group, id) {
  const path = join(directory, `${id}.yaml`);
  const config = {
    listeners: ['mqtt://127.0.0.1:0'],
    dataDir: `./${id}`,
    upstream: { urls: [url], group, gatewayId: `${group}-${id}` },
    exchanges: { [group]: { type: 'topic' } },
    queues: {
      [`${group}-up`]: { bindings: [{ exchange: group, key: 'up' }] },
      [`${group}-down`]: { bindings: [{ exchange: group, key: 'cmd.#' }] },
    },
    rules: [{ topic: 'up', exchange: group }],
    downlink: [{ queue: `${group}-down` }],
  };
  writeFileSync(path, JSON.stringify(config));
  const child = spawn(process.execPath, [MAIN, 'start', '-c', path], { stdio: ['ignore', 'pipe', 'inherit'] });
  process.on('exit', () => child.kill('SIGKILL'));
  const logs = [];
  createInterface({ input: child.stdout }).on('line', (line) => logs.push(JSON.parse(line)));
  const logged = (text) => logs.filter(({ msg }) => msg === text);
  await until(() => logged('upstream connected').length > 0 && logged('ready').length > 0);
  return { child, logged, pid: logged('ready')[0].pid, url: logged('listening')[0].url };
}

async function until(isDone) {
  while (!(await isDone())) await sleep(20);
}

/** The mean over the gateways, in microseconds for each message of the whole group. */
async function cpuOf(gateways, work) {
  const ticksOf = ({ pid }) => readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 13);
  const ticks = () => gateways.flatMap(ticksOf).reduce((sum, text) => sum + Number(text), 0);
  const before = ticks();
  await work();
  return Math.round(((ticks() - before) * MICROSECONDS_PER_TICK) / gateways.length / MESSAGES);
}

/** Persistent sessions, all on one gateway. */
async function connectsPerSecond(gateway) {
  const sockets = [];
  const began = performance.now();
  const connectSome = async () => {
    while (sockets.length < DEVICES) {
      const socket = connect(Number(new URL(gateway.url).port), '127.0.0.1');
      socket.write(generate({ cmd: 'connect', clientId: `device-${sockets.push(socket)}`, clean: false }));
      const [connack] = await once(socket, 'data');
      if (connack[3] !== 0) throw new Error(`a device was refused with ${connack[3]}`);
    }
  };
  await Promise.all(Array.from({ length: CONNECTING_AT_ONCE }, connectSome));
  const seconds = (performance.now() - began) / 1000;
  for (const socket of sockets) socket.destroy();
  return Math.round(DEVICES / seconds);
}

for (const size of sizes.split(',').map(Number)) {
  const directory = mkdtempSync(join(tmpdir(), 'causeway-group-'));
  const group = `bench-${process.pid}-${size}`;
  const gateways = await Promise.all(Array.from({ length: size }, (_, id) => start(directory, group, id)));
  await until(() => gateways.every(({ logged }) => logged('a gateway has joined the group').length === size - 1));
  await sleep(500);
  const clients = await Promise.all(gateways.map((gateway) => mqtt.connectAsync(gateway.url, { reconnectPeriod: 0 })));
  let received = 0;
  for (const [id, client] of clients.entries()) {
    await client.on('message', () => received++).subscribeAsync(`cmd/${id}`, { qos: 1 });
  }
  const bodyOf = (index) => Buffer.from(String(index).padEnd(100));
  const uplinkUs = await cpuOf(gateways, async () => {
    for (let index = 0; index < MESSAGES; index++) clients[index % size].publish('up', bodyOf(index), { qos: 1 });
    await until(async () => (await channel.checkQueue(`${group}-up`)).messageCount === MESSAGES);
  });
  const downlinkUs = await cpuOf(gateways, async () => {
    for (let index = 0; index < MESSAGES; index++) channel.publish(group, `cmd.${index % size}`, bodyOf(index));
    await until(() => received === MESSAGES);
  });
  const connects = await connectsPerSecond(gateways[0]);
  console.log({ gateways: size, uplinkUs, downlinkUs, connectsPerSecond: connects });
  for (const client of clients) client.end(true);
  await Promise.all(gateways.map(({ child }) => child.kill('SIGKILL') && once(child, 'exit')));
  rmSync(directory, { recursive: true });
}
await upstream.close();
