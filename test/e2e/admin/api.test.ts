import { describe, expect, test } from 'vitest';
import { ALARMS, api, request } from '../../support/admin.js';
import { amqpChannel, bodies, drain, mqttClient } from '../../support/clients.js';
import { runGateway } from '../../support/gateway.js';

async function withAlarms(payloads) {
  const gateway = await runGateway(ALARMS);
  const device = await mqttClient(gateway.url('mqtt'), { clientId: 'freezer' });
  for (const payload of payloads) await device.publishAsync('site/oslo/alarm', payload, { qos: 1 });
  return gateway;
}

describe('queues', () => {
  test('rules, exchanges, queues and the status count the same messages', async () => {
    const gateway = await withAlarms(['{"severity":5}', '{"severity":9}', 'oops']);
    expect(await api(gateway, 'rules')).toEqual([
      {
        name: 'alarms',
        topic: 'site/+/alarm',
        exchange: 'alarms',
        matched: 3,
        rejected: 1,
        filtered: 0,
        passed: 2,
        alarms: 0,
        keys: 0,
      },
    ]);
    expect(await api(gateway, 'exchanges')).toContainEqual({
      name: 'alarms',
      type: 'direct',
      durable: true,
      received: 2,
      targets: [{ kind: 'queue', name: 'urgent', via: 'binding', key: 'alarm', routed: 2 }],
    });
    expect(await api(gateway, 'queues')).toContainEqual(
      expect.objectContaining({ name: 'urgent', depth: 2, bytes: 28 }),
    );
    expect(await api(gateway, 'queues/urgent')).toMatchObject({
      arguments: { 'x-max-priority': 10 },
      bindings: [{ exchange: 'alarms', key: 'alarm' }],
      counts: { published: 2 },
    });
    expect(await api(gateway, 'status')).toMatchObject({
      problems: [],
      mqtt: { connections: 1, received: 3 },
      totals: { depth: 3, rejected: 1, unrouted: 0 },
      upstream: null,
    });
  });

  test('a look into a queue shows the order of delivery and consumes nothing', async () => {
    const [low, high] = ['{"severity":3}', '{"severity":9}'];
    const gateway = await withAlarms([low, high]);
    const { total, items } = await api(gateway, 'queues/urgent/messages');
    expect([total, ...items.map(({ body }) => body.data)]).toEqual([2, high, low]);
    expect(items[0]).toMatchObject({ properties: { priority: 9 }, headers: { 'mqtt-client-id': 'freezer' } });
    expect((await api(gateway, 'queues/urgent/messages?offset=1&limit=1&bodyBytes=4')).items).toMatchObject([
      { body: { data: '{"se', size: 14, truncated: true }, properties: { priority: 3 } },
    ]);
    expect((await api(gateway, 'queues/urgent/messages?offset=2')).items).toEqual([]);
    const delivered = await drain(await amqpChannel(gateway.url('amqp')), 'urgent');
    expect(bodies(delivered)).toEqual([high, low]);
    expect(delivered.map(({ fields }) => fields.redelivered)).toEqual([false, false]);
  });

  test('a rejected message shows its reason, and a replay takes it through the fixed rule', async () => {
    const gateway = await withAlarms(['oops']);
    const [{ headers }] = (await api(gateway, 'queues/causeway.rejected/messages')).items;
    expect(headers).toMatchObject({ 'causeway-rule': 'alarms', 'causeway-reason': expect.stringContaining('JSON') });
    gateway.reload(ALARMS.replace(/ +(when|priority):.*\n/g, ''));
    expect(await api(gateway, 'replay', { queue: 'rejected' })).toMatchObject({ replayed: 1 });
    expect((await api(gateway, 'queues/urgent/messages')).items).toMatchObject([{ body: { data: 'oops' } }]);
    expect((await api(gateway, 'status')).totals.rejected).toBe(0);
  });

  test('a queue of any name can be reached', async () => {
    const gateway = await runGateway();
    const channel = await amqpChannel(gateway.url('amqp'));
    for (const name of ['a/messages', '50% ?#+ é', '__proto__', '..']) {
      await channel.assertQueue(name);
      expect(await api(gateway, `queues/-?${new URLSearchParams({ name })}`)).toMatchObject({ name });
      if (name !== '..') expect(await api(gateway, `queues/${encodeURIComponent(name)}`)).toMatchObject({ name });
    }
  });
});

