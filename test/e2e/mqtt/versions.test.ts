import { expect, test } from 'vitest';
import { runGateway } from '../../support/gateway.js';
import { connectPacket, device, openWire } from '../../support/mqtt-wire.js';

const CONNECT_FLAGS_AT = { 3: 11, 4: 9 };

/** Sends a CONNECT after `change` has had its bytes, and resolves to whether it was accepted. */
function connects(gateway, protocolVersion, change) {
  const wire = openWire(gateway, { protocolVersion });
  const bytes = wire.encode(connectPacket({ protocolVersion }));
  change(bytes, CONNECT_FLAGS_AT[protocolVersion]);
  wire.send(bytes);
  return wire.next('connack').then(
    ({ returnCode }) => returnCode === 0,
    () => false,
  );
}

test.each([
  ['flags in its first byte', (bytes) => bytes.writeUInt8(0x12, 0)],
  ['the reserved flag', (bytes, at) => bytes.writeUInt8(0x03, at)],
  ["a will's QoS but no will", (bytes, at) => bytes.writeUInt8(0x2a, at)],
  ['the flags of a login but none', (bytes, at) => bytes.writeUInt8(0xc2, at)],
])('a CONNECT with %s is accepted in MQTT 3.1 only', async (_, change) => {
  const gateway = await runGateway();
  expect([await connects(gateway, 3, change), await connects(gateway, 4, change)]).toEqual([true, false]);
});

test('MQTT 3.1 reserves no flags in later packets either', async () => {
  const wire = await device(await runGateway(), { protocolVersion: 3 });
  const [subscribe, duplicate, ping] = ['8006 0001 0001 74 f1', '3804 0001 74 78', 'c200'];
  wire.send(Buffer.from((subscribe + duplicate + ping).replaceAll(' ', ''), 'hex'));
  expect((await wire.next('suback')).granted).toEqual([1]);
  await Promise.all([wire.received('x'), wire.next('pingresp')]);
});

test('MQIsdp has no level 5', async () => {
  const wire = openWire(await runGateway(), { protocolVersion: 3 });
  const bytes = wire.encode(connectPacket({ protocolVersion: 3 }));
  wire.send(bytes.fill(5, 10, 11));
  expect((await wire.next('connack')).returnCode).toBe(1);
});

test('an invalid UNSUBSCRIBE filter gets a code in MQTT 5, ends a 3.1.1 connection, and passes in 3.1', async () => {
  const gateway = await runGateway();
  const answer = async (protocolVersion) => (await device(gateway, { protocolVersion })).unsubscribe('a/#/b', 'a');
  expect([await answer(5), await answer(3)]).toEqual([[0x8f, 0x11], undefined]);
  await expect(answer(4)).rejects.toThrow('closed');
});

test.each(['4003000101', '5003000105', '6203000180', '7003000110', 'e00101'])(
  'the undefined reason code in %s is a protocol error',
  async (hex) => {
    const wire = await device(await runGateway());
    wire.send(Buffer.from(hex, 'hex'));
    expect(await wire.dismissal()).toBe(0x82);
  },
);
