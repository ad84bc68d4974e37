import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { beforeAll, expect, test } from 'vitest';

const run = promisify(execFile);

/** It has a process of its own, since it replaces the timers and the network. */
async function simulate(options: string): Promise<string> {
  const done = run(process.execPath, ['test/simulation/dist/test/simulation/main.js', ...options.split(' ')]);
  const { stdout, stderr } = await done.catch((failure) => failure);
  return stdout + stderr;
}

beforeAll(() => run('npm', ['run', 'simulate:build']), 120_000);

test('300 seeds keep every promise', async () => {
  expect(await simulate('--seeds 300')).toMatch(/^300 seeds, 0 failed: \d{4,} acknowledged messages/);
});

test('a seed has the same history whatever ran before it', async () => {
  const digests = async (options) => (await simulate(`${options} --digests`)).match(/^\d+ \w{12}$/gm);
  const late = await digests('--from 6 --seeds 10');
  expect(late).toHaveLength(10);
  expect((await digests('--seeds 15')).slice(5)).toEqual(late);
});

test('a disk that loses what it flushed is found out, with the history of a lost message', async () => {
  const report = await simulate('--only queues,wiped-disk --seeds 50');
  expect(report).toMatch(/FAILED: lost: /);
  expect(report).toContain('the disk is wiped');
});
