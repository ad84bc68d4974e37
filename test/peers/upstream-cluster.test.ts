import { spawn, spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import mqtt from 'mqtt';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { amqpConnection, bodies, mqttClient } from '../support/clients.js';
import { basic } from '../support/credentials.js';
import { tempDirectory } from '../support/directory.js';
import { freePorts } from '../support/free-ports.js';
import { spawnGateway } from '../support/gateway.js';
import { rabbitNodes } from '../support/rabbit-nodes.js';
import { depthOf, publishAll, take } from '../support/upstream.js';
import { expectNothingLost, runFleet } from '../support/upstream-load.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const PASSWORDS = { DEVICE_PASSWORD: 'for-devices', BACKEND_PASSWORD: 'for-backends', ADMIN_PASSWORD: 'for-admins' };
const DEVICE = { username: 'device', password: PASSWORDS.DEVICE_PASSWORD };

const asBackend = (url) => url.replace('//', `//backend:${PASSWORDS.BACKEND_PASSWORD}@`);

/** A gateway's file from config/compose, with nothing changed but its addresses and its data directory. */
function onLoopback(name) {
  return readFileSync(join(ROOT, 'config/compose', name), 'utf8')
    .replaceAll(/0\.0\.0\.0:\d+/g, '127.0.0.1:0')
    .replace(/proxyProtocol: \[.*\]/, 'proxyProtocol: [127.0.0.1]')
    .replace('/var/lib/causeway', './data');
}

describe('docker-compose.yml', () => {
  function compose(args, env = PASSWORDS) {
    const options = { cwd: ROOT, env: { PATH: process.env.PATH, ...env }, encoding: 'utf8' };
    return spawnSync('docker-compose', args, options);
  }

  test('has the gateway alone by default, and publishes every port on loopback', () => {
    const { stdout, stderr, status } = compose(['--profile', 'cluster', 'config']);
    expect(status, stderr).toBe(0);
    const services = Object.entries(parse(stdout).services);
    expect(services.filter(([, { profiles }]) => !profiles).map(([name]) => name)).toEqual(['gateway']);
    expect(services.map(([name]) => name)).toEqual(['gateway', 'gateway-1', 'gateway-2', 'haproxy', 'rabbitmq']);
    for (const port of services.flatMap(([, { ports }]) => ports)) expect(JSON.stringify(port)).toContain('127.0.0.1');
  });

  test.each(Object.keys(PASSWORDS))('has no default for %s', (name) => {
    const { stderr, status } = compose(['config'], { ...PASSWORDS, [name]: '' });
    expect([status, stderr]).toEqual([1, expect.stringContaining('choose a password')]);
  });

  test("the single gateway's file carries a message between its users, and lets no one else in", async () => {
    const gateway = await spawnGateway(onLoopback('gateway.yaml'), { env: PASSWORDS });
    await (await mqttClient(gateway.url('mqtt'), DEVICE)).publishAsync('site/a', 'cold', { qos: 1 });
    expect(bodies(await take(await amqpConnection(asBackend(gateway.url('amqp'))), 'readings', 1))).toEqual(['cold']);
    await expect(mqttClient(gateway.url('mqtt'))).rejects.toThrow(/refused/i);
    await expect(amqpConnection(gateway.url('amqp'))).rejects.toThrow(/ACCESS.REFUSED/);
    expect((await fetch(`${gateway.url('http')}/healthz`)).status).toBe(200);
  });
});

describe('HAProxy, two gateways and three RabbitMQ nodes', () => {
  let rabbit: Awaited<ReturnType<typeof rabbitNodes>>;
  beforeAll(async () => {
    rabbit = await rabbitNodes(3, () => `default_user = backend\ndefault_pass = ${PASSWORDS.BACKEND_PASSWORD}`);
  });
  afterAll(() => rabbit?.stop());

  async function startCluster() {
    const urls = rabbit.nodes.map(({ url }) => url).join(', ');
    const yaml = onLoopback('cluster.yaml').replace('amqp://rabbitmq:5672', urls);
    const [port] = await freePorts(1);
    let config = readFileSync(join(ROOT, 'config/compose/haproxy.cfg'), 'utf8').replace(
      '0.0.0.0:1883',
      `127.0.0.1:${port}`,
    );
    const gateways = [];
    for (const GATEWAY_ID of ['gateway-1', 'gateway-2']) {
      const gateway = await spawnGateway(yaml, { env: { ...PASSWORDS, GATEWAY_ID } });
      const address = `127.0.0.1:${gateway.port('mqtt')} port ${gateway.port('http')}`;
      config = config.replace(`${GATEWAY_ID}:1883 port 9672`, address);
      gateways.push(gateway);
    }
    for (const gateway of gateways) {
      await expect.poll(() => metric(gateway, /^causeway_group_peers (\d+)$/m), { timeout: 30_000 }).toBe(1);
    }
    const path = join(tempDirectory(), 'haproxy.cfg');
    writeFileSync(path, config);
    const haproxy = spawn('/usr/sbin/haproxy', ['-db', '-f', path], { stdio: ['ignore', 'ignore', 'inherit'] });
    onTestFinished(() => haproxy.kill('SIGKILL') && undefined);
    const url = `mqtt://127.0.0.1:${port}`;
    await expect.poll(async () => (await mqttClient(url, DEVICE)).connected).toBe(true);
    return { url, gateways };
  }

  async function metric(gateway, pattern) {
    const response = await fetch(`${gateway.url('http')}/metrics`, {
      headers: basic('admin', PASSWORDS.ADMIN_PASSWORD),
    });
    return Number(pattern.exec(await response.text())?.[1] ?? 0);
  }

  test('a device always finds its session again, and a command finds it whichever gateway holds it', async () => {
    const { url, gateways } = await startCluster();
    const ids = Array.from({ length: 18 }, (_, index) => `fridge-${index}`);
    const received = [];
    const connect = (clientId, at) => {
      const [protocolId, protocolVersion] = [
        ['MQIsdp', 3],
        ['MQTT', 4],
        ['MQTT', 5],
      ][at % 3];
      const session = {
        clientId,
        clean: false,
        properties: { sessionExpiryInterval: 600 },
        protocolId,
        protocolVersion,
      };
      return mqtt.connect(url, { ...DEVICE, ...session, reconnectPeriod: 0 });
    };
    for (const [at, id] of ids.entries()) {
      const device = connect(id, at);
      await device.subscribeAsync(`cmd/${id}`, { qos: 1 });
      await device.endAsync();
    }
    const backend = asBackend(rabbit.nodes[1].url);
    await publishAll(
      backend,
      ids.map((id) => ['commands', `cmd.${id}`, id]),
    );

    for (const [at, id] of [...ids.entries()].reverse()) {
      const device = connect(id, at).on('message', (_, payload) => received.push(`${payload}`));
      onTestFinished(() => device.end(true) && undefined);
    }
    await expect.poll(() => received.toSorted(), { timeout: 30_000 }).toEqual(ids.toSorted());
    // A Mosquitto bridge sets the top bit of its protocol level.
    expect((await mqttClient(url, { ...DEVICE, protocolVersion: 4, bridgeMode: true })).connected).toBe(true);
    for (const gateway of gateways) await gateway.kill('SIGTERM');
  });

  test('under load, killing the node that both gateways use loses nothing acknowledged', async () => {
    const { url, gateways } = await startCluster();
    const backend = asBackend(rabbit.nodes[2].url);
    const fleet = await runFleet(url, { devices: 16, limit: 60_000, options: DEVICE });
    const remote = await amqpConnection(backend);
    await expect.poll(() => depthOf(remote, 'readings'), { timeout: 60_000, interval: 100 }).toBeGreaterThan(3000);
    await rabbit.nodes[0].kill();
    await fleet.progress(10_000);
    await fleet.stop();
    // RabbitMQ nacks what comes while the queue has no leader, and order is not promised across a nack.
    const isOrdered = () => !gateways.some(({ logs }) => logs.some(({ cause }) => /nacks/.test(cause)));
    await expectNothingLost(backend, 'readings', fleet.acknowledged, { windows: gateways.length, isOrdered });
    for (const { logs } of gateways) {
      const connected = logs.filter(({ msg }) => msg === 'upstream connected').map(({ url }) => url);
      expect(connected).toEqual([rabbit.nodes[0].url, rabbit.nodes[1].url]);
    }
  });
});
