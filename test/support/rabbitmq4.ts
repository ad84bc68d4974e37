import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { freePorts } from './free-ports.js';

/** The folder beside the repository, with recorded cases and tools. */
export const SHARED = process.env.CAUSEWAY_SHARED ?? fileURLToPath(new URL('../../../shared', import.meta.url));

/** The first start on a machine downloads and unpacks Debian 13. */
export const RABBITMQ4_START_MS = 900_000;

/** An empty RabbitMQ 4 on loopback, for guest/guest. It needs root. */
export async function startRabbitmq4() {
  const [amqpPort, , , mqttPort] = await freePorts(4);
  const child = spawn(`${SHARED}/tools/rabbitmq4`, [String(amqpPort), String(mqttPort)]);
  let output = '';
  const exited = once(child, 'exit');
  await new Promise((resolve, reject) => {
    exited.then(([code]) => reject(new Error(`RabbitMQ exited with ${code}: ${output}`)), reject);
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (chunk) => {
        output = (output + chunk).slice(-4000);
        if (/completed with \d+ plugins/.test(output)) resolve();
      });
    }
  });
  const stop = async () => {
    child.kill('SIGKILL');
    await exited;
  };
  const root = process.env.RABBITMQ4_ROOT ?? `${process.env.TMPDIR ?? '/tmp'}/peers/trixie`;
  const env = [
    'PATH=/usr/bin:/bin',
    'LANG=C.UTF-8',
    `HOME=/srv/rabbit-${amqpPort}`,
    `ERL_EPMD_PORT=${amqpPort + 2}`,
    'ERL_EPMD_ADDRESS=127.0.0.1',
    'RABBITMQ_CTL_ERL_ARGS=-kernel inet_dist_use_interface {127,0,0,1}',
  ];
  /** Runs `rabbitmqctl` on this node, and resolves to what it prints. */
  const control = async (...args) => {
    const command = ['/usr/lib/rabbitmq/bin/rabbitmqctl', '-q', '-n', `peer${amqpPort}@localhost`, ...args];
    return (await promisify(execFile)('chroot', [root, 'env', '-i', ...env, ...command])).stdout;
  };
  return { control, amqpPort, mqttPort, url: `amqp://127.0.0.1:${amqpPort}`, stop };
}
