// The dashboard shows no figure that is not true now, and shows trouble as trouble.

import { expect, onTestFinished, test } from 'vitest';
import { ALARMS, api } from '../support/admin.js';
import { open } from '../support/browser.js';
import { amqpChannel, mqttClient } from '../support/clients.js';
import { runGateway, spawnGateway } from '../support/gateway.js';

const RATE = expect.stringMatching(/^[1-9][\d,.]*\/s$/);
const containing = (text) => expect.arrayContaining([expect.stringMatching(text)]);

async function keepPublishing(gateway, topic, periodMs, payload = '{"severity":5}') {
  const device = await mqttClient(gateway.url('mqtt'));
  const timer = setInterval(() => device.publish(topic, payload), periodMs);
  onTestFinished(() => clearInterval(timer));
  return () => clearInterval(timer);
}

test('a gateway that hangs is said to, in view, and its charts get a gap rather than a ramp', async () => {
  const gateway = await spawnGateway(ALARMS);
  await keepPublishing(gateway, 'site/oslo/alarm', 20);
  const { page, shows } = await open(gateway, '', { viewport: { width: 1280, height: 400 } });
  const stretches = async () =>
    (await page.locator('.series-0 .line').first().getAttribute('d'))?.match(/M[^M]*L/g)?.length;
  await expect.poll(stretches).toBe(1);
  await page.evaluate(() => scrollTo(0, 10_000));

  process.kill(gateway.pid, 'SIGSTOP');
  await shows('#health').toEqual(['No answer']);
  await shows('#problems').toEqual([expect.stringMatching(/does not answer.*is from \d/)]);
  expect((await page.locator('#problems').boundingBox()).y).toBeGreaterThan(0);
  await shows('.busy').toEqual([]);
  expect(await page.locator('main').textContent()).not.toMatch(/\d\/s/);

  process.kill(gateway.pid, 'SIGCONT');
  await expect.poll(stretches).toBe(2);
  await shows('#problems').toEqual(['']);
});

test('a hidden tab leaves a gap too', async () => {
  const gateway = await runGateway(ALARMS);
  await keepPublishing(gateway, 'site/oslo/alarm', 20);
  const { page, shows } = await open(gateway);
  const setHidden = (hidden) =>
    page.evaluate((value) => {
      Object.defineProperty(document, 'hidden', { value, configurable: true });
      document.dispatchEvent(new Event('visibilitychange'));
    }, hidden);
  await shows('.tile:first-child b').toEqual([RATE]);
  await setHidden(true);
  await shows('.stale .tile:first-child b').toEqual(['–']);
  await setHidden(false);
  await shows('.tile:first-child b').toEqual([RATE]);
  expect((await page.locator('.series-0 .line').first().getAttribute('d')).match(/M/g)).toHaveLength(2);
});

test("a deleted queue leaves nothing on its page, and a proxy's error page is named as one", async () => {
  const gateway = await runGateway('queues: { orders: {} }');
  await api(gateway, 'publish', { exchange: '', routingKey: 'orders', payload: 'old' });
  const { page, shows } = await open(gateway, '#queues?name=orders');
  await shows('.excerpt').toEqual(['old']);
  expect(await page.title()).toBe('orders · Causeway');
  await (await amqpChannel(gateway.url('amqp'))).deleteQueue('orders');
  await shows('.notice').toEqual([expect.stringContaining('There is no queue orders')]);
  await shows('.tile, .excerpt').toEqual([]);

  await page.route('**/api/**', (route) =>
    route.fulfill({ status: 502, contentType: 'text/html', body: '<h1>Bad</h1>' }),
  );
  await shows('#problems').toEqual([expect.stringContaining('a proxy in front of it says HTTP 502')]);
});

test('a device that sends every few seconds has a steady rate below one', async () => {
  const gateway = await runGateway(ALARMS);
  const { page, shows } = await open(gateway);
  await shows('.node.rule .rate').toEqual(['0/s']);
  await keepPublishing(gateway, 'site/oslo/alarm', 3000);
  await expect.poll(async () => (await api(gateway, 'rules'))[0].matched, { timeout: 20_000, interval: 200 }).toBe(3);
  for (let polls = 0; polls < 3; polls++) {
    await page.waitForResponse(/api\/snapshot/);
    expect(await page.locator('.node.rule .rate').textContent()).toMatch(/^0\.[2-5]\d?\/s$/);
  }
});

