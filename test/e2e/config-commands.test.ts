import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCommand } from '../support/command.js';
import { tempDirectory } from '../support/directory.js';
import { runCli } from '../support/gateway.js';

function directoryWith(yaml) {
  const cwd = tempDirectory();
  writeFileSync(join(cwd, 'causeway.yaml'), yaml);
  return cwd;
}

test('init writes a file that check passes and explain reads', async () => {
  const cwd = tempDirectory();
  expect(await runCommand(['check'], cwd)).toMatchObject({ code: 1, stdout: expect.stringContaining('causeway init') });
  expect((await runCommand(['init'], cwd)).code).toBe(0);
  expect(await runCommand(['check', '--strict'], cwd)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('OK'),
  });

  const { stdout } = await runCommand(['explain', 'sensors/k\u001b[2J/alarm', '--payload', '{"severity":9}'], cwd);
  expect(stdout).toMatch(/skipped +readings.*matched +alarms.*priority +9.*sensors → queue alarms.*Queues: alarms/s);
  expect(stdout).not.toContain('\u001b');
});

test('init leaves an existing file alone', async () => {
  const cwd = directoryWith('# mine');
  await expect(runCommand(['init'], cwd)).rejects.toThrow('--force');
  expect(readFileSync(join(cwd, 'causeway.yaml'), 'utf8')).toBe('# mine');
});

test('check fails on an error, and says where as text or JSON', async () => {
  const cwd = directoryWith('queues:\n  q:\n    maxPriorty: 3\n');
  const message = 'unknown key "maxPriorty"; did you mean maxPriority?';
  const { status, stdout } = runCli(['check', '-c', 'causeway.yaml'], { cwd });
  expect(status).toBe(1);
  expect(stdout).toContain(`causeway.yaml:3:5: error: ${message}\n   3 |     maxPriorty: 3\n`);
  expect(JSON.parse((await runCommand(['check', '--json'], cwd)).stdout)).toMatchObject({
    ok: false,
    problems: [{ severity: 'error', line: 3, column: 5, path: 'queues.q.maxPriorty', message }],
  });
});

test('a warning fails check only with --strict', async () => {
  const cwd = directoryWith('rules: [{ topic: a }]');
  expect((await runCommand(['check'], cwd)).code).toBe(0);
  expect((await runCommand(['check', '--strict'], cwd)).code).toBe(1);
});

test('explain takes the rest of a publish as options, and prints JSON', async () => {
  const cwd = directoryWith(
    'rules: [{ topic: a, routingKey: "${qos}.${retain}.${client.username}.${client.claims.n}" }]',
  );
  const options = ['--qos', '2', '--retain', '--username', 'ann', '--property', 'k=1', '--property', 'k=a=b', '--json'];
  expect(
    JSON.parse((await runCommand(['explain', 'a', '--claims', '{"n":7}', ...options], cwd)).stdout).rules,
  ).toMatchObject([{ result: 'matched', message: { routingKey: '2.true.ann.7', headers: { k: ['1', 'a=b'] } } }]);
});

test('explain needs no secrets, but the rest of the file must be right', async () => {
  const auth = 'auth: { users: { a: { password: "${env.CAUSEWAY_UNSET}", role: r } }, roles: { r: } }';
  expect(await runCommand(['explain', 'a'], directoryWith(auth))).toMatchObject({ code: 0, stderr: '' });
  await expect(runCommand(['explain', 'a'], directoryWith(`${auth}\nrule: []`))).rejects.toThrow('did you mean rules?');
});

test('JSON output escapes the characters that a terminal would obey', async () => {
  const topic = 'a/\u009b2J\u202e';
  const { stdout } = await runCommand(['explain', topic, '--json'], tempDirectory());
  expect(stdout).toContain('a/\\u009b2J\\u202e');
  expect(JSON.parse(stdout).topic).toBe(topic);
});

test.each([
  [['explain', 'a', '--payload-file', '.'], '--payload-file: cannot read ".": illegal operation on a directory'],
  [['status', '--url', 'https://127.0.0.1:0', '--key', 'k'], '--key: cannot read "k": no such file or directory'],
])('a file that cannot be read is named with its option: %j', async (args, message) => {
  await expect(runCommand(args, tempDirectory())).rejects.toThrow(message);
});

test('init prints commands that a shell reads rightly', async () => {
  const { stdout } = await runCommand(['init', "ann's site/a.yaml"], tempDirectory());
  expect(stdout).toContain(`causeway start -c 'ann'\\''s site/a.yaml'`);
});

test('explain says when it found no file', async () => {
  expect((await runCommand(['explain', 'a'], tempDirectory())).stderr).toContain('the defaults apply');
});
