// Reading messages, acting on them, and signing in.

import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ALARMS, api, USERS } from '../support/admin.js';
import { open } from '../support/browser.js';
import { amqpChannel, mqttClient } from '../support/clients.js';
import { runGateway, writeConfig } from '../support/gateway.js';

const ORDERS = 'queues: { orders: {} }';
const RANGE = '.messages + .pager span';

async function fill(gateway, from, to, padding = 0) {
  const channel = await amqpChannel(gateway.url('amqp'));
  const { depth } = await api(gateway, 'queues/orders');
  for (let n = from; n < to; n++) channel.sendToQueue('orders', Buffer.from(`${n}`.padEnd(padding)));
  await expect
    .poll(async () => (await api(gateway, 'queues/orders')).depth, { timeout: 60_000, interval: 200 })
    .toBe(depth + to - from);
  return channel;
}

test('the pager goes by position, and a turn that fails changes nothing', async () => {
  const gateway = await runGateway(ORDERS);
  const channel = await fill(gateway, 0, 100_100);
  const { page, shows, press } = await open(gateway, '#queues?name=orders', { viewport: { width: 1000, height: 500 } });
  const first = () => shows('.messages details:first-child code');
  await first().toEqual(['0']);
  for (let n = 0; n < 10; n++) await channel.get('orders', { noAck: true });
  await press('Next');
  await first().toEqual(['20']);
  await expect.poll(() => page.locator('.messages:focus').count()).toBe(1);
  const { y } = await page.locator('.messages details').first().boundingBox();
  expect(y > 50 && y < 500).toBe(true);

  await page.context().setOffline(true);
  for (let presses = 0; presses < 3; presses++) await press('Next');
  await shows('#notice span').toEqual(['The gateway does not answer.']);
  await page.context().setOffline(false);
  await press('Next');
  await first().toEqual(['40']);

  await fill(gateway, 100_100, 100_105);
  await press('Last');
  await shows('.messages details:last-child code').toEqual(['100104']);
  await shows(RANGE).toEqual(['100,076–100,095 of 100,095']);
});

test('the last of 300 large messages is within reach', async () => {
  const gateway = await runGateway(ORDERS);
  await fill(gateway, 0, 300, 1024 * 1024);
  const { shows, press } = await open(gateway, '#queues?name=orders');
  await press('Last');
  await shows('.messages details:last-child code').toEqual([expect.stringMatching(/^299 /)]);
  await shows(RANGE).toEqual(['281–300 of 300']);
});

test('a long body can be read and saved whole, and bytes are shown as bytes', async () => {
  const gateway = await runGateway(ORDERS);
  const channel = await amqpChannel(gateway.url('amqp'));
  const long = `${'x'.repeat(10_000)} the end`;
  channel.sendToQueue('orders', Buffer.of(0, 0, 0, 42), { headers: { key: Buffer.of(1, 254) }, timestamp: 1.8e12 });
  channel.sendToQueue('orders', Buffer.from(long));
  await channel.checkQueue('orders');
  const { page, shows, press, faults, questions } = await open(gateway, '#queues?name=orders');
  await shows('.excerpt').toEqual(['hex: 00 00 00 2a', expect.stringMatching(/^x+$/)]);
  await shows('dd').toContain('hex: 01 fe');
  await shows('summary .muted').toContainEqual(expect.stringContaining('/2027,'));
  await page.locator('.messages summary').last().click();
  await press('Show all 9.8 KiB');
  await shows('pre').toContain(long);
  const [download] = await Promise.all([page.waitForEvent('download'), press('Download')]);
  expect(readFileSync(await download.path(), 'utf8')).toBe(long);

  await press('Purge');
  await shows(RANGE).toEqual(['No messages are waiting.']);
  expect([questions, faults]).toEqual([[expect.stringContaining('deletes 2 messages (9.8 KiB)')], []]);
});

test('a large message that was set aside is explained whole, and subscribers and assumptions are named', async () => {
  const gateway = await runGateway(ALARMS);
  const device = await mqttClient(gateway.url('mqtt'), { clientId: 'screen' });
  await device.publishAsync('site/oslo/alarm', JSON.stringify({ pad: 'x'.repeat(9000), severity: 1 }), { qos: 1 });
  const { page, shows, press } = await open(gateway, '#queues?name=causeway.unrouted');
  await page.locator('.messages summary').click();
  await page.getByText('Explain this message').click();
  await shows('.step').toEqual([expect.stringContaining('when is false')]);
  expect((await page.getByLabel('Payload').inputValue()).length).toBeGreaterThan(9000);

  await device.subscribeAsync('site/#');
  await press('Explain');
  await shows('.outcome').toEqual([expect.stringMatching(/0 queues.*1 subscriber: screen.*Assumed: /)]);
  await page.getByLabel('Payload').fill('{"severity":7}');
  await press('Publish');
  await shows('#notice span').toEqual(['Published to site/oslo/alarm.']);
  await page.getByLabel('Routing key').fill('urgent');
  await press('Send');
  await shows('#notice span').toEqual(['Sent to urgent.']);
  expect((await api(gateway, 'queues/urgent')).depth).toBe(2);
});

