import { expect, test } from 'vitest';
import { manualClock } from '../../support/clock.js';
import { runGateway } from '../../support/gateway.js';
import { counting, device, lasting, numbered, subscriber } from '../../support/mqtt-wire.js';

test('the CONNACK announces the limits, and names a client that has no id', async () => {
  const { connack } = await device(await runGateway('limits: { messageBytes: 1MiB }'), { clientId: '' });
  expect(connack.properties).toEqual({
    receiveMaximum: 8192,
    topicAliasMaximum: 128,
    maximumPacketSize: 1024 * 1024,
    assignedClientIdentifier: expect.stringMatching(/.{16}/),
  });
});

test('a publish that nothing wants is acknowledged with 0x10', async () => {
  const gateway = await runGateway('queues: { q: { bindings: [{ exchange: amq.topic, key: queued }] } }');
  const wire = await subscriber(gateway, 'heard');
  const codes = [];
  for (const topic of ['queued', 'heard', 'unwanted']) codes.push(await wire.publish(topic, 'x'));
  codes.push(await wire.publish('unwanted', 'x', { qos: 2 }), await wire.publish('kept', 'x', { retain: true }));
  expect(codes).toEqual([0, 0, 0x10, 0x10, 0]);
});

test('properties reach live, stored and later subscribers, with the expiry counted down', async () => {
  const clock = manualClock();
  const gateway = await runGateway('', { clock });
  const live = await subscriber(gateway, 't');
  await (await subscriber(gateway, 't', lasting('away'))).leave();
  const properties = {
    payloadFormatIndicator: true,
    contentType: 'text/plain',
    responseTopic: 'back',
    correlationData: Buffer.of(0, 0xff),
    userProperties: { constructor: 'a', twice: ['1', '2'] },
  };
  await live.publish('t', 'x', {
    retain: true,
    properties: { ...properties, messageExpiryInterval: 60, topicAlias: 1 },
  });
  clock.advance(20_000);
  const wires = [live, await device(gateway, lasting('away')), await subscriber(gateway, 't')];
  for (const wire of wires) await wire.received('x');
  const expected = [60, 40, 40].map((messageExpiryInterval) => ({ ...properties, messageExpiryInterval }));
  expect(
    wires.map(({ messages }) => ({
      ...messages[0].properties,
      userProperties: { ...messages[0].properties.userProperties },
    })),
  ).toEqual(expected);
});

test('topic aliases work in both directions', async () => {
  const gateway = await runGateway();
  const listener = await subscriber(gateway, '#', { properties: { topicAliasMaximum: 1 } });
  const wire = await device(gateway);
  for (const topic of ['a', '', 'b', '']) await wire.publish(topic, 'x', { properties: { topicAlias: 7 } });
  await listener.received('x', 'x', 'x', 'x');
  expect(listener.messages.map(({ topic, properties }) => `${topic}:${properties?.topicAlias}`)).toEqual([
    'a:1',
    ':1',
    'b:undefined',
    'b:undefined',
  ]);
});

test('overlapping subscriptions get one copy, at the highest QoS and with every identifier', async () => {
  const wire = await device(await runGateway());
  await wire.subscribe('a/#', { qos: 0, properties: { subscriptionIdentifier: 300_000 } });
  await wire.subscribe('+/b', { qos: 1, properties: { subscriptionIdentifier: 2 } });
  await wire.publish('a/b', 'x', { qos: 2 });
  await wire.settle();
  expect(wire.messages.map(({ qos, properties }) => [qos, properties.subscriptionIdentifier.sort()])).toEqual([
    [1, [2, 300_000]],
  ]);
});

test('No Local, Retain As Published and Retain Handling do what they say', async () => {
  const gateway = await runGateway();
  const [wire, other] = [await device(gateway), await device(gateway)];
  await other.publish('t', 'old', { retain: true });
  await wire.subscribe('t', { rh: 2 });
  await wire.subscribe('t', { rh: 1 });
  await other.publish('t', 'cleared flag', { retain: true });
  await wire.subscribe('t', { rh: 0, nl: true, rap: true });
  await wire.publish('t', 'own');
  await other.publish('t', 'kept flag', { retain: true });
  await wire.received('cleared flag', 'cleared flag', 'kept flag');
  expect(wire.messages.map(({ retain }) => retain)).toEqual([false, true, true]);
});

test('an invalid filter fails alone, and UNSUBACK tells what existed', async () => {
  const wire = await device(await runGateway());
  const deep = `${'a/'.repeat(100)}a`;
  expect(await wire.subscribe(['a#', 'ok', '$share/g', '$share/+/t', deep, 'ok'])).toEqual([
    0x8f, 1, 0x8f, 0x8f, 0x8f, 1,
  ]);
  expect(await wire.unsubscribe('ok', 'a#', 'ok')).toEqual([0, 0x8f, 0x11]);
});

test('more unreleased QoS 2 publishes than the Receive Maximum end the connection', async () => {
  const wire = await device(await runGateway(), { acks: false });
  wire.send(...numbered(8193, 't', { qos: 2 }));
  expect(await wire.dismissal()).toBe(0x93);
  expect(wire.inbox.filter(({ cmd }) => cmd === 'pubrec')).toHaveLength(8192);
});

test('a shared subscription takes turns among connected members, and waits if there is none', async () => {
  const gateway = await runGateway();
  const publisher = await device(gateway);
  await publisher.publish('t', 'retained', { retain: true });
  await (await subscriber(gateway, '$share/g/t', lasting('away'))).leave();
  const members = [
    await subscriber(gateway, '$share/g/t', { protocolVersion: 4 }),
    await subscriber(gateway, '$share/g/t'),
  ];
  const otherGroup = await subscriber(gateway, '$share/h/+');
  for (const text of counting(4)) await publisher.publish('t', text);
  await otherGroup.received(...counting(4));
  await expect.poll(() => members.map((member) => member.texts().join()).sort()).toEqual(['0,2', '1,3']);
  for (const member of members) await member.leave();
  await publisher.publish('t', 'later');
  await (await device(gateway, lasting('away'))).received('later');
});
