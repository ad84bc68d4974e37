import { connect } from 'node:net';
import mqttPacket from 'mqtt-packet';
import { expect, onTestFinished, test } from 'vitest';
import { ALARMS, api } from '../support/admin.js';
import { open } from '../support/browser.js';
import { amqpChannel, mqttClient } from '../support/clients.js';
import { runGateway, spawnGateway } from '../support/gateway.js';

const HOSTILE = `<img src=x onerror=alert(1)>"'&amp;`;

/** Connects with a persistent session and leaves, so that a fleet needs no file descriptor for each device. */
function leaveSession(gateway, clientId) {
  return new Promise((resolve, reject) => {
    const socket = connect(gateway.port('mqtt'), '127.0.0.1').on('error', reject).on('close', resolve);
    socket.write(mqttPacket.generate({ cmd: 'connect', clientId, clean: false }));
    socket.once('data', () => socket.end(mqttPacket.generate({ cmd: 'disconnect' })));
  });
}

test('the graph and the charts follow live traffic', async () => {
  const gateway = await runGateway(ALARMS);
  const { page, faults, shows } = await open(gateway);
  await shows('.node b').toEqual(['alarms', 'alarms', 'urgent']);
  expect(await page.locator('.wire.busy').count()).toBe(0);
  const device = await mqttClient(gateway.url('mqtt'));
  const timer = setInterval(() => device.publish('site/oslo/alarm', '{"severity":5}'), 50);
  onTestFinished(() => clearInterval(timer));
  await shows('.node.busy b').toEqual(['alarms', 'alarms', 'urgent']);
  await shows('.wire.busy').toHaveLength(2);
  await shows('.legend.series-0 b').toEqual([expect.stringMatching(/^[1-9].*\/s$/), expect.stringMatching(/^[1-9]/)]);
  expect(faults).toEqual([]);
});

test('by keyboard, a rejected message leads to its reason, its explanation and its replay', async () => {
  const gateway = await runGateway(ALARMS);
  await (await mqttClient(gateway.url('mqtt'))).publishAsync('site/oslo/alarm', 'severity=5', { qos: 1 });
  const { page, faults, shows, picture } = await open(gateway);
  const press = async (hasText) => {
    const target = page.locator('main :is(a, button, summary)', { hasText }).first();
    await target.waitFor();
    for (let tabs = 0; !(await target.evaluate((element) => element === document.activeElement)); tabs++) {
      expect(tabs).toBeLessThan(40);
      await page.keyboard.press('Tab');
    }
    await page.keyboard.press('Enter');
  };
  await press('Rejected');
  await shows('.reason').toEqual([expect.stringMatching(/^Rule alarms: .*JSON/)]);
  await press('site/oslo/alarm');
  await picture('rejected');
  await press('Explain this message');
  await shows('.step').toEqual([expect.stringMatching(/alarms.*JSON/)]);

  await page.getByLabel('Payload').fill('{"severity":7}');
  await page.getByLabel('Topic').press('Enter');
  await shows('.reached a').toEqual(['urgent']);
  await picture('explain');

  gateway.reload(ALARMS.replace(/ +(when|priority):.*\n/g, ''));
  await page.goBack();
  await shows('.messages + .pager span').toEqual(['1–1 of 1']);
  await press('Replay all');
  await shows('.messages + .pager span').toEqual(['No messages are waiting.']);
  expect((await api(gateway, 'queues/urgent')).depth).toBe(1);
  expect(faults).toEqual([]);
});

test('hostile topics, payloads, client ids and queue names stay text', async () => {
  const gateway = await runGateway();
  const channel = await amqpChannel(gateway.url('amqp'));
  const names = [HOSTILE, '..', '__proto__', 'a/b?c#d%', 'w'.repeat(255)];
  for (const name of names) {
    await channel.assertQueue(name);
    await channel.bindQueue(name, 'amq.topic', '#');
  }
  const device = await mqttClient(gateway.url('mqtt'), { clientId: HOSTILE, protocolVersion: 5 });
  await device.publishAsync(HOSTILE, HOSTILE, { qos: 1, properties: { userProperties: { [HOSTILE]: HOSTILE } } });

  const { page, faults, shows, picture } = await open(gateway);
  await shows('.node.queue b').toEqual(names);
  await picture('hostile');
  for (const name of names) {
    await page.getByRole('navigation').getByText('Queues').click();
    await page.getByRole('link', { name, exact: true }).click();
    await shows('h1 bdi').toEqual([name]);
    await shows('summary b, pre').toEqual([HOSTILE, HOSTILE]);
  }
  await page.locator('.messages summary').click();
  await page.getByText('Explain this topic').click();
  await shows('.reached a').toContain(HOSTILE);
  await page.getByRole('navigation').getByText('Devices').click();
  await shows('td:first-child').toEqual([HOSTILE]);
  expect(faults).toEqual([]);
});

