import type { Figures } from '../figures.js';
import type { Ledger } from '../load/ledger.js';
import { type Load, queueName } from '../load/load.js';
import { declareQueues } from '../load/topology.js';
import { Traffic } from '../load/traffic.js';
import type { Config } from '../servers/causeway.js';
import { MiB, type Server } from '../servers/server.js';
import { settle, type Trial, timed } from '../trial.js';

export type Scenario = (trial: Trial) => Promise<Figures>;

/** The work that RabbitMQ's MQTT plugin does, as a rule. */
export const ONE_RULE = { rules: [{ name: 'all', topic: '+fleet/+device/+sensor', exchange: 'amq.topic' }] };

/** Something else that goes on during a flow. */
export type Bystander = (trial: Trial, server: Server, traffic: Traffic) => Promise<void>;

/** Steady traffic from publishers to consumers. */
export function flow(load: Partial<Load>, config: Config = ONE_RULE, bystander?: Bystander): Scenario {
  return async (trial) => {
    const server = await trial.server(config, load.from);
    const traffic = await connectFlow(trial, server, load);
    await bystander?.(trial, server, traffic);
    return measureFlow(trial, server, traffic);
  };
}

/** Publishers whose rate is that of their acknowledgements, with a consumer or into a backlog, and what the disk sees. */
export function acknowledged(load: Partial<Load>, hasConsumer: boolean): Scenario {
  return async (trial) => {
    const server = await trial.server(ONE_RULE);
    const traffic = new Traffic(trial, load);
    await declareQueues(trial, server, traffic.load);
    if (hasConsumer) await traffic.connectConsumers(server);
    await traffic.connectPublishers(server);
    const ms = trial.settings.seconds * 1000;
    traffic.start();
    await trial.sleep(Math.min(ms / 2, 1500));
    const [before, writtenBefore] = [traffic.ledger.acknowledged, server.writtenBytes()];
    const tookMs = await timed(() => trial.sleep(ms));
    const count = traffic.ledger.acknowledged - before;
    const writtenKiB = (server.writtenBytes() - writtenBefore) / 1024 / count;
    if (!hasConsumer) await traffic.connectConsumers(server);
    await traffic.finish();
    return { rate: (count / tookMs) * 1000, writtenKiB };
  };
}

/** Traffic that never empties the queue's oldest page, because one consumer holds on to the first message. */
export const heldMessage: Scenario = async (trial) => {
  const server = await trial.causeway(ONE_RULE);
  const traffic = new Traffic(trial, { landing: 'delivery' });
  const channel = await declareQueues(trial, server, traffic.load);
  const queue = queueName(traffic.load);
  channel.sendToQueue(queue, Buffer.from('held'), { persistent: true });
  await trial.until('message to hold', async () => ((await channel.get(queue)) ? 0 : 1));
  await traffic.connectConsumers(server);
  await traffic.connectPublishers(server);
  await measureFlow(trial, server, traffic);
  const halfwayStoreMiB = server.storeMiB();
  const figures = await measureFlow(trial, server, traffic);
  const passedMiB = (traffic.delivered * traffic.load.bytes) / MiB;
  return { ...figures, halfwayStoreMiB, storeMiB: server.storeMiB(), passedMiB };
};

/** A queue for each device and a binding for each of its sensors, under traffic and then through a restart. */
export function manyQueues(queues: number, bindings: number): Scenario {
  return async (trial) => {
    const server = await trial.causeway(ONE_RULE);
    const shape = { devices: trial.scaled(queues), sensors: bindings / queues, perDevice: true, bindSensors: true };
    const traffic = new Traffic(trial, { ...shape, publishers: Math.min(100, shape.devices) });
    const declareMs = await timed(() => declareQueues(trial, server, traffic.load));
    await server.stop('SIGKILL');
    await server.start();
    await traffic.connectConsumers(server);
    await traffic.connectPublishers(server);
    return { ...(await measureFlow(trial, server, traffic)), declareMs, startMs: server.startMs };
  };
}

export async function connectFlow(trial: Trial, server: Server, load: Partial<Load>): Promise<Traffic> {
  const traffic = new Traffic(trial, load);
  if (traffic.load.to === 'amqp') await declareQueues(trial, server, traffic.load);
  if (load.persistent && trial.contender !== 'causeway') trial.defer(() => traffic.endSessions(server));
  await traffic.connectConsumers(server);
  await traffic.connectPublishers(server);
  return traffic;
}

async function measureFlow(trial: Trial, server: Server, traffic: Traffic): Promise<Figures> {
  const ms = trial.settings.seconds * 1000;
  await settle(server);
  traffic.start();
  await trial.sleep(Math.min(ms / 2, 1500));
  traffic.ledger.latency.reset();
  const figures = await measureDelivery(trial, server, traffic, () => trial.sleep(ms));
  const { ledger, delivered } = traffic;
  const result = { ...figures, ...latencies(ledger), backlog: Math.max(0, ledger.acknowledged - delivered) };
  await traffic.finish();
  return result;
}

/** The rate at the consumers while `work` runs, and what each message cost. */
export async function measureDelivery(
  trial: Trial,
  server: Server,
  traffic: Traffic,
  work: () => Promise<void>,
): Promise<Figures> {
  const [before, serverCpu, ownCpu] = [traffic.delivered, server.cpuMicros(), process.cpuUsage()];
  const ms = await timed(work);
  const count = traffic.delivered - before;
  if (count === 0) throw new Error('nothing was delivered while the clock ran');
  const { user, system } = process.cpuUsage(ownCpu);
  return {
    rate: (count / ms) * 1000,
    cpuMicros: (server.cpuMicros() - serverCpu) / count,
    loadMicros: (user + system) / count,
    peakMiB: trial.peakMiB,
  };
}

/** Runs `work` beside a light flow through another queue, whose latency shows whether the work stalls other clients. */
export async function besideProbe(trial: Trial, server: Server, work: () => Promise<unknown>): Promise<Figures> {
  const probe = await connectFlow(trial, server, { name: 'probe', devices: 10, perSecond: 1000 });
  probe.start();
  await trial.sleep(500);
  probe.ledger.latency.reset();
  const tookMs = await timed(work);
  // The server may answer first and clear up afterwards.
  await trial.sleep(trial.settings.seconds * 1000);
  await probe.finish();
  return { ...latencies(probe.ledger), worstMs: probe.ledger.latency.max / 1000, tookMs, peakMiB: trial.peakMiB };
}

function latencies({ latency }: Ledger): Figures {
  return { p50Ms: latency.percentile(50) / 1000, p99Ms: latency.percentile(99) / 1000 };
}
