import { spawn } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { amqpChannel, bodies, consume } from '../support/clients.js';
import { tempDirectory } from '../support/directory.js';
import { freePorts } from '../support/free-ports.js';
import { spawnGateway } from '../support/gateway.js';
import { leave, statusOf, visit } from '../support/group-contract.js';
import { faultyLink } from '../support/proxy.js';
import { RABBITMQ4_START_MS, startRabbitmq4 } from '../support/rabbitmq4.js';
import { seededRandom } from '../support/seeded-random.js';

const DEVICES = 12;
const COMMANDS = 400;

let rabbit: Awaited<ReturnType<typeof startRabbitmq4>>;
beforeAll(async () => {
  rabbit = await startRabbitmq4();
}, RABBITMQ4_START_MS);
afterAll(() => rabbit?.stop());

/** Three gateways with quorum queues behind the shipped haproxy.cfg. `name` keeps one test's topology from another's. */
async function startGroup(name) {
  const [port, ...ports] = await freePorts(7);
  const members = await Promise.all(
    [0, 1, 2].map(async (index) => {
      const link = await faultyLink(rabbit.amqpPort);
      const [mqtt, http] = ports.slice(2 * index);
      const yaml = `
listeners: [{ url: "mqtt://127.0.0.1:${mqtt}", proxyProtocol: [127.0.0.1] }, "http://127.0.0.1:${http}"]
upstream: { urls: ["${link.url}"], gatewayId: ${name}-${index}, group: ${name} }
exchanges: { ${name}: { type: topic }, ${name}-dead: { type: fanout } }
queues:
  ${name}: { type: quorum, deadLetterExchange: ${name}-dead, bindings: [{ exchange: ${name}, key: "#" }] }
  ${name}-dead: { bindings: [{ exchange: ${name}-dead }] }
downlink: [{ queue: ${name} }]`;
      return {
        link,
        yaml,
        gateway: await spawnGateway(yaml),
        server: `  server g${index} 127.0.0.1:${mqtt} port ${http}\n`,
      };
    }),
  );
  const path = join(tempDirectory(), 'haproxy.cfg');
  const shipped = readFileSync(new URL('../../config/compose/haproxy.cfg', import.meta.url), 'utf8');
  const config = shipped.replace('0.0.0.0:1883', `127.0.0.1:${port}`).replace('leastconn', 'random(1)');
  writeFileSync(path, config.replaceAll(/^ {2}server .*\n/gm, '') + members.map(({ server }) => server).join(''));
  const haproxy = spawn('/usr/sbin/haproxy', ['-db', '-f', path], { stdio: 'ignore' });
  onTestFinished(() => void haproxy.kill('SIGKILL'));
  for (const { gateway } of members) {
    await expect.poll(async () => (await statusOf(gateway)).group.peers.length, { timeout: 30_000 }).toBe(2);
  }
  return { members, url: `mqtt://127.0.0.1:${port}` };
}

/** Devices reconnect at random while each is sent numbered commands, and `disturb` runs again and again. */
async function run(name, disturb) {
  const { below } = seededRandom(18);
  const random = () => below(1000) / 1000;
  const { members, url } = await startGroup(name);
  const channel = await amqpChannel(rabbit.url);
  const dead = await consume(await amqpChannel(rabbit.url), `${name}-dead`);
  const connect = async (device) => {
    for (let tries = 0; ; tries++) {
      device.client = await visit(url, device.id, device.received).catch((error) =>
        tries > 100 ? Promise.reject(error) : sleep(100),
      );
      if (device.client) return;
    }
  };
  const devices = Array.from({ length: DEVICES }, (_, index) => ({ id: `d${index}`, received: [], client: undefined }));
  await Promise.all(devices.map(connect));

  let isSending = true;
  const roam = async (device) => {
    do {
      await sleep(random() * 600);
      if (device.client.connected) await leave(device.client).catch(() => {});
      await connect(device);
    } while (isSending);
  };
  const disturbing = (async () => {
    while (isSending) await sleep(1000).then(() => disturb(members[Math.floor(random() * 3)], random));
  })();
  const roaming = Promise.all(devices.map(roam));
  const sent = Array.from({ length: COMMANDS }, (_, index) => String(index));
  for (const text of sent) {
    for (const { id } of devices) channel.publish(name, `cmd.${id}`, Buffer.from(text), { persistent: true });
    await Promise.all([channel.waitForConfirms(), sleep(40)]);
  }
  isSending = false;
  await Promise.all([roaming, disturbing]);
  await Promise.all(devices.filter(({ client }) => !client.connected).map(connect));
  const missing = () =>
    devices.flatMap(({ id, received }) =>
      sent.filter((text) => !received.includes(text)).map((text) => `${id} ${text}`),
    );
  await expect.poll(missing, { timeout: 30_000 }).toEqual([]);
  const statuses = await Promise.all(members.map(({ gateway }) => statusOf(gateway)));
  expect(statuses.reduce((sum, { group }) => sum + group.sessionsTaken, 0)).toBeGreaterThan(DEVICES);
  return { sent, devices, dead: bodies(dead) };
}

test('devices that roam get each command once and in order', async () => {
  const { sent, devices, dead } = await run('calm', async () => {});
  for (const { received } of devices) expect(received).toEqual(sent);
  expect(dead).toEqual([]);
}, 120_000);

test('devices that roam miss no command while gateways are killed and links are cut', async () => {
  await run('rough', async (member, random) => {
    if (random() < 0.5) {
      member.link.cut();
      await sleep(random() * 2500);
      member.link.restore();
    } else {
      await member.gateway.kill();
      await sleep(random() * 1500);
      member.gateway = await spawnGateway(member.yaml, { directory: member.gateway.directory });
    }
  });
}, 120_000);
