import { expect, it } from 'vitest';
import { KeySpace } from '../../src/broker/storage.js';
import { startGateway } from '../../src/index.js';
import { isIntact } from '../../src/store/checksum.js';
import { amqpChannel, bodies, drain, mqttClient } from '../support/clients.js';
import { device, lasting, subscriber } from '../support/mqtt-wire.js';
import { SimulatedDisk } from '../support/simulated-disk.js';

const CONFIG = { listeners: ['mqtt://127.0.0.1:0', 'amqp://127.0.0.1:0'], queues: { q: {} } };
const DEFINITIONS = /^.(queues|exchanges|bindings)\0/;

async function onDisk(disk, work) {
  const gateway = await startGateway(structuredClone(CONFIG), { disk: disk.mount() });
  const port = (scheme) => Number(new URL(gateway.url(scheme)).port);
  return work({ url: gateway.url, port }).finally(gateway.stop);
}

function flipBitIn(disk, isTarget) {
  disk.records.find(([key, value]) => isTarget(key, value))[1][0] ^= 1;
}

it('a flipped bit in any row but a definition leaves the gateway and its queues working', async () => {
  const disk = new SimulatedDisk();
  await onDisk(disk, async ({ url }) => {
    const sleeper = await mqttClient(url('mqtt'), { clientId: 'sleeper', clean: false });
    await sleeper.subscribeAsync('t/#', { qos: 1 });
    await sleeper.endAsync();
    const device = await mqttClient(url('mqtt'));
    for (const body of ['small', 'x'.repeat(70_000)]) await device.publishAsync('t/1', body, { qos: 1, retain: true });
    await device.publishAsync('unrouted', 'm', { qos: 1 });
    const channel = await amqpChannel(url('amqp'));
    channel.sendToQueue('q', Buffer.from('kept'));
    await channel.waitForConfirms();
  });

  const names = disk.records.map(([key]) => key.toString('latin1'));
  const rows = names.filter(
    (name) => [KeySpace.table, KeySpace.blob].includes(name.charCodeAt(0)) && !DEFINITIONS.test(name),
  );
  expect(rows.length).toBeGreaterThan(6);
  for (const name of rows) {
    const copy = disk.copy();
    copy.records[names.indexOf(name)][1][0] ^= 1;
    await onDisk(copy, async ({ url }) => {
      const sleeper = await mqttClient(url('mqtt'), { clientId: 'sleeper', clean: false });
      const fresh = new Promise((resolve) => sleeper.on('message', (topic) => topic === 't/2' && resolve(topic)));
      await sleeper.subscribeAsync('t/#', { qos: 1 });
      await sleeper.publishAsync('t/2', 'fresh', { qos: 1, retain: true });
      expect([await fresh, bodies(await drain(await amqpChannel(url('amqp')), 'q'))]).toEqual(['t/2', ['kept']]);
    }).catch((error) => expect.unreachable(`${JSON.stringify(name)}: ${error.stack}`));
  }
});

it.each([10, 70_000])('a damaged message of %i bytes leaves its session, so that backups work again', async (bytes) => {
  const disk = new SimulatedDisk();
  await onDisk(disk, async (gateway) => {
    await (await subscriber(gateway, 't', lasting('sleeper'))).leave();
    const sender = await device(gateway);
    for (const body of ['first', 'x'.repeat(bytes), 'last']) await sender.publish('t', body);
  });
  flipBitIn(disk, (_, value) => value.includes('xxxxxxxxxx'));
  await onDisk(disk, async (gateway) => {
    const sleeper = await device(gateway, lasting('sleeper'));
    await sleeper.received('first', 'last');
    await sleeper.settle();
  });
  await onDisk(disk, async () => {});
  expect(disk.records.filter(([key, value]) => key[0] === KeySpace.blob || !isIntact(key, value))).toEqual([]);
  expect(disk.damaged.size).toBe(1);
});

it('the subscriptions of a session that damage took do not pass to the next session of its client', async () => {
  const disk = new SimulatedDisk();
  await onDisk(disk, async (gateway) => (await subscriber(gateway, 'old', lasting('sleeper'))).leave());
  flipBitIn(disk, (key) => key.includes('mqtt.sessions\0'));
  await onDisk(disk, async (gateway) => (await subscriber(gateway, 'new', lasting('sleeper'))).leave());
  await onDisk(disk, async (gateway) => {
    const sleeper = await device(gateway, lasting('sleeper'));
    for (const topic of ['old', 'new']) await sleeper.publish(topic, topic);
    await sleeper.received('new');
  });
});
