import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startGateway } from '../../src/index.js';
import { startCli } from '../support/admin.js';
import { amqpChannel, bodies, drain, mqttClient } from '../support/clients.js';
import { tempDirectory } from '../support/directory.js';
import { runGateway, spawnGateway, writeConfig } from '../support/gateway.js';

const routing = (key, bound) => `
exchanges: { x: { type: direct } }
queues:
  a: { bindings: [${bound.includes('a') ? `{ exchange: x, key: ${key} }` : ''}] }
  b: { bindings: [${bound.includes('b') ? `{ exchange: x, key: ${key} }` : ''}] }
rules: [{ name: all, topic: '#', exchange: x, routingKey: ${key} }]`;

describe('a reload', () => {
  it('finds a relative path again after the application has changed its working directory', async () => {
    const [before, directory] = [process.cwd(), tempDirectory()];
    onTestFinished(() => process.chdir(before));
    writeConfig(directory, '');
    process.chdir(directory);
    const gateway = await startGateway('causeway.yaml');
    onTestFinished(gateway.stop);
    process.chdir(before);
    writeConfig(directory, 'queues: { added: {} }');
    gateway.reload();
    const channel = await amqpChannel(gateway.urls.find((url) => url.startsWith('amqp:')));
    expect(await channel.checkQueue('added')).toMatchObject({ queue: 'added' });
  });

  it('switches rules and bindings on SIGHUP without dropping connections, and survives a bad file', async () => {
    const gateway = await spawnGateway(routing('old', 'a'));
    const device = await mqttClient(gateway.url('mqtt'));
    const channel = await amqpChannel(gateway.url('amqp'));
    const hangUp = async (line) => {
      process.kill(gateway.pid, 'SIGHUP');
      await expect.poll(() => gateway.logs.at(-1).msg).toMatch(line);
    };
    await device.publishAsync('t', 'first', { qos: 1 });

    writeConfig(gateway.directory, routing('new', 'b'));
    await hangUp(/^configuration reloaded/);
    await device.publishAsync('t', 'second', { qos: 1 });
    channel.publish('x', 'old', Buffer.from('unbound'));
    await channel.waitForConfirms();

    writeFileSync(gateway.path, 'queues: { a: { maxPriorty: 1 } }');
    await hangUp(/not reloaded/);
    expect(gateway.logs.at(-1).cause).toMatch(/causeway\.yaml:1:16.*maxPriority/s);
    await device.publishAsync('t', 'third', { qos: 1 });
    expect([bodies(await drain(channel, 'a')), bodies(await drain(channel, 'b'))]).toEqual([
      ['first'],
      ['second', 'third'],
    ]);
  });

  it('follows a SIGHUP that comes while modules load, once the gateway is ready', async () => {
    // Signals the process at the first module that the command loads after its own file.
    const directory = tempDirectory();
    const hook = `export function load(url, context, next) {
      if (url.endsWith('/cli/program.js')) process.kill(process.pid, 'SIGHUP');
      return next(url, context);
    }`;
    writeFileSync(join(directory, 'hook.mjs'), hook);
    writeFileSync(
      join(directory, 'register.mjs'),
      "(await import('node:module')).register('./hook.mjs', import.meta.url)",
    );
    const { logs } = await spawnGateway('', { env: { NODE_OPTIONS: `--import ${join(directory, 'register.mjs')}` } });
    await expect
      .poll(() => logs.slice(-2))
      .toMatchObject([{ msg: 'ready' }, { msg: 'configuration reloaded', by: 'SIGHUP' }]);
  });

  it('follows a save of the file, or of one that it names, with --watch', async () => {
    const directory = tempDirectory();
    const passwords = join(directory, 'passwords');
    const auth = 'auth: { passwordFile: { path: passwords, role: r }, roles: { r: } }';
    writeFileSync(passwords, '# no one');
    const { output } = startCli(['start', '--watch', writeConfig(directory, auth)]);
    await expect.poll(() => output.stdout, { timeout: 20_000 }).toContain('"ready"');
    writeConfig(directory, `${auth}\nqueues: { added: }`);
    await expect.poll(() => output.stdout).toContain('"by":"--watch","changes":["added queues.added"]');
    writeFileSync(passwords, '# still no one');
    await expect.poll(() => output.stdout).toContain(`["changed the file ${passwords}"]`);

    const others = join(directory, 'others');
    writeConfig(directory, auth.replace('passwords', 'others'));
    await expect.poll(() => output.stdout).toContain('not reloaded');
    writeFileSync(others, '# mended');
    await expect.poll(() => output.stdout).toContain('removed queues.added');
  });

  it('keeps a binding that a client made too', async () => {
    const gateway = await runGateway(routing('k', 'ab'));
    const channel = await amqpChannel(gateway.url('amqp'));
    await channel.bindQueue('a', 'x', 'k');
    gateway.reload(routing('k', ''));
    await (await mqttClient(gateway.url('mqtt'))).publishAsync('t', 'm', { qos: 1 });
    expect([bodies(await drain(channel, 'a')), bodies(await drain(channel, 'b'))]).toEqual([['m'], []]);
  });

  it('refuses what takes a restart', async () => {
    const gateway = await runGateway();
    expect(() => gateway.reload('dataDir: elsewhere')).toThrow(/dataDir.*restart/);
    expect(() => gateway.reload('listeners: [mqtt://127.0.0.1:0]')).toThrow(/listeners.*restart: amqp on .* is gone/);
  });

  it('takes the same listeners in another order, but no new one', async () => {
    const gateway = await runGateway('listeners: [mqtt://127.0.0.1:0, amqp://127.0.0.1:0]');
    gateway.reload('listeners: [amqp://127.0.0.1:0, mqtt://127.0.0.1:0]\nqueues: { added: }');
    expect((await (await amqpChannel(gateway.url('amqp'))).checkQueue('added')).queue).toBe('added');
    const more = 'listeners: [amqp://127.0.0.1:0, mqtt://127.0.0.1:0, mqtt://127.0.0.1:0]';
    expect(() => gateway.reload(more)).toThrow('mqtt on 127.0.0.1 port 0 is new');
  });

  it('is refused after a stop', async () => {
    const gateway = await runGateway();
    await gateway.stop();
    expect(() => gateway.reload('queues: { late: }')).toThrow('the gateway has stopped');
  });
});
