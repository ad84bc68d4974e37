// The remote broker here is another gateway, or a script. test/peers/bridge.test.ts uses Mosquitto.

import { once } from 'node:events';
import { createServer } from 'node:net';
import { generate, parser } from 'mqtt-packet';
import { expect, onTestFinished, test } from 'vitest';
import { parseConfig } from '../../src/config/load.js';
import { explain } from '../../src/gateway/explain.js';
import { amqpChannel, bodies, consume, drain, mqttClient } from '../support/clients.js';
import { runGateway } from '../support/gateway.js';

const statusOf = async (gateway) => (await (await fetch(`${gateway.url('http')}/api/status`)).json()).bridges;

const ROUTES = `
queues:
  all: { bindings: [{ exchange: amq.topic, key: "#" }] }
  own: { bindings: [{ exchange: amq.direct, key: plant }] }
rules:
  - { topic: "#" }
  - { name: own, from: plant, topic: "#", exchange: amq.direct, routingKey: "\${client.bridge}" }`;

/** A broker of MQTT 3.1.1 only, which refuses the filter `secret`. `refuse` is how it meets a CONNECT of MQTT 5. */
async function scriptedBroker(refuse = (socket) => socket.end(Buffer.of(0x20, 2, 0, 1))) {
  const broker = {
    packets: [],
    send: (_packet) => {},
    cut: () => {},
    url: '',
    sessionPresent: false,
    answersToLose: 0,
  };
  const server = createServer((socket) => {
    onTestFinished(() => socket.destroy() && undefined);
    const send = (packet) => socket.write(generate(packet));
    const reader = parser().on('packet', (packet) => {
      const { cmd, messageId, subscriptions } = packet;
      broker.packets.push(packet);
      if (cmd === 'connect' && packet.protocolVersion === 5) return refuse(socket);
      if (cmd === 'connect' && broker.answersToLose-- > 0) return socket.destroy();
      if (cmd === 'connect') send({ cmd: 'connack', returnCode: 0, sessionPresent: broker.sessionPresent });
      if (cmd === 'subscribe')
        send({ cmd: 'suback', messageId, granted: [subscriptions[0].topic === 'secret' ? 128 : 1] });
      if (cmd === 'pingreq') send({ cmd: 'pingresp' });
      broker.send = send;
      broker.cut = () => socket.destroy();
    });
    socket.on('data', (chunk) => reader.parse(chunk)).on('error', () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close() && undefined);
  broker.url = `mqtt://127.0.0.1:${server.address().port}`;
  return broker;
}

test('what a bridge takes in meets the rules, and a reload adds and removes the bridge', async () => {
  const remote = await runGateway();
  const gateway = await runGateway();
  const device = await mqttClient(remote.url('mqtt'), { protocolVersion: 5 });
  await device.publishAsync('f/1', 'remote', { qos: 1, retain: true, properties: { userProperties: { a: 'b' } } });
  gateway.reload(`bridges: { plant: { url: "${remote.url('mqtt')}", subscribe: ["f/#"] } }${ROUTES}`);
  const channel = await amqpChannel(gateway.url('amqp'));
  const own = await consume(channel, 'own');
  await expect.poll(() => own.length).toBe(1);
  expect(own[0].properties.headers).toEqual({
    'mqtt-topic': 'f/1',
    'mqtt-client-id': 'plant',
    'mqtt-bridge': 'plant',
    'mqtt-retain': true,
    a: 'b',
  });
  await (await mqttClient(gateway.url('mqtt'))).publishAsync('f/1', 'local', { qos: 1 });
  expect([bodies(await drain(channel, 'all')), bodies(own)]).toEqual([['remote', 'local'], ['remote']]);

  gateway.reload('');
  expect(await statusOf(gateway)).toEqual([]);
  await expect
    .poll(async () => (await (await fetch(`${remote.url('http')}/api/status`)).json()).mqtt.connections)
    .toBe(1);
});

test.each([
  ['refuses MQTT 5', undefined],
  ['hangs up on MQTT 5', (socket) => socket.end()],
])('with a broker that %s it falls back to 3.1.1, and shows a refused filter', async (_, refuse) => {
  const { url, packets } = await scriptedBroker(refuse);
  const gateway = await runGateway(`bridges: { plant: { url: "${url}", subscribe: [secret, open] } }`);
  await expect
    .poll(() => statusOf(gateway))
    .toMatchObject([{ version: '3.1.1', problems: [expect.stringContaining('refused the filter secret')] }]);
  expect(packets[1]).toMatchObject({ clean: false, clientId: expect.stringMatching(/^causeway[\da-f]{15}$/) });
});

test('a hang-up at the end of an outage does not cost a broker its MQTT 5', async () => {
  let attempts = 0;
  const { url } = await scriptedBroker((socket) =>
    attempts++ ? socket.write(Buffer.of(0x20, 3, 0, 0, 0)) : socket.end(),
  );
  const gateway = await runGateway(`bridges: { plant: { url: "${url}" } }`);
  await expect.poll(() => statusOf(gateway)).toMatchObject([{ version: '5', problems: [], counts: { reconnects: 0 } }]);
});

test('a session that began with a CONNECT whose answer was lost gets its subscriptions', async () => {
  const broker = await scriptedBroker();
  const gateway = await runGateway(`bridges: { plant: { url: "${broker.url}", subscribe: [a] } }${ROUTES}`);
  const inbox = await consume(await amqpChannel(gateway.url('amqp')), 'all');
  const subscribes = () => broker.packets.filter(({ cmd }) => cmd === 'subscribe').length;
  const publish = (payload, retain) => broker.send({ cmd: 'publish', topic: 'a', payload, retain });
  await expect.poll(subscribes).toBe(1);
  publish('retained', true);
  await expect.poll(() => inbox.length).toBe(1);
  Object.assign(broker, { answersToLose: 1, sessionPresent: true }).cut();
  await expect.poll(subscribes).toBe(2);
  publish('retained', true);
  publish('new', false);
  await expect.poll(() => bodies(inbox)).toEqual(['retained', 'new']);
});

test('a wider filter is subscribed before the one that it replaces is unsubscribed', async () => {
  const { url, packets } = await scriptedBroker();
  const yaml = (filter) => `bridges: { plant: { url: "${url}", subscribe: ["${filter}"] } }`;
  const changes = () => packets.map(({ cmd }) => cmd).filter((cmd) => cmd.endsWith('subscribe'));
  const gateway = await runGateway(yaml('f/1'));
  await expect.poll(changes).toEqual(['subscribe']);
  gateway.reload(yaml('f/#'));
  await expect.poll(changes).toEqual(['subscribe', 'subscribe', 'unsubscribe']);
});

test('a publish with no room to be set aside is not acknowledged, and the connection stays up', async () => {
  const broker = await scriptedBroker();
  const yaml = (when) => `
bridges: { plant: { url: "${broker.url}", subscribe: [a], keepalive: 1s } }
limits: { rejectedBytes: 1KiB, outputBytes: 1KiB }
rules: [{ topic: a, when: ${when} }]`;
  const gateway = await runGateway(yaml('payload.ok'));
  const seen = (cmd) => broker.packets.filter((packet) => packet.cmd === cmd);
  await expect.poll(() => seen('subscribe').length).toBe(1);
  for (let messageId = 1; messageId <= 5; messageId++) {
    broker.send({ cmd: 'publish', topic: 'a', qos: 1, messageId, payload: 'x'.repeat(2000) });
  }
  await expect.poll(() => seen('pingreq').length).toBeGreaterThan(4);
  expect(seen('puback').length).toBeLessThan(5);
  gateway.reload(yaml('true'));
  await expect.poll(() => seen('puback').map(({ messageId }) => messageId)).toEqual([1, 2, 3, 4, 5]);
  expect(seen('connect').length).toBe(2);
});

test('explain follows from', () => {
  const config = parseConfig(`bridges: { plant: { url: "mqtt://127.0.0.1:1", subscribe: [a] } }${ROUTES}`);
  expect(explain(config, { topic: 'a', from: 'plant' }).queues).toEqual(['all', 'own']);
  expect(explain(config, { topic: 'a' }).rules[1].reason).toBe('it is only for bridge plant');
  expect(() => explain(config, { topic: 'a', from: 'other' })).toThrow('no bridge "other"');
});

test.each([
  ['bridges: { b: { url: "amqp://127.0.0.1" } }', 'expected mqtt, mqtts, ws or wss'],
  ['bridges: { b: { url: "mqtt://127.0.0.1", alpn: [mqtt] } }', 'does not use TLS'],
  ['bridges: { b: { url: "mqtt://127.0.0.1", subscribe: ["$share/a"] } }', 'expected a filter'],
  ['bridges: { b: { url: "mqtt://127.0.0.1", subscribe: ["a/#/b"] } }', 'expected a filter'],
  ['bridges: { "a b": { url: "mqtt://127.0.0.1" } }', 'a name is'],
  ['rules: [{ topic: a, from: plant }]', 'bridge "plant"'],
  ['queues: { q: {} }\ndownlink: [{ queue: q, to: plant }]', 'bridge "plant"'],
])('%s is refused', (yaml, problem) => {
  expect(() => parseConfig(yaml)).toThrow(problem);
});
