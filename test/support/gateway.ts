import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { startGateway } from '../../src/index.js';
import { tempDirectory } from './directory.js';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

const FREE_PORTS = 'listeners: [mqtt://127.0.0.1:0, amqp://127.0.0.1:0, http://127.0.0.1:0]';

/** Writes `causeway.yaml`, on free ports unless it names its own listeners. Its store is `./data`. */
export function writeConfig(directory, yaml) {
  const path = join(directory, 'causeway.yaml');
  writeFileSync(path, /^listeners:/m.test(yaml) ? yaml : `${yaml}\n${FREE_PORTS}\n`);
  return path;
}

function addresses(urls) {
  const url = (scheme) => urls.find((candidate) => candidate.startsWith(`${scheme}:`));
  return { urls, url, port: (scheme) => Number(url(scheme).split(':').at(-1)) };
}

/** A gateway in this process, stopped when the test ends. Pass `directory` again to restart on the same store. */
export async function runGateway(
  yaml = '',
  { directory = tempDirectory(), clock = undefined, hooks = undefined } = {},
) {
  const logs = [];
  const log = (level) => (fields, msg) => logs.push({ level, msg, ...fields });
  const logger = { debug: log('debug'), info: log('info'), warn: log('warn'), error: log('error') };
  const path = writeConfig(directory, yaml);
  const gateway = await startGateway(path, { logger, clock, hooks });
  onTestFinished(gateway.stop);
  const reload = (next) => gateway.reload(writeConfig(directory, next));
  return { ...addresses(gateway.urls), directory, path, logs, reload, stop: gateway.stop };
}

/** The built `causeway start` in a process of its own, killed when the test ends. `wrapper` is a command to run it in. */
export async function spawnGateway(
  yaml = '',
  { directory = tempDirectory(), env = {}, wrapper = [], hasOwnPids = false } = {},
) {
  const path = writeConfig(directory, yaml);
  const [command, ...args] = [...wrapper, process.execPath, CLI, 'start', '-c', path];
  const child = spawn(command, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'pipe'] });
  const exited = once(child, 'close');
  const logs = [];
  let stderr = '';
  let pid = child.pid;
  /** Resolves to the exit code. */
  const kill = async (signal = 'SIGKILL') => {
    if (child.exitCode === null && child.signalCode === null) process.kill(pid, signal);
    return (await exited)[0];
  };
  onTestFinished(() => kill());
  child.stderr.on('data', (chunk) => {
    stderr += chunk;
  });
  await new Promise((resolve, reject) => {
    exited.then(([code]) => reject(new Error(`the gateway exited with ${code}: ${stderr}`)));
    createInterface(child.stdout).on('line', (line) => {
      logs.push(JSON.parse(line));
      if (logs.at(-1).msg === 'ready') resolve();
    });
  });
  // In a PID namespace of its own, the id that it logs would name some other process here.
  if (!hasOwnPids) pid = logs.find(({ msg }) => msg === 'ready').pid;
  const urls = logs.filter(({ msg }) => msg === 'listening').map(({ url }) => url);
  return { ...addresses(urls), directory, path, logs, child, pid, kill, stderr: () => stderr };
}

/** Runs a `causeway` command to its end. It blocks this process, so it cannot talk to a gateway from `runGateway`. */
export function runCli(args, options = {}) {
  return spawnSync(process.execPath, [CLI, ...args], { encoding: 'utf8', timeout: 30_000, ...options });
}
