import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { amqpChannel, amqpConnection, bodies } from '../support/clients.js';
import { manualClock } from '../support/clock.js';
import { runGateway } from '../support/gateway.js';
import { faultyLink } from '../support/proxy.js';
import { depthOf, expectDepth, expectProblem, publishAll, take } from '../support/upstream.js';
import { FLEET, upstreamContract } from '../support/upstream-contract.js';
import { expectNothingLost, runFleet } from '../support/upstream-load.js';

describe('with a second Causeway as the upstream', () => {
  upstreamContract(async () => ({ port: (await runGateway()).port('amqp'), path: '' }));
});

async function deadLink() {
  const link = await faultyLink(0);
  link.cut();
  return link;
}

describe('the link', () => {
  test('fails over to the next URL, and keeps passwords out of the log', async () => {
    const upstream = await runGateway(`
auth:
  users: { edge: { password: "p@ss/right", role: all } }
  roles: { all: { amqp: { configure: ".*", write: ".*", read: ".*" } } }`);
    const as = (login) => upstream.url('amqp').replace('//', `//${login}@`);
    const urls = [(await deadLink()).url, as('edge:hunter2'), upstream.url('amqp')];
    const gateway = await runGateway(
      `${FLEET}upstream: { urls: ${JSON.stringify(urls)}, username: edge, password: "p@ss/right" }`,
    );
    await publishAll(gateway.url('amqp'), [['alarms', 'alarm', 'up']]);
    await expectDepth(await amqpConnection(as('edge:p%40ss%2Fright')), 'urgent', 1);
    await expectProblem(gateway, /ACCESS_REFUSED/);
    expect(JSON.stringify(gateway.logs)).not.toMatch(/hunter2|right/);
  });

  test('loses nothing and keeps order when it is cut under load', async () => {
    const upstream = await runGateway();
    const link = await faultyLink(upstream.port('amqp'));
    const gateway = await runGateway(`${FLEET}upstream: { urls: ["${link.url}"] }`);
    const fleet = await runFleet(gateway.url('mqtt'), { limit: 10_000 });
    await fleet.progress(1500);
    link.cut();
    await fleet.progress(500);
    link.restore();
    await fleet.progress(1000);
    await fleet.stop();
    await expectNothingLost(upstream.url('amqp'), 'readings', fleet.acknowledged);
  });

  test('repeats nothing across a clean restart in mid-flow', async () => {
    const upstream = await runGateway();
    const link = await faultyLink(upstream.port('amqp'));
    link.cut();
    const yaml = `${FLEET}upstream: { urls: ["${link.url}"] }`;
    const first = await runGateway(yaml);
    const sent = Array.from({ length: 9000 }, (_, index) => `device ${index}`);
    await publishAll(
      first.url('amqp'),
      sent.map((body) => ['alarms', 'alarm', body]),
    );
    link.restore();
    const remote = await amqpConnection(upstream.url('amqp'));
    await expect.poll(() => depthOf(remote, 'urgent'), { interval: 1 }).toBeGreaterThan(0);
    await first.stop();
    await runGateway(yaml, { directory: first.directory });
    await expectNothingLost(upstream.url('amqp'), 'urgent', sent, { windows: 0 });
  });

  test('refused messages past their share wait for room, while the rest flow on', async () => {
    const upstream = await runGateway('limits: { messageBytes: 2000 }');
    const yaml = (bytes) =>
      `${FLEET}limits: { rejectedBytes: ${bytes} }\nupstream: { urls: ["${upstream.url('amqp')}"] }`;
    const gateway = await runGateway(yaml('50KiB'));
    const sent = [...Array(6).fill('x'.repeat(3000)), 'small'];
    await publishAll(
      gateway.url('amqp'),
      sent.map((body) => ['alarms', 'alarm', body]),
    );
    expect(bodies(await take(await amqpConnection(upstream.url('amqp')), 'urgent', 1))).toEqual(['small']);
    const local = await amqpConnection(gateway.url('amqp'));
    expect(await depthOf(local, 'causeway.rejected')).toBe(2);
    await expectProblem(gateway, /share of causeway.rejected is full/);
    gateway.reload(yaml('1MiB'));
    await expectDepth(local, 'causeway.rejected', 6);
  });

  test('parks each message that closes the channel, and the rest flow on in order', async () => {
    const upstream = await runGateway('limits: { messageBytes: 2000 }');
    const link = await faultyLink(upstream.port('amqp'));
    link.cut();
    const gateway = await runGateway(`${FLEET}upstream: { urls: ["${link.url}"] }`);
    const sent = Array.from({ length: 60 }, (_, index) => (index % 25 === 5 ? 'x'.repeat(3000) : `device ${index}`));
    await publishAll(
      gateway.url('amqp'),
      sent.map((body) => ['alarms', 'alarm', body]),
    );
    link.restore();
    const parked = await take(await amqpConnection(gateway.url('amqp')), 'causeway.rejected', 3);
    expect(parked.map(({ content }) => content.length)).toEqual([3000, 3000, 3000]);
    expect(parked[0].properties.headers).toMatchObject({
      'causeway-reason': expect.stringMatching(/^the upstream refused it: .*3000/),
      'causeway-queue': 'causeway.outbox.alarms',
    });
    await expectNothingLost(
      upstream.url('amqp'),
      'urgent',
      sent.filter(({ length }) => length < 100),
    );
  });

  test('parks a message that closes the whole connection, and blames none of another outbox', async () => {
    const upstream = await runGateway('limits: { nesting: 2 }');
    const link = await faultyLink(upstream.port('amqp'));
    link.cut();
    const gateway = await runGateway(`${FLEET}upstream: { urls: ["${link.url}"] }`);
    const sent = Array.from({ length: 10 }, (_, index) => `device ${index}`);
    await publishAll(gateway.url('amqp'), [
      ['alarms', 'alarm', 'deep', { headers: { a: [[[]]] } }],
      ...sent.map((body) => ['alarms', 'alarm', body]),
      ...sent.map((body) => ['telemetry', 'site.a.telemetry', body]),
    ]);
    link.restore();
    const parked = await take(await amqpConnection(gateway.url('amqp')), 'causeway.rejected', 1);
    expect(bodies(parked)).toEqual(['deep']);
    expect(parked[0].properties.headers['causeway-reason']).toMatch(/^the upstream refused it: .*nest/);
    for (const queue of ['urgent', 'readings']) await expectNothingLost(upstream.url('amqp'), queue, sent);
  });

  test('sets aside a message over which the socket is dropped without a word', async () => {
    const upstream = await runGateway();
    const proxy = createServer((near) => {
      const far = connect(upstream.port('amqp'), '127.0.0.1');
      for (const [one, other] of [
        [near, far],
        [far, near],
      ])
        one.on('error', () => {}).on('close', () => other.destroy());
      near.on('data', (chunk) => (chunk.includes('poison') ? near.destroy() : far.write(chunk)));
      far.pipe(near);
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void proxy.close());
    const clock = manualClock();
    const gateway = await runGateway(`${FLEET}upstream: { urls: ["amqp://127.0.0.1:${proxy.address().port}"] }`, {
      clock,
    });
    await publishAll(
      gateway.url('amqp'),
      ['device 0', 'poison', 'device 1'].map((body) => ['alarms', 'alarm', body]),
    );
    const local = await amqpConnection(gateway.url('amqp'));
    const setAside = () => depthOf(local, 'causeway.rejected').finally(() => clock.advance(200));
    await expect.poll(setAside, { interval: 20, timeout: 15_000 }).toBe(1);
    expect(bodies(await take(local, 'causeway.rejected', 1))).toEqual(['poison']);
    await expectNothingLost(upstream.url('amqp'), 'urgent', ['device 0', 'device 1']);
  });

  test("does not count its own retries against a moved queue's delivery limit", async () => {
    const upstream = await runGateway('limits: { messageBytes: 2000 }');
    const link = await faultyLink(upstream.port('amqp'));
    link.cut();
    const gateway = await runGateway(`
queues: { jobs: { type: quorum, arguments: { x-delivery-limit: 0 } } }
upstream: { urls: ["${link.url}"] }`);
    await publishAll(gateway.url('amqp'), [
      ['', 'jobs', 'x'.repeat(3000)],
      ['', 'jobs', 'kept'],
    ]);
    link.restore();
    expect(bodies(await take(await amqpConnection(upstream.url('amqp')), 'jobs', 1))).toEqual(['kept']);
  });

  test('a client cannot delete the queue that stands in for a moved one, until it leaves the file', async () => {
    const upstream = `upstream: { urls: ["${(await deadLink()).url}"] }`;
    const gateway = await runGateway(FLEET + upstream);
    const remove = async (queue) => (await amqpChannel(gateway.url('amqp'))).deleteQueue(queue);
    for (const queue of ['urgent', 'outgoing']) await expect(remove(queue)).rejects.toMatchObject({ code: 403 });
    gateway.reload(upstream);
    expect(await remove('urgent')).toEqual({ messageCount: 0 });
  });

  test('forwards more queues than the upstream allows channels, and again later', async () => {
    const upstream = await runGateway('limits: { channels: 3 }');
    const names = [...'abcdefg'];
    const queues = names.map((name) => `${name}: {}`);
    const gateway = await runGateway(
      `queues: { ${queues.join(', ')} }\nupstream: { urls: ["${upstream.url('amqp')}"] }`,
    );
    const remote = await amqpConnection(upstream.url('amqp'));
    for (const body of ['first', 'second']) {
      await publishAll(
        gateway.url('amqp'),
        names.map((name) => ['', name, body]),
      );
      for (const name of names) expect(bodies(await take(remote, name, 1))).toEqual([body]);
    }
  });

  test('parks a message whose properties do not fit a frame of the upstream', async () => {
    const upstream = await runGateway();
    const gateway = await runGateway(`${FLEET}upstream: { urls: ["${upstream.url('amqp')}?frameMax=8192"] }`);
    await publishAll(gateway.url('amqp'), [
      ['alarms', 'alarm', 'wide', { headers: { note: 'x'.repeat(9000) } }],
      ['alarms', 'alarm', 'plain'],
    ]);
    expect(bodies(await take(await amqpConnection(upstream.url('amqp')), 'urgent', 1))).toEqual(['plain']);
    expect(bodies(await take(await amqpConnection(gateway.url('amqp')), 'causeway.rejected', 1))).toEqual(['wide']);
  });
});

describe('the way back', () => {
  const WITH_COPY = FLEET.replace(
    'queues:',
    'queues:\n  copy: { local: true, bindings: [{ exchange: alarms, key: alarm }] }',
  );

  test('removing the block brings each outbox home, without a second copy in a local queue', async () => {
    const first = await runGateway(`${WITH_COPY}upstream: { urls: ["${(await deadLink()).url}"] }`);
    await publishAll(first.url('amqp'), [
      ['alarms', 'alarm', 'home'],
      ['amq.topic', 'other', 'for a queue that only the upstream knew'],
    ]);
    await first.stop();
    const local = await amqpConnection((await runGateway(WITH_COPY, { directory: first.directory })).url('amqp'));
    expect(bodies(await take(local, 'urgent', 1))).toEqual(['home']);
    await expectDepth(local, 'causeway.rejected', 1);
    expect(await depthOf(local, 'copy')).toBe(1);
  });

  test.each([
    ['an alternate exchange', 'x: { type: topic, alternateExchange: y }, y: { type: fanout }', 'local: true,'],
    ['a local alternate exchange', 'x: { type: topic, alternateExchange: y }, y: { type: fanout, local: true }', ''],
    ['a local exchange', 'x: { type: fanout }, y: { type: fanout, local: true, bindings: [{ exchange: x }] }', ''],
    [
      'a local exchange and a moved one',
      'x: { type: fanout }, l: { type: fanout, local: true, bindings: [{ exchange: x }] }, y: { type: fanout, bindings: [{ exchange: l }] }',
      '',
    ],
  ])('removing the block leaves one copy in a queue behind %s', async (_, exchanges, option) => {
    const yaml = `exchanges: { ${exchanges} }\nqueues: { q: { ${option} bindings: [{ exchange: y }] } }\n`;
    const gateway = await runGateway(`${yaml}upstream: { urls: ["${(await deadLink()).url}"] }`);
    await publishAll(gateway.url('amqp'), Array(10).fill(['x', 'key', 'reading']));
    gateway.reload(yaml);
    const local = await amqpConnection(gateway.url('amqp'));
    for (const outbox of ['x', 'y'])
      await expect.poll(() => depthOf(local, `causeway.outbox.${outbox}`)).toBeLessThan(1);
    expect([await depthOf(local, 'q'), await depthOf(local, 'causeway.rejected')]).toEqual([10, 0]);
  });

  test('an exchange that becomes local passes its outbox to its queues, wherever they are', async () => {
    const upstream = await runGateway();
    const gateway = await runGateway(`${FLEET}upstream: { urls: ["${(await deadLink()).url}"] }`);
    await publishAll(gateway.url('amqp'), [['alarms', 'alarm', 'moved twice']]);
    const yaml = FLEET.replace('type: direct', 'type: direct, local: true');
    gateway.reload(`${yaml}upstream: { urls: ["${upstream.url('amqp')}"] }`);
    expect(bodies(await take(await amqpConnection(upstream.url('amqp')), 'urgent', 1))).toEqual(['moved twice']);
  });

  test('a reload adds the block and removes it again', async () => {
    const upstream = await runGateway();
    const gateway = await runGateway(FLEET);
    const [remote, local] = [await amqpConnection(upstream.url('amqp')), await amqpConnection(gateway.url('amqp'))];
    await publishAll(gateway.url('amqp'), [['alarms', 'alarm', 'before']]);
    gateway.reload(`${FLEET}upstream: { urls: ["${upstream.url('amqp')}"] }`);
    await expectDepth(remote, 'urgent', 1);
    gateway.reload(FLEET);
    await publishAll(gateway.url('amqp'), [['alarms', 'alarm', 'after']]);
    const channel = await remote.createChannel();
    await expect.poll(() => channel.checkQueue('outgoing')).toMatchObject({ consumerCount: 0 });
    expect(bodies(await take(local, 'urgent', 1))).toEqual(['after']);
    expect(bodies(await take(remote, 'urgent', 1))).toEqual(['before']);
    expect(await depthOf(local, 'causeway.outbox.telemetry')).toBe(-1);
  });
});