test('a message is explained with the QoS that it had', async () => {
  const gateway = await runGateway('rules: [{ name: sure, topic: a, when: qos == 1 }]');
  await (await mqttClient(gateway.url('mqtt'))).publishAsync('a', 'x', { qos: 2 });
  const { page, shows } = await open(gateway);
  await page.goto(`${gateway.url('http')}/#queues?name=causeway.unrouted`);
  await page.locator('.messages summary').click();
  await page.getByText('Explain this message').click();
  await shows('.step').toEqual([expect.stringContaining('when is false')]);
});

test('it follows the light or dark of the system, remembers a switch, and fits a phone', async () => {
  const gateway = await runGateway(ALARMS);
  await (await mqttClient(gateway.url('mqtt'))).publishAsync(`site/${'long'.repeat(40)}/alarm`, 'oops', { qos: 1 });
  const { page, shows, picture } = await open(gateway, '', {
    colorScheme: 'dark',
    viewport: { width: 375, height: 700 },
  });
  for (const [hash, content] of [
    ['#overview', '.node'],
    ['#queues', 'td'],
    ['#queues?name=causeway.rejected', 'summary'],
    ['#devices', 'td'],
    ['#consumers', '.pager span'],
    ['#retained', '.pager span'],
    ['#explain?topic=a', '.step'],
  ]) {
    await page.goto(`${gateway.url('http')}/${hash}`);
    await shows(content).not.toEqual([]);
    expect([hash, await page.evaluate(() => document.documentElement.scrollWidth)]).toEqual([hash, 375]);
    await picture(`narrow-${hash.replace(/\W/g, '')}`);
  }
  const brightness = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  expect(await brightness()).toBeLessThan(50);
  await page.getByLabel('Switch between light and dark').click();
  await page.reload();
  expect(await brightness()).toBeGreaterThan(200);
});

test('an upstream outage shows with what waits for it', async () => {
  const absent = await runGateway();
  await absent.stop();
  const gateway = await runGateway(`${ALARMS}upstream: { urls: ["${absent.url('amqp')}"] }`);
  await (await mqttClient(gateway.url('mqtt'))).publishAsync('site/oslo/alarm', '{"severity":5}', { qos: 1 });
  const { shows, picture } = await open(gateway);
  await shows('.tile.warn').toEqual([expect.stringMatching(/^Upstream.*1 to send/)]);
  await shows('.trouble').toEqual([expect.stringContaining('ECONNREFUSED')]);
  await shows('.node b').toEqual(['alarms', 'alarms', 'causeway.outbox.alarms']);
  await shows('#health').toEqual(['1 problem']);
  await picture('upstream');
});

test('with 10,000 devices and 1,000 queues it stays small, searchable and cheap', async () => {
  const queues = Array.from(
    { length: 1000 },
    (_, n) => `  line-${n}: { bindings: [{ exchange: amq.topic, key: k${n} }] }`,
  );
  const gateway = await spawnGateway(`queues:\n${queues.join('\n')}`);
  for (let batch = 0; batch < 100; batch++) {
    await Promise.all(Array.from({ length: 100 }, (_, n) => leaveSession(gateway, `meter-${batch * 100 + n}`)));
  }
  const { page, faults, shows, picture } = await open(gateway);
  await shows('.headings span').toContain('queues · busiest 14 of 1,000');
  await picture('large');
  await page.keyboard.press('/');
  await page.keyboard.type('line-987');
  await shows('.node.exchange b, .node.queue b').toEqual(['amq.topic', 'line-987']);

  await page.getByRole('navigation').getByText('Queues').click();
  await shows('td:first-child').toHaveLength(50);
  await picture('queues');
  await page.getByRole('button', { name: 'Last' }).click();
  await page.getByRole('link', { name: 'line-999' }).focus();
  for (let polls = 0; polls < 2; polls++) await page.waitForResponse(/api\/snapshot/);
  expect(await page.locator(':focus').textContent()).toBe('line-999');

  await page.getByRole('navigation').getByText('Devices').click();
  await shows('.pager span').toEqual(['1–50 of 10,000']);
  await picture('devices');
  // The gateway's own measure of each request, set against the time that passes, holds on a loaded machine too.
  let workMs = 0;
  await page.waitForResponse(/api\/devices/);
  const began = performance.now();
  page.on('response', (response) => {
    workMs += Number(response.headers()['server-timing'].split('dur=')[1]);
  });
  for (let polls = 0; polls < 8; polls++) await page.waitForResponse(/api\/devices/, { timeout: 60_000 });
  expect(workMs / (performance.now() - began)).toBeLessThan(0.05);

  await page.getByRole('searchbox').fill('METER-9876');
  await shows('td:first-child').toEqual(['meter-9876']);
  expect(faults).toEqual([]);
});
