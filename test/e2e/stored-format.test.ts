import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import mqtt from 'mqtt';
import { expect, it, onTestFinished } from 'vitest';
import { startGateway } from '../../src/index.js';
import { readHeader } from '../../src/store/header.js';
import { LmdbFile } from '../../src/store/lmdb-file.js';
import { randomFor } from '../simulation/machine/random.js';
import { amqpChannel, bodies, drain } from '../support/clients.js';
import { tempDirectory } from '../support/directory.js';
import { runGateway } from '../support/gateway.js';
import { SimulatedDisk } from '../support/simulated-disk.js';

const FIXTURES = ['format-1', 'format-1-killed'];

function unpack(name) {
  const directory = tempDirectory();
  const fixture = readFileSync(new URL(`../fixtures/store/${name}.mdb.gz`, import.meta.url));
  mkdirSync(join(directory, 'data'));
  writeFileSync(join(directory, 'data/causeway.mdb'), gunzipSync(fixture));
  return directory;
}

/** After a crash, every message counts as redelivered. */
async function expectWhole(gateway, hasCrashed) {
  const channel = await amqpChannel(gateway.url('amqp'));
  channel.publish('plant', 'alarm.new', Buffer.from('new'), { priority: 1 });
  channel.publish('plant', 'firmware', Buffer.from('new'));
  await channel.waitForConfirms();
  const alarms = await drain(channel, 'alarms');
  expect(bodies(alarms)).toEqual(['urgent', 'new', 'routine']);
  expect(alarms[0]).toMatchObject({
    fields: { exchange: 'plant', routingKey: 'alarm.fire' },
    properties: { priority: 5, contentType: 'text/plain', headers: { site: 'north', level: 3 } },
  });
  for (const queue of ['left', 'right']) {
    expect(bodies(await drain(channel, queue))).toEqual(['firmware'.repeat(25_000), 'new']);
  }
  const work = await drain(channel, 'work');
  expect(bodies(work)).toEqual(['unacknowledged', 'waiting']);
  expect(work.map(({ fields }) => fields.redelivered)).toEqual([true, hasCrashed]);

  const received = [];
  const sleeper = mqtt.connect(gateway.url('mqtt'), { clientId: 'sleeper', clean: false, reconnectPeriod: 0 });
  onTestFinished(() => sleeper.end(true) && undefined);
  sleeper.on('message', (topic, payload) => received.push(`${topic} ${payload}`));
  await sleeper.subscribeAsync('state');
  await expect.poll(() => received.toSorted()).toEqual(['commands/1 missed', 'state retained']);
  await sleeper.endAsync(true);
}

it.each(FIXTURES)('opens a store of %s whole', async (name) => {
  await expectWhole(await runGateway('', { directory: unpack(name) }), name.endsWith('killed'));
});

it.each(FIXTURES)('opens a store of %s whole after a power cut at any flush of its upgrade', async (name) => {
  const file = new LmdbFile(join(unpack(name), 'data/causeway.mdb'));
  const records = [...file.records()].map(([key, value]) => ({ key, value }));
  await file.close();
  const start = (disk) =>
    startGateway({ listeners: ['mqtt://127.0.0.1:0', 'amqp://127.0.0.1:0'] }, { disk: disk.mount() });
  const versions = new Set();

  // The disk's chances decide how much of the flush in flight arrives: all, some or none.
  for (const random of [() => 0.1, randomFor(name).fraction, () => 0.6, () => 0.9]) {
    for (let cutAt = 1, isCut = true; isCut; cutAt++) {
      const disk = new SimulatedDisk({ random });
      await disk.mount().database.commit(records);
      const cut = new Promise((resolve) => {
        let flushes = 0;
        disk.flushMs = () => {
          if (++flushes === cutAt) queueMicrotask(() => resolve(disk.cutPower() ?? true));
          return 1;
        };
      });
      isCut = await Promise.race([
        cut,
        start(disk)
          .then(({ stop }) => stop())
          .then(() => false),
      ]);
      disk.flushMs = 0;
      const { version, isOpen } = readHeader(disk.mount().database);
      if (isCut) versions.add(version);
      const gateway = await start(disk);
      await expectWhole(gateway, isOpen || name.endsWith('killed')).finally(gateway.stop);
    }
  }
  expect(versions).toEqual(new Set([1, 2]));
});
