import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { makeBody } from '../load/ledger.js';
import { deviceName, type Load, sensorName } from '../load/load.js';
import { connectAmqplib, declareQueues, queueLength } from '../load/topology.js';
import { Traffic } from '../load/traffic.js';
import type { Server } from '../servers/server.js';
import { inParallel, type Trial, timed } from '../trial.js';
import { fill } from './backlog.js';
import { ONE_RULE, type Scenario } from './flow.js';

const CONFIRM_WINDOW = 2000;

export function withUpstream(url: string) {
  const { username, password } = new URL(url);
  return {
    ...ONE_RULE,
    upstream: { urls: [url], ...(!username && !password && { username: 'guest', password: 'guest' }) },
  };
}

/** Devices send a burst that ends in a RabbitMQ queue: through Causeway, or through RabbitMQ's own MQTT listener. */
export function upstreamBurst(count: number): Scenario {
  return async (trial) => {
    const rabbit = trial.peer('rabbitmq');
    const traffic = new Traffic(trial, {});
    await declareQueues(trial, rabbit, traffic.load);
    const server = await trial.server(withUpstream(rabbit.url('amqp')));
    const fillRate = await fill(trial, server, traffic, count);
    await traffic.connectConsumers(rabbit);
    await traffic.finish();
    return { fillRate };
  };
}

/** How fast a RabbitMQ queue grows: fed by Causeway's outbox after an outage, or by a bare amqplib publisher. */
export function upstreamDrain(count: number): Scenario {
  return async (trial) => {
    const rabbit = trial.peer('rabbitmq');
    const traffic = new Traffic(trial, {});
    const channel = await declareQueues(trial, rabbit, traffic.load);
    const total = trial.scaled(count);
    const missing = async () => total - (await queueLength(channel, traffic.load));
    const measure = async () => {
      await trial.until('first message upstream', async () => Number((await missing()) === total), 10);
      const left = await missing();
      return { rate: (left / (await timed(() => trial.until('messages upstream', missing, 20)))) * 1000 };
    };
    if (trial.contender !== 'causeway') {
      return (await Promise.all([measure(), publishBare(trial, rabbit, traffic.load, total)]))[0];
    }
    const causeway = await trial.causeway(withUpstream(await deadUpstream(trial)));
    await fill(trial, causeway, traffic, count);
    await causeway.stop('SIGTERM');
    causeway.configure(withUpstream(rabbit.url('amqp')));
    await causeway.start();
    const figures = await measure();
    await traffic.connectConsumers(rabbit);
    await traffic.finish();
    return figures;
  };
}

/** The URL of a server that hangs up on everyone. */
async function deadUpstream(trial: Trial): Promise<string> {
  const server = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  trial.defer(() => server.close());
  await once(server, 'listening');
  return `amqp://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Publishes what Causeway would make of the load's messages. */
async function publishBare(trial: Trial, rabbit: Server, load: Load, count: number): Promise<void> {
  const channel = await (await connectAmqplib(trial, rabbit)).createConfirmChannel();
  const [body, sensor] = [makeBody(load.bytes), sensorName(0)];
  await inParallel(count, CONFIRM_WINDOW, (index) => {
    const device = deviceName(load, index % load.devices);
    const options = {
      mandatory: true,
      persistent: true,
      messageId: randomUUID(),
      timestamp: Math.floor(Date.now() / 1000),
      headers: { 'mqtt-topic': `${load.name}/${device}/${sensor}`, 'mqtt-client-id': device },
    };
    return new Promise<void>((resolve, reject) => {
      const confirmed = (error: unknown) => (error ? reject(error) : resolve());
      channel.publish(load.exchange, `${load.name}.${device}.${sensor}`, body, options, confirmed);
    });
  });
}
