import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { generate } from 'mqtt-packet';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { hashPassword } from '../../src/auth/password-hash.js';
import { openAuth } from '../support/auth.js';
import { amqpChannel, bodies, drain } from '../support/clients.js';
import { tlsPath } from '../support/credentials.js';
import { tempDirectory } from '../support/directory.js';
import { freePorts } from '../support/free-ports.js';
import { CLI, runCli, runGateway, spawnGateway } from '../support/gateway.js';
import { dial } from '../support/listeners.js';
import { QUEUE, SECURED, securedGateway, secureListener } from '../support/secured.js';

const run = promisify(execFile);
const WITH_FILE = SECURED.replace('auth:', 'auth:\n  passwordFile: { path: passwd, role: device }');

test('mosquitto_pub logs in with each hash of mosquitto_passwd, and with a certificate', async () => {
  const directory = tempDirectory();
  const file = join(directory, 'passwd');
  writeFileSync(file, 'upgraded:pw-upgraded\n');
  execFileSync('mosquitto_passwd', ['-U', file]);
  for (const kind of ['sha512', 'sha512-pbkdf2'])
    execFileSync('mosquitto_passwd', ['-H', kind, '-b', file, kind, `pw-${kind}`]);
  appendFileSync(file, `ours:${runCli(['hash-password'], { input: 'pw-ours' }).stdout}`);
  const listeners = `listeners: [amqp://127.0.0.1:0, ${secureListener('mqtts')}]`;
  const yaml = `${WITH_FILE}  certificates: { role: device }\n${listeners}`;
  const { port, amqpUrl } = await securedGateway(yaml, { directory });
  const server = ['-h', '127.0.0.1', '-p', `${port('mqtts')}`, '--cafile', tlsPath('ca.pem'), '-q', '1'];
  const publish = (name, ...login) => run('mosquitto_pub', [...server, '-t', `up/${name}/t`, '-m', name, ...login]);
  const names = ['upgraded', 'sha512', 'sha512-pbkdf2', 'ours'];
  for (const name of names) {
    await expect(publish(name, '-u', name, '-P', 'wrong')).rejects.toThrow(/Connection Refused/);
    await publish(name, '-u', name, '-P', `pw-${name}`);
  }
  await publish('dev1', '--cert', tlsPath('dev1.pem'), '--key', tlsPath('dev1.key'));
  expect(bodies(await drain(await amqpChannel(amqpUrl('backend')), 'all'))).toEqual([...names, 'dev1']);
});

test('Paho for Python, which sends an Origin, publishes over ws and wss without auth', async () => {
  const { url, port } = await runGateway(`${QUEUE}
listeners: [amqp://127.0.0.1:0, ws://127.0.0.1:0, ${secureListener('wss')}]`);
  const script = `import sys, paho.mqtt.publish as publish
for name, port, tls in (('ws', sys.argv[1], None), ('wss', sys.argv[2], {'ca_certs': sys.argv[3]})):
    publish.single('t', name, qos=1, hostname='127.0.0.1', port=int(port), transport='websockets', tls=tls)`;
  await run('/usr/bin/python3', ['-c', script, `${port('ws')}`, `${port('wss')}`, tlsPath('ca.pem')]);
  expect(bodies(await drain(await amqpChannel(url('amqp')), 'all'))).toEqual(['ws', 'wss']);
});

test('in Chromium, a page of another origin reaches neither listener, and the dashboard reaches its own', async () => {
  const { url, logs } = await runGateway('listeners: [http://127.0.0.1:0, ws://127.0.0.1:0]');
  const site = createServer((_, response) => response.end('another site')).listen(0, '127.0.0.1');
  await once(site, 'listening');
  const browser = await chromium.launch({ executablePath: '/usr/bin/chromium' });
  onTestFinished(() => browser.close().then(() => void site.close()));
  const page = await browser.newPage();
  await page.goto(`http://127.0.0.1:${site.address().port}`);
  const reach = async ([api, ws]) => {
    for (const method of ['GET', 'POST']) await fetch(api, { method, mode: 'no-cors' }).catch(() => {});
    return new Promise((resolve) => {
      Object.assign(new WebSocket(ws, 'mqtt'), { onopen: () => resolve('open'), onerror: () => resolve('refused') });
    });
  };
  expect(await page.evaluate(reach, [`${url('http')}/api/queues`, url('ws')])).toBe('refused');
  expect(logs.filter(({ msg }) => msg === 'request from another site refused')).toHaveLength(3);
  await page.goto(url('http'));
  expect(await page.evaluate(async () => (await fetch('/api/queues')).status)).toBe(200);
});

