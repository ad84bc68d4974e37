import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { amqpConnection, bodies, mqttClient } from '../support/clients.js';
import { tlsPath } from '../support/credentials.js';
import { runGateway, spawnGateway } from '../support/gateway.js';
import { faultyLink } from '../support/proxy.js';
import { rabbitNodes } from '../support/rabbit-nodes.js';
import { depthOf, expectDepth, expectProblem, publishAll, take } from '../support/upstream.js';
import { FLEET, upstreamContract } from '../support/upstream-contract.js';
import { expectNothingLost, runFleet } from '../support/upstream-load.js';

/** Each test takes a vhost of its own. The slash has to be escaped in a URL. */
const vhosts = Array.from({ length: 60 }, (_, index) => `test/${index}`);
const grant = (user, configure, write) => vhosts.map((vhost) => ({ user, vhost, configure, write, read: '.*' }));
const DEFINITIONS = JSON.stringify({
  vhosts: vhosts.map((name) => ({ name })),
  users: ['guest', 'writer', 'dev1'].map((name) => ({ name, password: name, tags: '' })),
  permissions: [
    ...grant('guest', '.*', '.*'),
    ...grant('dev1', '.*', '.*'),
    ...grant('writer', '^$', '^amq\\.topic$|^given'),
  ],
  topic_permissions: vhosts.map((vhost) => ({
    user: 'writer',
    vhost,
    exchange: 'amq.topic',
    write: '^open',
    read: '.*',
  })),
});

let rabbit: Awaited<ReturnType<typeof rabbitNodes>>;
let node: (typeof rabbit.nodes)[0];

beforeAll(async () => {
  rabbit = await rabbitNodes(
    1,
    (home, tlsPort) => {
      writeFileSync(join(home, 'definitions.json'), DEFINITIONS);
      return `load_definitions = ${join(home, 'definitions.json')}
listeners.ssl.default = 127.0.0.1:${tlsPort}
ssl_options.cacertfile = ${tlsPath('ca.pem')}
ssl_options.certfile = ${tlsPath('server.pem')}
ssl_options.keyfile = ${tlsPath('server.key')}
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
ssl_cert_login_from = common_name
auth_mechanisms.1 = PLAIN
auth_mechanisms.2 = EXTERNAL`;
    },
    ['rabbitmq_auth_mechanism_ssl'],
  );
  [node] = rabbit.nodes;
});
afterAll(() => rabbit?.stop());

function emptyVhost() {
  const path = `/${encodeURIComponent(vhosts.pop())}`;
  return { port: node.port, path, url: node.url + path };
}