test('devices are searched, filtered and paged in order of client id', async () => {
  const gateway = await runGateway();
  for (const clientId of ['pump-2', 'Pump-1', 'fan']) await mqttClient(gateway.url('mqtt'), { clientId });
  await (await mqttClient(gateway.url('mqtt'), { clientId: 'pump-3', clean: false })).endAsync();
  const ids = async (query) => (await api(gateway, `devices?${query}`)).items.map(({ clientId }) => clientId);
  await expect.poll(() => ids('state=offline')).toEqual(['pump-3']);
  expect(await ids('search=PUMP')).toEqual(['Pump-1', 'pump-2', 'pump-3']);
  expect(await ids('search=.*')).toEqual([]);
  expect(await api(gateway, 'devices?state=online&offset=1&limit=1')).toMatchObject({
    total: 3,
    items: [{ clientId: 'Pump-1' }],
  });
});

test('explain follows the bindings that clients have made, and publishes and counts nothing', async () => {
  const gateway = await runGateway(ALARMS);
  const channel = await amqpChannel(gateway.url('amqp'));
  await channel.assertQueue('pager');
  await channel.bindQueue('pager', 'alarms', 'alarm');
  const { queues } = await api(gateway, 'explain', { topic: 'site/oslo/alarm', payload: '{"severity":4}' });
  expect(queues.toSorted()).toEqual(['pager', 'urgent']);
  expect((await api(gateway, 'status')).totals.depth).toBe(0);
  expect((await api(gateway, 'exchanges')).filter(({ received }) => received > 0)).toEqual([]);
});

test('a bad request gets a status and an error that names the cause', async () => {
  const gateway = await runGateway(ALARMS);
  for (const [path, body, status, cause, headers] of [
    ['/api/nothing', undefined, 404, 'nothing at this path'],
    ['/api/queues/absent/messages', undefined, 404, "no queue 'absent'"],
    ['/api/queues/%ff', undefined, 400, 'percent-encoded'],
    ['/api/queues/urgent/messages?limit=101', undefined, 400, 'limit'],
    ['/api/devices?offset=-1', undefined, 400, 'offset'],
    ['/api/tail?filter=a%23', undefined, 400, 'not an MQTT filter'],
    ['/api/reload', undefined, 405, 'POST'],
    ['/api/queues', {}, 405, 'GET'],
    ['/api/replay', { queue: 'urgent' }, 400, 'queue'],
    ['/api/replay', { queue: 'rejected', limt: 1 }, 400, 'limt'],
    ['/api/replay', { queue: 'rejected' }, 415, 'application/json', { 'content-type': 'text/plain' }],
    ['/api/explain', { topic: 'a/#' }, 400, 'not an MQTT topic'],
    ['/api/explain', null, 400, 'body'],
    ['/..%2Fadmin-server.js', undefined, 404, 'nothing at this path'],
  ]) {
    const response = await request(gateway, path, body, headers);
    expect([path, response.status, await response.json()]).toEqual([
      path,
      status,
      { error: expect.stringContaining(cause) },
    ]);
  }
});

test('a body over 1 MiB is refused, whether or not its size is declared', async () => {
  const gateway = await runGateway();
  const body = JSON.stringify({ topic: 'a', payload: 'x'.repeat(1024 * 1024) });
  for (const sent of [body, new Blob([body]).stream()]) {
    const options = { method: 'POST', body: sent, duplex: 'half', headers: { 'content-type': 'application/json' } };
    expect((await fetch(`${gateway.url('http')}/api/explain`, options)).status).toBe(413);
  }
});

test('the dashboard is served under a policy that allows nothing from elsewhere', async () => {
  const gateway = await runGateway();
  const page = await request(gateway, '/');
  expect(page.headers.get('content-security-policy')).toMatch(/^default-src 'none'/);
  const files = [...(await page.text()).matchAll(/(?:src|href)="([^#"]+)"/g)].map(([, name]) => name);
  expect(files).toContain('main.js');
  for (const name of files) expect([name, (await request(gateway, `/${name}`)).status]).toEqual([name, 200]);
});

test('a rule counts as passed only what it sends on', async () => {
  const gateway = await runGateway(`
queues: { all: { bindings: [{ exchange: amq.topic, key: "#" }] } }
rules:
  - { topic: t }
  - { topic: t, dedupe: { within: 1h } }
  - { topic: t, forEach: "\${payload}", onChange: {} }
  - { topic: t, silence: { after: 1h } }`);
  for (const payload of ['{"a":1,"b":1}', '{"a":1,"b":1}', '{"a":1,"b":2}', '{"a":1,"b":2}'])
    await api(gateway, 'publish', { topic: 't', payload });
  expect((await api(gateway, 'rules')).map(({ passed }) => passed)).toEqual([4, 2, 3, 0]);
});