test('on a terminal, hash-password asks twice and shows nothing that is typed', async () => {
  const transcript = join(tempDirectory(), 'transcript');
  const terminal = spawn('script', ['-qefc', `"${process.execPath}" "${CLI}" hash-password`, transcript]);
  onTestFinished(() => void terminal.kill());
  let shown = '';
  terminal.stdout.on('data', (chunk) => {
    shown += chunk;
  });
  for (const [prompt, keys] of Object.entries({ 'Password: ': 'hunter3\x7f2\r', 'Once more: ': 'hunter2\r' })) {
    await expect.poll(() => shown).toContain(prompt);
    terminal.stdin.write(keys);
  }
  expect((await once(terminal, 'close'))[0]).toBe(0);
  expect(readFileSync(transcript, 'utf8')).not.toContain('hunter');
  const { login } = openAuth({ users: { a: { passwordHash: shown.match(/\$7\S+/)[0], role: 'device' } } });
  expect((await login('a', 'hunter2')).username).toBe('a');
});

test('10,000 devices with hashed passwords connect at once, beside one that publishes', async () => {
  const directory = tempDirectory();
  const names = Array.from({ length: 10_000 }, (_, index) => `d${index}`);
  const lines = await Promise.all(names.map(async (name) => `${name}:${await hashPassword(`pw-${name}`, 101)}\n`));
  writeFileSync(join(directory, 'passwd'), lines.join(''));
  const { port, device } = await securedGateway(WITH_FILE, { directory }, spawnGateway);
  const good = await device('dev1');
  const codes = [];
  for (const name of names) {
    const login = { cmd: 'connect', clientId: name, username: name, password: Buffer.from(`pw-${name}`) };
    const socket = dial(connect(port('mqtt'), '127.0.0.1')).once('data', (connack) => codes.push(connack[3]));
    socket.write(generate(login));
  }
  await good.publishAsync('up/dev1/t', '', { qos: 1 });
  await expect.poll(() => codes.length, { timeout: 90_000 }).toBe(names.length);
  expect(new Set(codes)).toEqual(new Set([0]));
});

test.each(['send-proxy', 'send-proxy-v2'])("behind HAProxy with %s, a login has the device's address", async (mode) => {
  const gateway = await runGateway(`
listeners: [{ url: "mqtt://127.0.0.1:0", proxyProtocol: [127.0.0.1] }]
auth: { users: { d: { password: right, role: r } }, roles: { r: {} } }`);
  const [port] = await freePorts(1);
  const path = join(tempDirectory(), 'haproxy.cfg');
  const timeouts = ['connect', 'client', 'server'].map((name) => `  timeout ${name} 5s`);
  const server = `  server gateway 127.0.0.1:${gateway.port('mqtt')} ${mode}`;
  writeFileSync(path, ['listen mqtt', `  bind 127.0.0.1:${port}`, ...timeouts, server, ''].join('\n'));
  const haproxy = spawn('/usr/sbin/haproxy', ['-db', '-f', path], { stdio: 'ignore' });
  onTestFinished(() => haproxy.kill() && undefined);
  const args = `-h 127.0.0.1 -p ${port} -A 127.0.0.7 -u d -P wrong -t t -n`.split(' ');
  const refusal = async () => {
    await run('mosquitto_pub', args).catch(() => {});
    return gateway.logs.find(({ msg }) => msg === 'login refused');
  };
  await expect.poll(refusal, { timeout: 5000 }).toMatchObject({ address: '127.0.0.7' });
});
