import { execFile } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { amqpChannel } from '../support/clients.js';
import { tempDirectory } from '../support/directory.js';
import { consumeBacklog, numberedFleet, ONE_QUEUE } from '../support/fleet.js';
import { CLI, runGateway, spawnGateway } from '../support/gateway.js';

const run = promisify(execFile);
const patiently = { timeout: 30_000 };

it('loses nothing to SIGKILLs while acknowledgements race overlapping flushes', async () => {
  const directory = tempDirectory();
  const slowly = ['-e', 'trace=fdatasync', '-e', 'inject=fdatasync:delay_enter=5000', '-o', join(directory, 'trace')];
  const fleet = numberedFleet(5);
  const seen = new Map();
  const note = (message) => seen.set(`${message.fields.routingKey} ${message.content}`, message);
  for (const more of [300, 2500, 900, 1700, 1200]) {
    const wrapper = ['strace', '-f', '--seccomp-bpf', ...slowly];
    const gateway = await spawnGateway(ONE_QUEUE, { directory, wrapper });
    const channel = await amqpChannel(gateway.url('amqp'));
    let count = 0;
    // What it leaves unacknowledged it does not count, so that must come again from the disk.
    await channel.consume('q', (message) => {
      if (++count % 97 === 0) return;
      note(message);
      channel.ack(message);
    });
    const target = fleet.acknowledged + more;
    await fleet.connect(gateway.url('mqtt'));
    await expect.poll(() => fleet.acknowledged, { ...patiently, interval: 1 }).toBeGreaterThan(target);
    await gateway.kill();
  }
  (await consumeBacklog((await runGateway(ONE_QUEUE, { directory })).url('amqp'))).forEach(note);
  fleet.expectAllIn([...seen.values()].sort((a, b) => Number(a.content) - Number(b.content)));
});

it('gives the space of a backlog back while it takes messages, and keeps those through a SIGKILL', async () => {
  const gateway = await spawnGateway(ONE_QUEUE);
  const channel = await amqpChannel(gateway.url('amqp'));
  await channel.assertQueue('bulk');
  for (let n = 0; n < 150; n++) channel.sendToQueue('bulk', Buffer.alloc(2 ** 20));
  await channel.waitForConfirms();
  const mebibytes = () => statSync(join(gateway.directory, 'data/causeway.mdb')).size / 2 ** 20;
  expect(mebibytes()).toBeGreaterThan(150);
  await channel.purgeQueue('bulk');

  const fleet = numberedFleet(2);
  const burst = async () => {
    const target = fleet.acknowledged + 200;
    const clients = await fleet.connect(gateway.url('mqtt'), 100);
    await expect.poll(() => fleet.acknowledged, { ...patiently, interval: 5 }).toBe(target);
    await Promise.all(clients.map((client) => client.endAsync()));
    return mebibytes();
  };
  await expect.poll(burst, { ...patiently, interval: 10 }).toBeLessThan(32);
  await burst();
  const copy = tempDirectory();
  await run(process.execPath, [CLI, 'backup', join(copy, 'data'), '-c', gateway.path]);
  await gateway.kill();
  for (const directory of [gateway.directory, copy]) {
    fleet.expectAllIn(await consumeBacklog((await runGateway(ONE_QUEUE, { directory })).url('amqp')));
  }
});

it('backs up from another PID namespace, whichever ids the processes have there', async () => {
  const namespace = ['unshare', '--pid', '--fork', '--kill-child'];
  // Node's threads take ids too, so the backup's helper is one of the first dozen or so.
  for (const skipped of [0, 7, 11]) {
    const directory = tempDirectory();
    const shell = [
      'sh',
      '-c',
      `${'/bin/true; '.repeat(Math.max(skipped - 1, 0))}${skipped ? '"$@"; :' : 'exec "$@"'}`,
      'sh',
    ];
    const gateway = await spawnGateway(ONE_QUEUE, { directory, wrapper: [...namespace, ...shell], hasOwnPids: true });
    const fleet = numberedFleet(1);
    await fleet.connect(gateway.url('mqtt'), 50);
    await expect.poll(() => fleet.acknowledged).toBe(50);
    const copy = tempDirectory();
    await run('unshare', [
      ...namespace.slice(1),
      process.execPath,
      CLI,
      'backup',
      join(copy, 'data'),
      '-c',
      gateway.path,
    ]);
    fleet.expectAllIn(await consumeBacklog((await runGateway(ONE_QUEUE, { directory: copy })).url('amqp')));
  }
});