test('a replay shows its progress, and where messages went although its answer is lost', async () => {
  const gateway = await runGateway('rules: []');
  const device = await mqttClient(gateway.url('mqtt'));
  for (const payload of ['{"severity":5}', 'oops']) await device.publishAsync('site/oslo/alarm', payload, { qos: 1 });
  const { page, shows, press, picture } = await open(gateway);
  writeConfig(gateway.directory, ALARMS);
  await press('Reload the configuration');
  await shows('#notice span').toEqual([expect.stringContaining('added rules.alarms')]);
  await page.getByRole('link', { name: 'See them, and replay' }).click();
  await shows('tbody td:first-child').toEqual(['no rule matched']);

  // A proxy drops the answer to the replay, and keeps it looking unfinished until the progress has been seen.
  let isHeld = true;
  await page.route('**/api/replay', async (route) => {
    const { latest } = await (await route.fetch()).json();
    if (route.request().method() === 'POST') return route.abort();
    return route.fulfill({ json: { latest: isHeld ? { ...latest, isRunning: true, seen: 1 } : latest } });
  });
  await press('Replay all');
  await shows('#notice span').toEqual([expect.stringMatching(/^Replaying: looked at 1 of 2/)]);
  isHeld = false;
  await shows('#notice span').toEqual([
    expect.stringMatching(/^Replayed 1 message.*1 now in causeway.rejected: .*JSON/s),
  ]);

  await page.goto(`${gateway.url('http')}/#queues?name=causeway.rejected`);
  await shows('tbody td:first-child').toEqual(['the payload is not JSON']);
  await picture('causes');
  await press('Discard');
  await shows('#notice span').toEqual(['Discarded 1 message.']);
  await shows(RANGE).toEqual(['No messages are waiting.']);
});

test('it has a sign-in page, asks again when the password changes, and offers no action to a role that only looks', async () => {
  const users = USERS.replace('    sensor:', '    viewer: { password: look, role: viewer }\n    sensor:').concat(
    '    viewer: { admin: read }\n',
  );
  const gateway = await runGateway(users);
  const { page, shows, press, picture } = await open(gateway, '#queues?name=causeway.rejected');
  const challenges = [];
  page.on('response', (response) => challenges.push(response.headers()['www-authenticate']));
  const signIn = async (user, password) => {
    await page.getByLabel('User').fill(user);
    await page.getByLabel('Password').fill(password);
    await press('Sign in');
  };
  await signIn('sensor', 'beep');
  await shows('.reason').toEqual([expect.stringContaining('admin: read')]);
  await signIn('root', 'wrong');
  await shows('.reason').toEqual(['The user name or the password is wrong.']);
  await picture('sign-in');
  await signIn('root', 's3cret:with-colon');
  await page.getByRole('button', { name: 'Purge' }).waitFor();

  gateway.reload(users.replace('s3cret', 'another'));
  await shows('.reason').toEqual(['Your session has ended: the password was changed.']);
  await signIn('viewer', 'look');
  await shows(RANGE).toEqual(['No messages are waiting.']);
  expect(await page.locator('.action:visible').count()).toBe(0);
  await press('Sign out');
  await page.reload();
  await shows('main h2').toEqual(['Sign in']);
  expect(challenges.join()).not.toContain('Basic');
});

test('a visitor who may look without a login can sign in to act', async () => {
  const gateway = await runGateway(`${USERS}    viewer: { admin: read }\n  anonymous: { role: viewer }`);
  const { page, shows, press } = await open(gateway, '#queues?name=causeway.rejected');
  await shows(RANGE).toEqual(['No messages are waiting.']);
  await press('Sign in');
  await page.getByLabel('User').fill('root');
  await page.getByLabel('Password').fill('s3cret:with-colon');
  await press('Sign in');
  await page.getByRole('button', { name: 'Purge' }).waitFor();
  await shows('#sign-out').toEqual(['Sign out']);
});

test('on a phone, long ids can be told apart, Back returns to the same place, and a device can be dealt with', async () => {
  const gateway = await runGateway();
  const id = (n) => `${'warehouse-'.repeat(6)}${n}`;
  for (let n = 1; n <= 70; n++) await mqttClient(gateway.url('mqtt'), { clientId: id(n) });
  const { page, shows, press, picture } = await open(gateway, '#devices', { viewport: { width: 390, height: 700 } });
  await press('Next');
  await shows('tr:first-child td:first-child').toEqual([id(51)]);
  const link = page.getByRole('link', { name: id(68) });
  expect(await link.evaluate((a) => a.scrollWidth <= a.clientWidth && a.getBoundingClientRect().right <= 390)).toBe(
    true,
  );
  await link.focus();
  const scrolled = await page.evaluate(() => scrollY);
  expect(scrolled).toBeGreaterThan(300);
  await page.keyboard.press('Enter');
  await press('Disconnect');
  await shows('dd').toEqual(expect.arrayContaining(['kicked', 'ended with its connection']));
  await picture('narrow-device');

  await page.goBack();
  await shows(':focus').toEqual([id(68)]);
  await shows('tr:has(.badge:not(.good)) td:first-child').toEqual([id(68)]);
  expect(Math.abs((await page.evaluate(() => scrollY)) - scrolled)).toBeLessThan(150);
  await link.click();
  await press('Forget');
  await shows('.notice').toEqual([expect.stringContaining('There is no device')]);
});

test('retained messages are found by filter, and deleted', async () => {
  const gateway = await runGateway();
  for (const topic of ['a/1', 'a/2', 'b/1']) await api(gateway, 'publish', { topic, payload: 'on', retain: true });
  const { page, shows, press, questions, faults } = await open(gateway, '#retained');
  await shows('summary b').toEqual(['a/1', 'a/2', 'b/1']);
  await page.getByRole('searchbox').fill('a/+ ');
  await shows('summary b').toEqual(['a/1', 'a/2']);
  await press('Delete all that match');
  await shows('.pager span').toEqual(['Nothing is retained on a/+.']);
  expect([questions, faults]).toEqual([[expect.stringContaining('deletes 2 retained messages')], []]);
  expect((await api(gateway, 'retained')).total).toBe(1);
});
