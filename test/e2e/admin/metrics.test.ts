import { expect, test } from 'vitest';
import { ALARMS, api, request } from '../../support/admin.js';
import { amqpChannel, mqttClient } from '../../support/clients.js';
import { manualClock } from '../../support/clock.js';
import { runGateway } from '../../support/gateway.js';

async function scrape(gateway) {
  const lines = (await (await request(gateway, '/metrics')).text()).split('\n');
  const samples = lines.filter((line) => line !== '' && !line.startsWith('#'));
  return Object.fromEntries(
    samples.map((line) => /^(.*) (\S+)$/.exec(line)).map(([, name, value]) => [name, Number(value)]),
  );
}

test('metrics count by queue and rule from the start, and never name a topic or a client', async () => {
  const gateway = await runGateway(ALARMS.replace('maxPriority: 10', 'maxPriority: 10\n    maxLength: 1'));
  const device = await mqttClient(gateway.url('mqtt'), { clientId: 'freezer' });
  for (const payload of ['{"severity":5}', '{"severity":6}', 'oops']) {
    await device.publishAsync('site/oslo/alarm', payload, { qos: 1 });
  }
  const metrics = await scrape(gateway);
  expect(metrics).toMatchObject({
    causeway_ready: 1,
    causeway_mqtt_received_total: 3,
    'causeway_rule_rejected_total{rule="alarms"}': 1,
    'causeway_exchange_received_total{exchange="alarms"}': 2,
    'causeway_queue_depth{queue="urgent"}': 1,
    'causeway_queue_dropped_total{queue="urgent",reason="maxlen"}': 1,
    'causeway_store_commit_seconds_bucket{le="+Inf"}': metrics.causeway_store_commit_seconds_count,
  });
  expect(metrics.causeway_store_commit_seconds_count).toBeGreaterThanOrEqual(3);
  expect(Object.keys(metrics).filter((name) => !name.startsWith('causeway_') || /oslo|freezer/.test(name))).toEqual([]);
});

test("a queue's name cannot forge a sample, and its series go when it does", async () => {
  const gateway = await runGateway();
  const channel = await amqpChannel(gateway.url('amqp'));
  const { queue } = await channel.assertQueue('a\\"} 9');
  expect(await scrape(gateway)).toMatchObject({ 'causeway_queue_depth{queue="a\\\\\\"} 9"}': 0 });
  await channel.deleteQueue(queue);
  expect(Object.keys(await scrape(gateway)).filter((name) => name.includes('} 9'))).toEqual([]);
});

test('an upstream outage shows in the outbox metrics, but the gateway stays ready', async () => {
  const absent = await runGateway();
  await absent.stop();
  const clock = manualClock();
  const upstream = `upstream: { urls: ["${absent.url('amqp')}"], username: gateway, password: hunter2 }`;
  const gateway = await runGateway(ALARMS + upstream, { clock });
  await (await mqttClient(gateway.url('mqtt'))).publishAsync('site/oslo/alarm', '{"severity":5}', { qos: 1 });
  clock.advance(7000);
  expect(await scrape(gateway)).toMatchObject({
    causeway_upstream_connected: 0,
    'causeway_outbox_depth{exchange="alarms"}': 1,
    'causeway_outbox_age_seconds{exchange="alarms"}': 7,
  });
  expect((await request(gateway, '/readyz')).status).toBe(200);
  expect(JSON.stringify(await api(gateway, 'status'))).not.toContain('hunter2');
});

test('with many queues, each family is announced once and has a sample for every queue', async () => {
  const names = Array.from({ length: 1100 }, (_, n) => `q${n}`);
  const gateway = await runGateway(`queues: { ${names.map((name) => `${name}: {}`).join(', ')} }`);
  const lines = (await (await request(gateway, '/metrics')).text()).split('\n');
  const count = (start) => lines.filter((line) => line.startsWith(start)).length;
  expect(new Set(lines).size).toBe(lines.length);
  expect(
    ['# TYPE causeway_queue_depth ', 'causeway_queue_depth{queue="q', 'causeway_queue_dropped_total{queue="q'].map(
      count,
    ),
  ).toEqual([1, 1100, 6600]);
});
