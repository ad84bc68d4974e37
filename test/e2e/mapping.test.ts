import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import mqtt from 'mqtt';
import { expect, onTestFinished, test } from 'vitest';
import { api, openTail } from '../support/admin.js';
import { amqpChannel, bodies, consume, drain, mqttClient } from '../support/clients.js';
import { manualClock } from '../support/clock.js';
import { problemsOf } from '../support/config-check.js';
import { tempDirectory } from '../support/directory.js';
import { runCli, runGateway, writeConfig } from '../support/gateway.js';

const RULES = `
queues: { readings: { bindings: [{ exchange: amq.topic, key: "#" }] } }
rules:
  - name: meters
    topic: meter/+id
    decode: cbor
    forEach: \${payload}
    onChange: {}
    routingKey: \${id}.\${index}
    body: { value: "\${item}" }
`;

/** `{"a": 1, "b": 2}` in CBOR. */
const HEX = 'a2616101616202';

test('a tail and the explain form show each step and body, and asking changes nothing', async () => {
  const gateway = await runGateway(RULES);
  const { events } = await openTail(gateway);
  const payload = Buffer.from(HEX, 'hex');
  const ask = () =>
    api(gateway, 'explain', { topic: 'meter/1', payload: payload.toString('base64'), encoding: 'base64' });
  expect((await ask()).rules[0].messages.map(({ body }) => body.data)).toEqual(['{"value":1}', '{"value":2}']);

  const device = await mqttClient(gateway.url('mqtt'));
  for (let times = 0; times < 2; times++) await device.publishAsync('meter/1', payload, { qos: 1 });
  expect(bodies(await drain(await amqpChannel(gateway.url('amqp')), 'readings'))).toEqual([
    '{"value":1}',
    '{"value":2}',
  ]);
  await expect
    .poll(() => events.map(({ routes }) => routes))
    .toMatchObject([[{ routingKey: '1.a', body: { data: '{"value":1}' } }, { routingKey: '1.b' }], [{ filtered: 2 }]]);
  expect(events[0].routes[0].steps[0]).toEqual({ step: 'decode', result: '{"a":1,"b":2}' });
  expect(await ask()).toMatchObject({ rules: [{ result: 'filtered' }], queues: [] });
  expect((await api(gateway, 'snapshot')).rules).toMatchObject([{ matched: 2, filtered: 2, keys: 2 }]);
});

test('causeway explain takes a binary payload', () => {
  const { stdout } = runCli(['explain', '-c', writeConfig(tempDirectory(), RULES), 'meter/1', '--payload-hex', HEX]);
  expect(stdout).toMatch(/decode +\{"a":1,"b":2\}.*forEach +2 parts.*2 of 2.*body +\{"value":2\}/s);
});

test("the file's tests check bodies, and each remembers only what it is given", () => {
  const publish = `topic: meter/1, payloadHex: ${HEX}`;
  const tests = `tests:
  - { ${publish}, queues: [readings], messages: 2, body: { value: 2 } }
  - { given: [{ ${publish} }], ${publish}, queues: [] }
  - { ${publish}, queues: [readings], body: { value: "2" } }`;
  expect(problemsOf(RULES + tests)).toEqual([
    expect.stringMatching(/^14:.*expected the body \{"value":"2"\}, but found/),
  ]);
});

test('a reload reads a table again', async () => {
  const directory = tempDirectory();
  const yaml = `${RULES.split('rules:')[0]}
tables: { owners: { path: owners.csv } }
rules: [{ topic: +id, body: "\${tables.owners[id].name}" }]`;
  writeFileSync(join(directory, 'owners.csv'), 'id,name\n1,old');
  const gateway = await runGateway(yaml, { directory });
  writeFileSync(join(directory, 'owners.csv'), 'id,name\n1,new');
  gateway.reload(yaml);
  await (await mqttClient(gateway.url('mqtt'))).publishAsync('1', '', { qos: 1 });
  expect(bodies(await drain(await amqpChannel(gateway.url('amqp')), 'readings'))).toEqual(['new']);
});

test('a command waits in a session reshaped, and is dead-lettered as the backend sent it', async () => {
  const yaml = `
queues: { out: { deadLetterExchange: amq.fanout }, late: { bindings: [{ exchange: amq.fanout }] } }
downlink: [{ queue: out, topic: "to/\${payload.id}", body: "\${payload.watts} W" }]`;
  const clock = manualClock();
  const first = await runGateway(yaml, { clock });
  const session = { clientId: 'pump', clean: false };
  const device = await mqttClient(first.url('mqtt'), session);
  await device.subscribeAsync('to/pump', { qos: 1 });
  await device.endAsync();
  const backend = await amqpChannel(first.url('amqp'));
  backend.sendToQueue('out', Buffer.from('{"id":"pump","watts":5}'), { persistent: true, expiration: 5000 });
  backend.sendToQueue('out', Buffer.from('{"id":"pump","watts":7}'), { persistent: true });
  await backend.waitForConfirms();
  await expect.poll(async () => (await api(first, 'devices')).items[0].queued).toBe(2);
  await first.stop();

  const second = await runGateway(yaml, { clock, directory: first.directory });
  const late = await consume(await amqpChannel(second.url('amqp')), 'late');
  clock.advance(6000);
  await expect.poll(() => bodies(late)).toEqual(['{"id":"pump","watts":5}']);
  const commands = [];
  const returned = mqtt.connect(second.url('mqtt'), { ...session, reconnectPeriod: 0 });
  onTestFinished(() => returned.end(true) && undefined);
  returned.on('message', (_, payload) => commands.push(`${payload}`));
  await expect.poll(() => commands).toEqual(['7 W']);
});
