import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { freePorts } from './free-ports.js';

const BIN = '/usr/lib/rabbitmq/bin';

/**
 * Debian's RabbitMQ on loopback, as a cluster if `count` is above 1. `settings(directory, tlsPort)` adds lines to
 * each node's rabbitmq.conf. Call `stop` afterwards.
 */
export async function rabbitNodes(count, settings = () => '', plugins = []) {
  const home = mkdtempSync(join(tmpdir(), 'causeway-rabbit-'));
  const [epmdPort, ...ports] = await freePorts(1 + 3 * count);
  const epmd = spawn('epmd', ['-address', '127.0.0.1', '-port', String(epmdPort)], { stdio: 'ignore' });
  writeFileSync(join(home, 'plugins'), `[${plugins}].\n`);
  const names = Array.from({ length: count }, (_, index) => `node${index}@localhost`);
  const nodes = names.map((name, index) => {
    const [port, distributionPort, tlsPort] = ports.slice(3 * index);
    const config = join(home, `node${index}.conf`);
    writeFileSync(
      config,
      `listeners.tcp.default = 127.0.0.1:${port}
distribution.listener.interface = 127.0.0.1
log.console = true
log.file = false
${count > 1 ? 'cluster_formation.peer_discovery_backend = classic_config' : ''}
${count > 1 ? names.map((peer, at) => `cluster_formation.classic_config.nodes.${at} = ${peer}`).join('\n') : ''}
${settings(home, tlsPort)}
`,
    );
    const env = {
      PATH: process.env.PATH,
      HOME: home,
      LANG: 'C.UTF-8',
      ERL_EPMD_ADDRESS: '127.0.0.1',
      ERL_EPMD_PORT: String(epmdPort),
      RABBITMQ_NODENAME: name,
      RABBITMQ_DIST_PORT: String(distributionPort),
      RABBITMQ_CONFIG_FILE: config,
      RABBITMQ_ENABLED_PLUGINS_FILE: join(home, 'plugins'),
      RABBITMQ_MNESIA_BASE: join(home, 'data'),
      RABBITMQ_LOG_BASE: join(home, 'log'),
      // So that the script becomes the broker, rather than its parent.
      RABBITMQ_ALLOW_INPUT: '1',
      RABBITMQ_SERVER_START_ARGS: '-noinput',
      RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none +stbt u',
      RABBITMQ_CTL_ERL_ARGS: '-kernel inet_dist_use_interface {127,0,0,1}',
    };
    return { port, tlsPort, url: `amqp://127.0.0.1:${port}`, ...nodeProcess(env, port) };
  });

  const stop = async () => {
    await Promise.all(nodes.map((node) => node.kill()));
    epmd.kill();
    rmSync(home, { recursive: true, force: true });
  };
  try {
    await nodes[0].start();
    await Promise.all(nodes.slice(1).map((node) => node.start()));
  } catch (error) {
    await stop();
    throw error;
  }
  return { nodes, home, stop };
}

function nodeProcess(env, port) {
  let child: ChildProcess;
  let exited: Promise<unknown>;
  return {
    async start() {
      child = spawn(`${BIN}/rabbitmq-server`, { env, cwd: env.HOME, stdio: ['ignore', 'pipe', 'pipe'] });
      exited = once(child, 'exit');
      let output = '';
      for (const stream of [child.stdout, child.stderr]) {
        stream.on('data', (chunk) => (output = (output + chunk).slice(-4000)));
      }
      const died = exited.then(() => Promise.reject(new Error(`RabbitMQ did not start: ${output}`)));
      // Its log drops lines in a burst, so only the listener, which opens last, tells that it is up.
      while (!(await Promise.race([died, accepts(port)]))) await sleep(100);
    },
    async kill() {
      child?.kill('SIGKILL');
      await exited;
    },
    ctl: (...args) => promisify(execFile)(`${BIN}/rabbitmqctl`, args, { env, cwd: env.HOME }),
  };
}

function accepts(port) {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect').then(
    () => socket.destroy(),
    () => false,
  );
}
