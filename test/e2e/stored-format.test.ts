import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import mqtt from 'mqtt';
import { expect, it, onTestFinished } from 'vitest';
import { amqpChannel, bodies, drain } from '../support/clients.js';
import { tempDirectory } from '../support/directory.js';
import { runGateway } from '../support/gateway.js';

it.each(['format-1', 'format-1-killed'])('opens a store of %s whole', async (name) => {
  const directory = tempDirectory();
  const fixture = readFileSync(new URL(`../fixtures/store/${name}.mdb.gz`, import.meta.url));
  mkdirSync(join(directory, 'data'));
  writeFileSync(join(directory, 'data/causeway.mdb'), gunzipSync(fixture));
  const gateway = await runGateway('', { directory });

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
  expect(work.map(({ fields }) => fields.redelivered)).toEqual([true, name.endsWith('killed')]);

  const received = [];
  const sleeper = mqtt.connect(gateway.url('mqtt'), { clientId: 'sleeper', clean: false, reconnectPeriod: 0 });
  onTestFinished(() => sleeper.end(true) && undefined);
  sleeper.on('message', (topic, payload) => received.push(`${topic} ${payload}`));
  await sleeper.subscribeAsync('state');
  await expect.poll(() => received.toSorted()).toEqual(['commands/1 missed', 'state retained']);
});
