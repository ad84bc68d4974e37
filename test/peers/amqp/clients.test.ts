import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { amqpChannel } from '../../support/clients.js';
import { spawnGateway } from '../../support/gateway.js';
import { SHARED } from '../../support/rabbitmq4.js';

const PYTHON = '/usr/bin/python3';
const cwd = fileURLToPath(new URL('.', import.meta.url));

async function gatewayAndTools(yaml = '') {
  const gateway = await spawnGateway(yaml);
  const env = {
    ...process.env,
    AMQP_PORT: String(gateway.port('amqp')),
    AMQP_TEST_TIMEOUT: '20',
    PYTHONDONTWRITEBYTECODE: '1',
  };
  const run = (command, ...args) => promisify(execFile)(command, args, { cwd, env, timeout: 150_000 });
  return { gateway, env, run };
}

test.each(['tutorials_test.py', 'amqp_test.py'])('pika passes %s, which was recorded from RabbitMQ', async (suite) => {
  const { run } = await gatewayAndTools();
  expect((await run(PYTHON, `${SHARED}/cases/${suite}`)).stderr).toMatch(/^Ran \d\d+ tests.*\n\nOK\n$/m);
});

test('aio-pika publishes with confirms, consumes by priority, gets returns, calls an RPC and hears of a body too large', async () => {
  const { run } = await gatewayAndTools();
  const { stdout } = await run(PYTHON, 'aio_pika_client.py');
  expect(JSON.parse(stdout)).toEqual({
    order: ['high', 'low'],
    returned: true,
    large: 1_000_000,
    sum: 5,
    oversized: 406,
  });
});

test('amqp-tools declare, publish, get, consume and delete', async () => {
  const { gateway, run } = await gatewayAndTools();
  const tool = async (name, ...args) => (await run(`amqp-${name}`, '--url', gateway.url('amqp'), ...args)).stdout;
  expect(await tool('declare-queue', '--durable', '-q', 'jobs')).toBe('jobs\n');
  for (const body of 'abcd') await tool('publish', '--persistent', '-r', 'jobs', '-b', body);
  expect(await tool('get', '-q', 'jobs')).toBe('a');
  expect(await tool('consume', '-q', 'jobs', '--count', '2', 'cat')).toBe('bc');
  expect(await tool('delete-queue', '-q', 'jobs')).toBe('1\n');
});

test('a Celery worker completes a task behind six countdowns, retries one, and answers a ping', async () => {
  const { gateway, env, run } = await gatewayAndTools('queues: { celery: {} }');
  const args = ['-m', 'celery', '-A', 'celery_app', 'worker', '--pool', 'solo', '--loglevel', 'warning'];
  const worker = spawn(PYTHON, args, { cwd, env, stdio: 'ignore' });
  const exited = once(worker, 'exit');
  onTestFinished(() => worker.kill('SIGKILL') && exited.then(() => {}));
  const channel = await amqpChannel(gateway.url('amqp'));
  await expect.poll(async () => (await channel.checkQueue('celery')).consumerCount, { timeout: 60_000 }).toBe(1);
  expect(JSON.parse((await run(PYTHON, 'celery_app.py')).stdout)).toEqual({ sum: 5, retries: 1, workers: 1 });
});
