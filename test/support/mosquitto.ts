import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { tempDirectory } from './directory.js';
import { freePorts } from './free-ports.js';

/** Mosquitto on loopback until the test ends. It keeps nothing through a restart. `settings` may use a second port. */
export async function startMosquitto(settings = (_otherPort) => '') {
  const [port, otherPort] = await freePorts(2);
  const path = join(tempDirectory(), 'mosquitto.conf');
  const usual = `user ${userInfo().username}\nallow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true`;
  writeFileSync(path, `${usual}\nconnection_messages false\nlistener ${port} 127.0.0.1\n${settings(otherPort)}\n`);
  let child: ChildProcess;
  let exited: Promise<unknown>;
  const start = async () => {
    child = spawn('/usr/sbin/mosquitto', ['-c', path], { stdio: ['ignore', 'ignore', 'pipe'] });
    exited = once(child, 'exit');
    let output = '';
    await new Promise((resolve, reject) => {
      exited.then(() => reject(new Error(`Mosquitto has exited: ${output}`)), reject);
      child.stderr.on('data', (chunk) => {
        output = (output + chunk).slice(-4000);
        if (/ running$/m.test(output)) resolve();
      });
    });
  };
  const stop = async () => {
    child.kill('SIGKILL');
    await exited;
  };
  await start();
  onTestFinished(stop);
  return { port, otherPort, url: `mqtt://127.0.0.1:${port}`, start, stop };
}
