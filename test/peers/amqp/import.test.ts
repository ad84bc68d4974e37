import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { amqpChannel, bodies, drain, mqttClient } from '../../support/clients.js';
import { tempDirectory } from '../../support/directory.js';
import { runCli, runGateway } from '../../support/gateway.js';
import { RABBITMQ4_START_MS, startRabbitmq4 } from '../../support/rabbitmq4.js';

/** What a backend does at each start. */
async function declare(channel) {
  await channel.assertExchange('events', 'topic');
  await channel.assertExchange('dead', 'fanout');
  await channel.assertExchange('sorted', 'headers');
  await channel.assertExchange('hidden', 'fanout', { internal: true });
  await channel.assertQueue('jobs', { maxPriority: 5, maxLength: 1000 });
  await channel.assertQueue('orders', { arguments: { 'x-queue-type': 'quorum' } });
  await channel.assertQueue('dead', { arguments: { 'x-single-active-consumer': false } });
  await channel.assertQueue('scratch', { durable: false });
}

test('what RabbitMQ exports passes check, and its backends log in and redeclare as before', {
  timeout: RABBITMQ4_START_MS,
}, async () => {
  const { url, control, stop } = await startRabbitmq4();
  onTestFinished(stop);
  const inProd = (command, ...args) => control(command, '-p', 'prod', ...args);
  await control('add_vhost', 'prod');
  await control('add_user', 'backend', 'sécret');
  await inProd('set_permissions', 'backend', '.*', '.*', '.*');
  const policy = { 'message-ttl': 60_000, 'max-length': 500, 'dead-letter-exchange': 'dead', 'queue-version': 2 };
  await inProd('set_policy', 'bounded', '^(jobs|orders)$', JSON.stringify(policy), '--apply-to', 'classic_queues');
  await inProd('set_policy', 'rest', '^events$', '{"alternate-exchange":"dead"}');
  await inProd('set_operator_policy', 'poison', '^orders$', '{"delivery-limit":3}');
  const [username, password] = ['backend', 'sécret'];
  const credentials = { mechanism: 'PLAIN', response: () => Buffer.from(`\0${username}\0${password}`) };
  const source = await amqpChannel(`${url}/prod`, { credentials });
  await declare(source);
  await source.assertQueue('log', { arguments: { 'x-queue-type': 'stream' } });
  await source.bindQueue('jobs', 'events', 'job.*');
  await source.bindQueue('dead', 'dead', '');
  await source.bindQueue('dead', 'hidden', '');
  await source.bindExchange('sorted', 'events', '#.order');
  await source.bindQueue('orders', 'sorted', '', { 'x-match': 'any', size: 3, zip: '0150' });

  const cwd = tempDirectory();
  writeFileSync(join(cwd, 'definitions.json'), await control('export_definitions', '-'));
  const { status, stderr } = runCli(['import', 'definitions.json', '-o', 'causeway.yaml'], { cwd });
  expect(status, stderr).toBe(0);
  for (const left of [
    'queue "log"',
    'queue-version',
    'exchange "hidden": RabbitMQ exports no',
    'user "guest"',
    'virtual host "/"',
  ])
    expect(stderr).toContain(left);
  expect(runCli(['check', '--strict'], { cwd }).status).toBe(0);
  const yaml = readFileSync(join(cwd, 'causeway.yaml'), 'utf8');
  expect(parse(yaml).queues).toMatchObject({
    jobs: { maxPriority: 5, maxLength: 500, messageTtl: '1m', deadLetterExchange: 'dead' },
    orders: { type: 'quorum', deliveryLimit: 3 },
  });

  const gateway = await runGateway(yaml);
  const channel = await amqpChannel(`${gateway.url('amqp')}/prod`, { credentials });
  await declare(channel);
  for (const key of ['job.1', 'new.order', 'other'])
    channel.publish('events', key, Buffer.from(key), { headers: { zip: '0150' } });
  await channel.waitForConfirms();
  const taken = await Promise.all(['jobs', 'orders', 'dead'].map((queue) => drain(channel, queue)));
  expect(taken.map(bodies)).toEqual([['job.1'], ['new.order'], ['other']]);
  await mqttClient(gateway.url('mqtt'), { username, password });
  await expect(mqttClient(gateway.url('mqtt'), { username, password: 'secret' })).rejects.toThrow();
});