test('search and paths follow binding keys, and only a binding that carries messages flows', async () => {
  const numbers = (count) => Array.from({ length: count }, (_, n) => n);
  const gateway = await runGateway(`
queues:
  direct: {}
${numbers(200)
  .map((n) => `  q-${n}: { bindings: [{ exchange: amq.topic, key: k.${n} }] }`)
  .join('\n')}
rules:
  - { name: by-name, topic: named, exchange: "", routingKey: direct }
${numbers(60)
  .map((n) => `  - { name: r-${n}, topic: in/${n}/+, routingKey: k.${n} }`)
  .join('\n')}
`);
  const channel = await amqpChannel(gateway.url('amqp'));
  const timer = setInterval(() => channel.sendToQueue('q-1', Buffer.from('x')), 50);
  onTestFinished(() => clearInterval(timer));
  await keepPublishing(gateway, 'in/0/a', 50);
  const { page, shows, faults } = await open(gateway, '', { viewport: { width: 390, height: 700 } });
  const search = (text) => page.getByRole('searchbox').fill(text);

  await search('q-47 ');
  await shows('.node b').toEqual(['r-47', 'amq.topic', 'q-47']);
  await expect.poll(async () => (await page.locator('.node.match').boundingBox()).x).toBeLessThan(200);
  expect((await page.locator('.node.match').boundingBox()).y).toBeLessThan(700);
  await search('q-1');
  await shows('.node b').toEqual(['r-1', 'amq.topic', '(default)', 'q-1']);
  await shows('.node.busy b').toEqual(['amq.topic', '(default)', 'q-1']);
  await shows('.wire.busy').toHaveLength(1);
  await search('in/12/fridge');
  await shows('.node b').toEqual(['r-12', 'amq.topic', 'q-12']);
  await search('direct');
  await shows('.node b').toEqual(['by-name', '(default)', 'direct']);
  await search('nothing/here');
  await shows('.notice').toEqual(['No rule, exchange or queue matches “nothing/here”.']);

  await page.getByRole('navigation').getByText('Queues').click();
  await page.getByRole('button', { name: 'Queue', exact: true }).click();
  await search(' Q-1 ');
  await shows('tr:first-child td:first-child').toEqual(['q-1']);
  expect(faults).toEqual([]);
});

test('the overview says in words what is wrong, and links to the remedy', async () => {
  const bound = (key) => `bindings: [{ exchange: amq.topic, key: ${key} }]`;
  const busy = Array.from({ length: 20 }, (_, n) => `  busy-${n}: { ${bound('busy')} }`);
  const yaml = `
queues:
  unread: { ${bound('unread')} }
  stuck: { ${bound('stuck')} }
  short: { maxLength: 5, ${bound('short')} }
${busy.join('\n')}
rules:
  - { name: all, topic: "+" }
  - { name: picky, topic: picky/a, routingKey: busy, when: payload.ok }
`;
  const gateway = await runGateway(yaml);
  const channel = await amqpChannel(gateway.url('amqp'));
  for (let n = 0; n < 20; n++) await channel.consume(`busy-${n}`, () => {}, { noAck: true });
  const { page, shows, picture, press, questions } = await open(gateway);
  await shows('main h2').toContain('Nothing needs attention');
  await keepPublishing(gateway, 'busy', 50);
  await channel.consume('stuck', () => {});
  for (const topic of ['unread', 'stuck']) await api(gateway, 'publish', { topic });
  await keepPublishing(gateway, 'short', 20);
  await keepPublishing(gateway, 'picky/a', 200, 'not JSON');

  await shows('.trouble').toEqual(containing(/^Queue unread has no consumer/));
  await shows('.trouble.bad').toEqual(containing(/^Queue short is full, and discards.*\d\/s/));
  await shows('.node.bad b').toContain('picky');
  await shows('.trouble').toEqual(containing(/^A consumer of queue stuck has held a message for 1\ds/));
  await shows('.node.warn b').toEqual(['unread', 'stuck']);
  await picture('trouble');

  gateway.reload(yaml.replace(', when: payload.ok', ''));
  await shows('.node.rule.bad').toEqual([]);
  await page.getByRole('link', { name: 'See its consumers' }).click();
  await press('Close');
  await shows('.pager span').toEqual(['No AMQP client consumes.']);
  expect(questions).toEqual([expect.stringContaining('requeues the 1 message')]);
});

test('the wire of a rule that holds every publish back does not flow', async () => {
  const gateway = await runGateway(`
queues: { all: { bindings: [{ exchange: amq.topic, key: "#" }] } }
rules: [{ name: once, topic: t, dedupe: { within: 1h } }]`);
  await api(gateway, 'publish', { topic: 't', payload: 'same' });
  await keepPublishing(gateway, 't', 50, 'same');
  const { page, shows } = await open(gateway);
  await shows('.node.busy b').toEqual(['once']);
  expect(await page.locator('.wire.busy').count()).toBe(0);
});

test('the overview lists a hundred troubles, and counts the rest', async () => {
  const queues = Array.from({ length: 150 }, (_, n) => `q${n}: { bindings: [{ exchange: amq.fanout }] }`);
  const gateway = await runGateway(`queues: { ${queues.join(', ')} }`);
  await api(gateway, 'publish', { exchange: 'amq.fanout' });
  const { shows } = await open(gateway);
  await shows('summary.plain').toEqual(['144 more, of which the worst 94 are listed']);
  await shows('.trouble').toHaveLength(100);
});
