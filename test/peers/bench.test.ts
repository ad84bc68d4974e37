import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { tempDirectory } from '../support/directory.js';

/** Throws, with the program's output, unless it exits with 0. */
const run = (command, args) => execFileSync(command, args, { encoding: 'utf8', stdio: 'pipe', timeout: 170_000 });
const node = (script, ...args) => run(process.execPath, [join('bench/dist', script), ...args]);

beforeAll(() => {
  run('npx', ['tsc', '-p', 'bench']);
});

const SMALL = ['--scale', '0.005', '--seconds', '0.5'];

test.each(['headline', 'costs', 'inputs', 'mqtt', 'backlogs', 'bridge'])(
  'the %s workloads run at a small scale',
  (group) => {
    expect(node('main.js', group, ...SMALL)).toContain('### Measurements');
  },
);

test('saved results replace those in a page', () => {
  const [json, page] = ['run.json', 'page.md'].map((name) => join(tempDirectory(), name));
  const tables = node('main.js', 'qos2', ...SMALL, '--json', json);
  expect(tables).toMatch(/\| qos1 +\| Causeway \| +[\d,]+ \|/);

  writeFileSync(page, 'before\n<!-- results -->\nstale\n<!-- /results -->\nafter\n');
  node('main.js', '--report', json, '--page', page);
  const text = readFileSync(page, 'utf8');
  const [, rate] = /\| qos1 +\| Causeway \| +([\d,]+) \|/.exec(tables);
  expect(text).toMatch(new RegExp(`\\| QoS 2 \\| msg/s \\| Causeway, qos1 \\| [\\d,]+ : ${rate} = `));
  expect(text).toMatch(/^before\n.*\(page\.svg\).*\nafter\n$/s);
  expect(text).not.toContain('stale');
});

test('a short soak with kills loses nothing', () => {
  expect(node('soak/main.js', '--minutes', '0.25', '--kills', '3')).toContain('Every acknowledged message arrived.');
});
