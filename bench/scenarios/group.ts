import { MqttClient } from '../load/mqtt-client.js';
import { connectAmqplib } from '../load/topology.js';
import type { Causeway } from '../servers/causeway.js';
import { inParallel, settle, type Trial, timed } from '../trial.js';
import type { Scenario } from './flow.js';
import { withUpstream } from './upstream.js';

const MESSAGES = 50_000;
const IN_FLIGHT = 500;
const DEVICES = 10_000;
const CONNECTING_AT_ONCE = 2000;
/** For some seconds after gateways meet, they send each other more than usual. */
const SETTLING_MS = 5500;

/**
 * What a group costs each of its gateways. The load is the same for every size, and is spread evenly. Then devices
 * with persistent sessions all connect to one gateway.
 */
export function gatewayGroup(size: number): Scenario {
  return async (trial) => {
    const name = `bench-${process.pid}-${Date.now()}`;
    const upstream = await connectAmqplib(trial, trial.peer('rabbitmq'));
    const channel = await upstream.createConfirmChannel();
    const ids = Array.from({ length: size }, (_, index) => `${name}-${index}`);
    trial.defer(async () => {
      const prefixes = [`${name}-down`, 'causeway.replies', `causeway.group.${name}`];
      const queues = ids.flatMap((id) => prefixes.map((prefix) => `${prefix}.${id}`));
      for (const queue of [`${name}-up`, ...queues]) await channel.deleteQueue(queue);
      for (const exchange of [name, `causeway.group.${name}`]) await channel.deleteExchange(exchange);
    });
    const gateways = await startGroup(trial, name, ids);
    const { connectAsync } = await import('mqtt');
    const clients = await Promise.all(gateways.map((one) => connectAsync(one.url('mqtt'), { reconnectPeriod: 0 })));
    let received = 0;
    for (const [index, client] of clients.entries()) {
      trial.defer(() => client.end(true));
      await client.on('message', () => received++).subscribeAsync(`cmd/${index}`, { qos: 1 });
    }

    const count = trial.scaled(MESSAGES);
    // Gateways tell commands apart by their content.
    const bodyOf = (index: number) => Buffer.from(String(index).padEnd(100));
    const uplink = await cpuMicrosOf(gateways, async () => {
      await inParallel(count, IN_FLIGHT, async (index) =>
        clients[index % size]?.publishAsync('up', bodyOf(index), { qos: 1 }),
      );
      await trial.until(
        'messages upstream',
        async () => count - (await channel.checkQueue(`${name}-up`)).messageCount,
        20,
      );
    });
    const downlink = await cpuMicrosOf(gateways, async () => {
      for (let index = 0; index < count; index++) channel.publish(name, `cmd.${index % size}`, bodyOf(index));
      await trial.until('commands', () => count - received, 20);
    });

    const devices = trial.scaled(DEVICES);
    const first = gateways[0] as Causeway;
    const connected: MqttClient[] = [];
    trial.defer(() => Promise.all(connected.map((client) => client.close())));
    const connect = (device: number): Promise<void> => {
      const client = new MqttClient(first.url('mqtt'), trial.fail, { qos: 1, persistent: true });
      connected.push(client);
      return client.connect(`device-${device}`);
    };
    let connectMs = 0;
    const connecting = await cpuMicrosOf([first], async () => {
      connectMs = await timed(() => inParallel(devices, CONNECTING_AT_ONCE, connect));
    });
    return {
      uplinkMicros: uplink / count,
      downlinkMicros: downlink / count,
      connectRate: (devices / connectMs) * 1000,
      connectMicros: connecting / devices,
    };
  };
}

/** Resolves once they all know each other. */
async function startGroup(trial: Trial, name: string, ids: readonly string[]): Promise<Causeway[]> {
  const { upstream } = withUpstream(trial.peer('rabbitmq').url('amqp'));
  const start = (gatewayId: string) =>
    trial.causeway({
      upstream: { ...upstream, group: name, gatewayId },
      exchanges: { [name]: { type: 'topic' } },
      queues: {
        [`${name}-up`]: { bindings: [{ exchange: name, key: 'up' }] },
        [`${name}-down`]: { bindings: [{ exchange: name, key: 'cmd.#' }] },
      },
      rules: [{ topic: 'up', exchange: name }],
      downlink: [{ queue: `${name}-down` }],
    });
  const gateways = await Promise.all(ids.map(start));
  for (const gateway of gateways) {
    const unknown = async (): Promise<number> => {
      const response = await fetch(`${gateway.url('http')}/api/status`);
      const status = (await response.json()) as { upstream: { state: string }; group: { peers: unknown[] } };
      return ids.length - status.group.peers.length - Number(status.upstream.state === 'connected');
    };
    await trial.until('gateways to meet', unknown, 20);
  }
  await trial.sleep(SETTLING_MS);
  return gateways;
}

/** The mean over the gateways, with whatever the work leaves them to do. */
async function cpuMicrosOf(gateways: readonly Causeway[], work: () => Promise<void>): Promise<number> {
  const total = () => gateways.reduce((sum, gateway) => sum + gateway.cpuMicros(), 0);
  const before = total();
  await work();
  await Promise.all(gateways.map(settle));
  return (total() - before) / gateways.length;
}
