import { expect, test } from 'vitest';
import { amqpChannel, bodies, consume, mqttClient } from '../../support/clients.js';
import { manualClock } from '../../support/clock.js';
import { runGateway } from '../../support/gateway.js';
import {
  ALL,
  connectPacket,
  counting,
  device,
  numbered,
  openWire,
  queued,
  subscriber,
} from '../../support/mqtt-wire.js';

test.each([3, 4, 5])('mqtt.js at protocol level %i reaches a queue and a subscriber at each QoS', async (level) => {
  const gateway = await runGateway(ALL);
  const client = await mqttClient(gateway.url('mqtt'), {
    protocolVersion: level,
    protocolId: level === 3 ? 'MQIsdp' : 'MQTT',
  });
  const heard = [];
  client.on('message', (topic, payload, { qos }) => heard.push([topic, String(payload), qos]));
  await client.subscribeAsync('a/+', { qos: 2 });
  for (const qos of [0, 1, 2]) await client.publishAsync('a/é', `q${qos}`, { qos });
  await expect.poll(() => heard).toEqual([0, 1, 2].map((qos) => ['a/é', `q${qos}`, qos]));
  expect(bodies(await queued(gateway, 'all'))).toEqual(['q0', 'q1', 'q2']);
});

test('a burst larger than one turn is queued and acknowledged in order', async () => {
  const gateway = await runGateway(ALL);
  const inbox = await consume(await amqpChannel(gateway.url('amqp')), 'all');
  const wire = await device(gateway);
  wire.send(...numbered(2000, (n) => `t/${n % 3}`));
  await expect.poll(() => wire.inbox.map(({ messageId }) => String(messageId - 1))).toEqual(counting(2000));
  await expect.poll(() => bodies(inbox)).toEqual(counting(2000));
});

test('what a client sent before it hung up is still read, down to its DISCONNECT', async () => {
  const gateway = await runGateway();
  const listener = await subscriber(gateway, '#');
  const wire = openWire(gateway);
  const will = { topic: 'will', payload: 'gone' };
  wire.socket.end(wire.encode(connectPacket({ will }), ...numbered(1500, 't', { qos: 0 }), { cmd: 'disconnect' }));
  await listener.received(...counting(1500));
  await listener.settle();
  expect(listener.messages).toHaveLength(1500);
});

const publish = (bytes, header = 0x30) => Buffer.of(header, bytes.length, ...bytes);
test('each broken packet ends its own connection with the reason, and no other', async () => {
  const gateway = await runGateway();
  const bystander = await subscriber(gateway, '#');
  const cases = {
    'QoS 3': [publish([0, 1, 97, 0, 1, 0], 0x36), 0x81],
    'a duplicate at QoS 0': [publish([0, 1, 97, 0], 0x38), 0x81],
    'packet identifier 0': [publish([0, 1, 97, 0, 0, 0], 0x32), 0x82],
    'a wildcard in the topic': [publish([0, 1, 35, 0]), 0x90],
    'a null in the topic': [publish([0, 1, 0, 0]), 0x90],
    'a topic that is not UTF-8': [publish([0, 1, 0xff, 0]), 0x81],
    'no topic': [publish([0, 0, 0]), 0x82],
    'topic alias 0': [publish([0, 1, 97, 3, 0x23, 0, 0]), 0x94],
    'a topic alias past the maximum': [publish([0, 1, 97, 3, 0x23, 0, 129]), 0x94],
    'an unknown topic alias': [publish([0, 0, 3, 0x23, 0, 1]), 0x82],
    'a repeated property': [publish([0, 1, 97, 4, 1, 1, 1, 1]), 0x82],
    'a subscription identifier in a publish': [publish([0, 1, 97, 2, 0x0b, 1]), 0x81],
    'a wildcard in the response topic': [publish([0, 1, 97, 4, 8, 0, 1, 43]), 0x82],
    'a length of five bytes': [Buffer.of(0x30, 0x80, 0x80, 0x80, 0x80, 1), 0x81],
    'a second CONNECT': [connectPacket(), 0x82],
    'a SUBSCRIBE without filters': [Buffer.of(0x82, 3, 0, 1, 0), 0x81],
    'a PUBREL without its flags': [Buffer.of(0x60, 2, 0, 1), 0x82],
    'an AUTH': [Buffer.of(0xf0, 0), 0x82],
  };
  for (const [name, [packet, code]] of Object.entries(cases)) {
    const wire = await device(gateway);
    wire.send(packet);
    expect(await wire.dismissal(), name).toBe(code);
  }
  await bystander.publish('t', 'fine');
  await bystander.received('fine');
});

test('a CONNECT that cannot be accepted is told why', async () => {
  const gateway = await runGateway();
  const refusal = async (protocolVersion, packet) => {
    const wire = openWire(gateway, { protocolVersion });
    wire.send(packet);
    await wire.closed;
    return wire.inbox[0]?.reasonCode ?? wire.inbox[0]?.returnCode;
  };
  const bare = (level, flags) => Buffer.of(0x10, 12, 0, 4, ...Buffer.from('MQTT'), level, flags, 0, 0, 0, 0);
  expect(await refusal(4, bare(6, 2))).toBe(1);
  expect(await refusal(4, bare(4, 0))).toBe(2);
  expect(await refusal(4, bare(4, 3))).toBeUndefined();
  expect(await refusal(4, { cmd: 'pingreq' })).toBeUndefined();
  expect(await refusal(5, connectPacket({ properties: { authenticationMethod: 'SCRAM-SHA-1' } }))).toBe(0x8c);
  expect(await refusal(5, connectPacket({ properties: { receiveMaximum: 0 } }))).toBe(0x82);
});

test('a client that is silent for one and a half keepalives is dropped, and its will is sent', async () => {
  const clock = manualClock();
  const gateway = await runGateway('', { clock });
  const listener = await subscriber(gateway, 'will');
  const wire = await device(gateway, { keepalive: 10, will: { topic: 'will', payload: 'gone' } });
  for (let pings = 0; pings < 2; pings++) {
    clock.advance(14_999);
    wire.send({ cmd: 'pingreq' });
    await wire.next('pingresp');
  }
  clock.advance(15_000);
  expect(await wire.dismissal()).toBe(0x8d);
  await listener.received('gone');
});