describe('with RabbitMQ as the upstream', () => {
  upstreamContract(emptyVhost);

  test('a quorum queue is declared, and an option that it refuses is named while messages wait', async () => {
    const { url } = emptyVhost();
    const upstream = `upstream: { urls: ["${url}"] }`;
    const gateway = await runGateway(FLEET.replace('maxPriority: 9', 'maxPriority: 9, type: quorum') + upstream);
    await publishAll(gateway.url('amqp'), [['telemetry', 'site.a.telemetry', 'waits']]);
    await expectProblem(gateway, /^queue 'readings': .*invalid arg 'x-max-priority'.*quorum/);
    gateway.reload(FLEET.replace('maxPriority: 9', 'type: quorum') + upstream);
    const remote = await amqpConnection(url);
    await expectDepth(remote, 'readings', 1);
    await (await remote.createChannel()).assertQueue('readings', { arguments: { 'x-queue-type': 'quorum' } });
  });

  test('without configure permission it uses the exchanges that exist, and waits for the others', async () => {
    const { url } = emptyVhost();
    const remote = await amqpConnection(url);
    const channel = await remote.createChannel();
    await channel.assertQueue('sink');
    const provide = async (name) => {
      await channel.assertExchange(name, 'fanout', { arguments: { 'alternate-exchange': 'amq.fanout' } });
    };
    await channel.bindQueue('sink', 'amq.fanout', '');
    await provide('given');
    await provide('forbidden');
    const gateway = await runGateway(`
exchanges: { given: { type: fanout }, given-later: { type: fanout, passive: true }, forbidden: { type: fanout } }
upstream: { urls: ["${url}"], username: writer, password: writer }`);
    await publishAll(
      gateway.url('amqp'),
      ['given', 'given-later', 'forbidden'].map((name) => [name, '', name]),
    );
    expect(bodies(await take(remote, 'sink', 1))).toEqual(['given']);
    await expectProblem(gateway, /^exchange 'given-later': NOT_FOUND/);
    await expectProblem(gateway, /^forwarding to exchange 'forbidden': ACCESS_REFUSED/);
    await provide('given-later');
    expect(bodies(await take(remote, 'sink', 1))).toEqual(['given-later']);
    expect(await depthOf(await amqpConnection(gateway.url('amqp')), 'causeway.rejected')).toBe(0);
  });

  test('a message that a topic permission refuses is isolated and parked, and the rest flow on', async () => {
    const { url, path } = emptyVhost();
    const channel = await (await amqpConnection(url)).createChannel();
    await channel.assertQueue('sink');
    await channel.bindQueue('sink', 'amq.topic', '#');
    const link = await faultyLink(node.port);
    link.cut();
    const gateway = await runGateway(`upstream: { urls: ["${link.url}${path}"], username: writer, password: writer }`);
    const sent = Array.from({ length: 600 }, (_, index) => [index % 200 === 77 ? 'closed' : 'open', `device ${index}`]);
    await publishAll(
      gateway.url('amqp'),
      sent.map(([key, body]) => ['amq.topic', key, body, { persistent: true }]),
    );
    link.restore();
    const parked = await take(await amqpConnection(gateway.url('amqp')), 'causeway.rejected', 3);
    expect(bodies(parked)).toEqual(['device 77', 'device 277', 'device 477']);
    expect(parked[0].properties.headers['causeway-reason']).toMatch(/ACCESS_REFUSED.*topic 'closed'/);
    await expectNothingLost(
      url,
      'sink',
      sent.filter(([key]) => key === 'open').map(([, body]) => body),
    );
  });

  test('during a memory alarm messages wait, devices are acknowledged and commands still come down', async () => {
    const { url } = emptyVhost();
    const yaml = `${FLEET}upstream: { urls: ["${url}"] }`;
    const remote = await amqpConnection(url);
    const first = await runGateway(yaml);
    await publishAll(first.url('amqp'), [['alarms', 'alarm', 'probe']]);
    await take(remote, 'urgent', 1);
    await first.stop();
    await publishAll(
      url,
      Array.from({ length: 1000 }, () => ['commands', 'cmd.a', 'go']),
    );

    await node.ctl('set_vm_memory_high_watermark', '0');
    const { directory } = first;
    const gateway = await runGateway(yaml.replace(/downlink:\n.*\n/, ''), { directory });
    const fleet = await runFleet(gateway.url('mqtt'), { limit: 10_000 });
    try {
      await expectProblem(gateway, /blocked by the upstream: low on memory/);
      await fleet.progress(5000);
      const device = await mqttClient(gateway.url('mqtt'));
      const commands = [];
      device.on('message', (topic) => commands.push(topic));
      await device.subscribeAsync('cmd/a', { qos: 1 });
      gateway.reload(yaml);
      await expect.poll(() => commands.length, { timeout: 30_000 }).toBe(1000);
    } finally {
      await node.ctl('set_vm_memory_high_watermark', '0.4');
    }
    await fleet.stop();
    await expectNothingLost(url, 'readings', fleet.acknowledged, { windows: 0 });
  });

  const tls = (ca, client) =>
    `ca: ${tlsPath(`${ca}.pem`)}, cert: ${tlsPath(`${client}.pem`)}, key: ${tlsPath(`${client}.key`)}`;

  test.each(['', '?auth_mechanism=external'])(
    'amqps%s works with a private CA and a client certificate',
    async (query) => {
      const { url, path } = emptyVhost();
      const login = query ? ', username: nobody, password: wrong' : '';
      const secure = `amqps://127.0.0.1:${node.tlsPort}${path}${query}`;
      const gateway = await runGateway(`${FLEET}upstream: { urls: ["${secure}"], ${tls('ca', 'dev1')}${login} }`);
      await publishAll(gateway.url('amqp'), [['alarms', 'alarm', 'private']]);
      expect(bodies(await take(await amqpConnection(url), 'urgent', 1))).toEqual(['private']);
    },
  );

  test.each([
    ['a server of another CA', 'other-ca', 'dev1', /certificate/],
    ['a client certificate of another CA', 'ca', 'other-dev1', /alert|closed|ECONNRESET/i],
  ])('amqps fails with %s', async (_, ca, client, cause) => {
    const gateway = await runGateway(`upstream: { urls: ["amqps://127.0.0.1:${node.tlsPort}"], ${tls(ca, client)} }`);
    await expectProblem(gateway, cause);
    expect(gateway.logs.map(({ msg }) => msg)).not.toContain('upstream connected');
  });
});

describe('under load, nothing acknowledged is lost and at most one window is repeated', () => {
  async function loaded() {
    const { url, path } = emptyVhost();
    const link = await faultyLink(node.port);
    const yaml = `${FLEET}upstream: { urls: ["${link.url}${path}"], heartbeat: 2s }`;
    const gateway = await spawnGateway(yaml);
    const fleet = await runFleet(gateway.url('mqtt'));
    const remote = await amqpConnection(url);
    await expect.poll(() => depthOf(remote, 'readings'), { timeout: 60_000 }).toBeGreaterThan(5000);
    return { url, link, yaml, gateway, fleet };
  }

  test('when the link is black-holed', async () => {
    const { url, link, gateway, fleet } = await loaded();
    link.blackHole();
    await fleet.progress(10_000);
    await fleet.stop();
    await expectProblem(gateway, /Heartbeat timeout/);
    await expectProblem(gateway, /ETIMEDOUT/);
    link.restore();
    await expectNothingLost(url, 'readings', fleet.acknowledged);
  });

  test('when the gateway is killed during the outage', async () => {
    const { url, link, yaml, gateway, fleet } = await loaded();
    link.cut();
    await fleet.progress(10_000);
    await gateway.kill();
    await fleet.stop();
    await spawnGateway(yaml, { directory: gateway.directory });
    link.restore();
    await expectNothingLost(url, 'readings', fleet.acknowledged);
  });

  test('when the gateway is killed while it forwards', async () => {
    const { url, yaml, gateway, fleet } = await loaded();
    await gateway.kill();
    await fleet.stop();
    await spawnGateway(yaml, { directory: gateway.directory });
    await expectNothingLost(url, 'readings', fleet.acknowledged);
  });

  test('when RabbitMQ is killed', async () => {
    const { url, fleet } = await loaded();
    await node.kill();
    await fleet.progress(10_000);
    await fleet.stop();
    await node.start();
    await expectNothingLost(url, 'readings', fleet.acknowledged);
  });
});
