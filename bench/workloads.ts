import type { Figure } from './figures.js';
import { sensorName } from './load/load.js';
import { drain, drainAfterKill, expiry, purge } from './scenarios/backlog.js';
import { bridgeIntake } from './scenarios/bridge.js';
import {
  connections,
  DOWNLINK,
  idle,
  openDashboard,
  reconnectWaves,
  retainedReplay,
  stalledSubscriber,
} from './scenarios/clients.js';
import { acknowledged, flow, heldMessage, manyQueues, ONE_RULE, type Scenario } from './scenarios/flow.js';
import { gatewayGroup } from './scenarios/group.js';
import { absentFields, newBody, remembering, twoLoops } from './scenarios/mapping.js';
import { upstreamBurst, upstreamDrain } from './scenarios/upstream.js';
import type { Contender } from './trial.js';

/**
 * What one of Causeway's figures is held against: the same figure of a peer or of another workload, another
 * figure of this workload, or a fixed limit. Floor and aim say how many times better it should be.
 */
export interface Goal {
  readonly figure: Figure;
  readonly against: { peer: Contender } | { workload: string } | { figure: Figure } | { limit: number };
  readonly floor?: number;
  readonly aim?: number;
}

export interface Workload {
  readonly name: string;
  readonly group: string;
  readonly title: string;
  readonly run: Scenario;
  /** The peers that these name are measured too. */
  readonly goals: readonly Goal[];
  /** The milliseconds added to each flush that its floors and aims are for. */
  readonly slowDisk: number;
  /** Listeners that a peer must have, beyond plain MQTT and AMQP. */
  readonly scheme?: string;
}

const versus = (peer: Contender, figure: Figure = 'rate'): Goal => ({ figure, against: { peer } });
const rabbit = (floor: number, aim: number, figure?: Figure): Goal => ({ ...versus('rabbitmq', figure), floor, aim });
const quorum = (floor: number, aim: number): Goal => ({ ...versus('quorum'), floor, aim });
const share = (workload: string, floor?: number): Goal => ({
  figure: 'rate',
  against: { workload },
  ...(floor && { floor }),
});
const under = (figure: Figure, limit: number): Goal => ({ figure, against: { limit }, floor: 1 });
const keeps = (figure: Figure, other: Figure, floor: number): Goal => ({ figure, against: { figure: other }, floor });

const RABBITMQ = versus('rabbitmq');
const QUORUM = versus('quorum');
const MOSQUITTO = versus('mosquitto');
const BACKLOG_GOALS = [under('peakMiB', 256), under('firstDeliveryMs', 2000), keeps('rate', 'fillRate', 1)];
const HALF_OF_LONE: Goal = { figure: 'connectRate', against: { workload: 'gateways-1' }, floor: 0.5 };
const NO_STALL = under('worstMs', 250);

const AMQP = { from: 'amqp', devices: 4, inFlight: 500 } as const;
const COMMANDS = { ...AMQP, to: 'mqtt', devices: 1000, publishers: 4, perDevice: true, landing: 'delivery' } as const;
/** At most 1,000 are outstanding, which is what Mosquitto queues for a subscriber by default. */
const PUB_SUB = { to: 'mqtt', inFlight: 10, landing: 'delivery' } as const;
const PRIORITIES = { priorities: 10 };
const LOGIN = { username: 'guest', password: 'guest' };
const PROPERTIES = {
  contentType: 'application/octet-stream',
  messageExpiryInterval: 3600,
  correlationData: Buffer.from('request-1'),
  userProperties: { site: 'oslo', firmware: '2.4.1' },
};

const JSON_RULE = {
  rules: [{ ...ONE_RULE.rules[0], priority: '${payload.severity}', headers: { site: '${payload.site}' } }],
};
const PERMISSIONS = {
  ...ONE_RULE,
  auth: {
    users: { [LOGIN.username]: { password: LOGIN.password, role: 'bench' } },
    roles: {
      bench: {
        publish: ['bench/${client.id}/#'],
        deny: ['bench/+/factory/#'],
        amqp: { configure: '.*', write: '.*', read: '.*' },
      },
    },
  },
};

/** A rule for each sensor, so that the traffic meets them all. */
function manyRules(count: number): Scenario {
  const rule = (_: unknown, i: number) => ({
    name: `r${i}`,
    topic: `bench/+device/${sensorName(i)}`,
    exchange: 'amq.topic',
  });
  return flow({ sensors: count }, { rules: Array.from({ length: count }, rule) });
}

function manySensors(count: number, bindSensors: boolean): Scenario {
  return (trial) => flow({ sensors: trial.scaled(count), bindSensors })(trial);
}

function manyDevices(count: number): Scenario {
  return (trial) => flow({ devices: trial.scaled(count), inFlight: 1 })(trial);
}

type Row = [name: string, title: string, run: Scenario, goals: Goal[], scheme?: string];

// biome-ignore format: one workload a line
const GROUPS: Record<string, Row[]> = {
  headline: [
    // First, before a peer holds freed memory that would hide what its connections cost.
    ['connections', '10,000 idle connections', connections(10_000), [rabbit(2.5, 3.5, 'connectionKiB'), rabbit(1.5, 2, 'connectRate')]],
    ['qos1', 'QoS 1, 100 devices, 20 in flight', flow({}), [rabbit(8, 12), QUORUM]],
    ['devices-1k', 'QoS 1, 1,000 devices, 1 in flight', manyDevices(1000), [rabbit(4, 5), QUORUM]],
    ['qos0', 'QoS 0', flow({ qos: 0, inFlight: 100, landing: 'delivery' }), [rabbit(9, 14)]],
    ['json', 'Priority and a header from JSON', flow(PRIORITIES, JSON_RULE), [rabbit(6, 9)]],
    ['4KiB', '4 KiB payloads', flow({ bytes: 4096 }), [rabbit(2.5, 4)]],
    ['one-device', 'One device, 1 in flight', flow({ devices: 1, inFlight: 1 }), [rabbit(2, 3), QUORUM]],
    ['latency', 'Latency at 5,000 msg/s', flow({ perSecond: 5000 }), [rabbit(2, 5, 'p99Ms'), versus('quorum', 'p99Ms')]],
    ['amqp', 'AMQP to AMQP with confirms', flow(AMQP), [rabbit(2, 4), QUORUM]],
    ['fanout', 'Fanout to 10 queues', flow({ ...AMQP, exchange: 'amq.fanout', copies: 10 }), [rabbit(2, 4)]],
    ['headers', 'Headers exchange', flow({ ...AMQP, exchange: 'amq.headers', headers: { site: 'oslo', kind: 'reading' } }), [rabbit(2, 4)]],
    ['drain', 'Draining a backlog of 300,000', drain(300_000, AMQP), [rabbit(2, 4)]],
    ['downlink', 'Downlink to 1,000 devices', flow(COMMANDS, DOWNLINK), [rabbit(1.5, 2)]],
  ],
  mapping: [
    ['when-loops', 'A when with two loops, 1 KB of JSON', twoLoops, [rabbit(2.5, 4)]],
    ['when-absent', 'Five rules on absent fields, then one that matches', absentFields, [rabbit(2.5, 4)]],
    ['body', 'A body of three fields', newBody, [rabbit(2.5, 4)]],
    ['dedupe', 'dedupe, with a new key each time', remembering('dedupe'), [share('qos1')]],
    ['on-change', 'onChange over a million topics', remembering('onChange'), [share('qos1')]],
    ['silence', 'silence over a million topics', remembering('silence'), [share('qos1')]],
  ],
  costs: [
    ['idle', 'An idle gateway', idle, [under('idleMiB', 100), under('startMs', 500)]],
    ['rules-1k', '1,000 rules', manyRules(1000), [share('qos1', 0.75)]],
    ['bindings-1', 'One topic binding for 100,000 sensors', manySensors(100_000, false), []],
    ['bindings-100k', '100,000 topic bindings', manySensors(100_000, true), [share('bindings-1', 0.75)]],
    ['qos2', 'QoS 2', flow({ qos: 2 }), [share('qos1', 0.5)]],
    ['dashboard', 'With an open dashboard', flow({}, ONE_RULE, openDashboard), [share('qos1', 0.95)]],
  ],
  inputs: [
    ['16B', '16 B payloads', flow({ bytes: 16 }), [RABBITMQ]],
    ['64KiB', '64 KiB payloads, 20 devices, 10 in flight', flow({ bytes: 65_536, devices: 20, inFlight: 10 }), [rabbit(1.5, 2)]],
    ['1MiB', '1 MiB payloads, 4 devices, 4 in flight', flow({ bytes: 1_048_576, devices: 4, inFlight: 4 }), [rabbit(1.2, 2)]],
    ['devices-10', '10 devices, 20 in flight', flow({ devices: 10 }), [RABBITMQ]],
    ['devices-10k', '10,000 devices, 1 in flight', manyDevices(10_000), [RABBITMQ]],
    ['topics-1m', 'A million distinct topics', flow({ sensors: 10_000 }), [RABBITMQ, share('qos1')]],
    ['mqtt5', 'MQTT 5 properties', flow({ properties: PROPERTIES }), [RABBITMQ, share('qos1')]],
    ['tls', 'MQTT over TLS', flow({ from: 'mqtts' }), [RABBITMQ, share('qos1')], 'mqtts'],
    ['websocket', 'MQTT over WebSocket', flow({ from: 'ws' }), [RABBITMQ, share('qos1')], 'ws'],
    ['permissions', 'Logins and permissions on', flow({ login: LOGIN }, PERMISSIONS), [RABBITMQ, share('qos1')]],
  ],
  mqtt: [
    ['mqtt-qos0', 'MQTT to MQTT, QoS 0', flow({ ...PUB_SUB, qos: 0 }), [MOSQUITTO]],
    ['mqtt-qos1', 'MQTT to MQTT, QoS 1', flow(PUB_SUB), [MOSQUITTO]],
    ['mqtt-fanout', 'One device to 100 subscribers, QoS 1', flow({ ...PUB_SUB, devices: 1, inFlight: 100, copies: 100 }), [MOSQUITTO]],
    ['stalled', 'Beside a subscriber that stops reading', flow(PUB_SUB, ONE_RULE, stalledSubscriber), [share('mqtt-qos1', 0.8)]],
    ['downlink-sessions', 'Downlink to 1,000 persistent sessions', flow({ ...COMMANDS, persistent: true }, DOWNLINK), [RABBITMQ]],
    ['reconnect', '10,000 sessions reconnect at once, six times', reconnectWaves(10_000), [keeps('lastWaveMiB', 'thirdWaveMiB', 0.8)]],
    ['retained', '100,000 retained topics to one subscriber', retainedReplay(100_000), [NO_STALL]],
  ],
  backlogs: [
    ['backlog-2m', '2 million queued', drainAfterKill(2e6), BACKLOG_GOALS],
    ['priority-2m', '2 million in a priority queue', drainAfterKill(2e6, PRIORITIES, JSON_RULE), BACKLOG_GOALS],
    ['purge', 'Purging 2 million', purge(2e6), [NO_STALL]],
    ['expiry', '2 million expire at once', expiry(2e6), [NO_STALL]],
    ['held', 'Traffic past one unacknowledged message', heldMessage, [keeps('storeMiB', 'halfwayStoreMiB', 0.8)]],
    ['queues-10k', '10,000 queues with 100,000 bindings', manyQueues(10_000, 100_000), []],
  ],
  // The goals are for --slow-disk 2.
  disk: [
    ['consumed-1x1', 'With a consumer, 1 device, 1 in flight', acknowledged({ devices: 1, inFlight: 1 }, true), [rabbit(2, 3)]],
    ['consumed-20x1', 'With a consumer, 20 devices, 1 in flight', acknowledged({ devices: 20, inFlight: 1 }, true), [rabbit(2, 4)]],
    ['consumed-10x20', 'With a consumer, 10 devices, 20 in flight', acknowledged({ devices: 10 }, true), [rabbit(2, 6)]],
    ['consumed-100x20', 'With a consumer, 100 devices, 20 in flight', acknowledged({}, true), [rabbit(6, 9)]],
    ['consumed-amqp', 'With a consumer, 1 AMQP publisher, 1 in flight', acknowledged({ ...AMQP, devices: 1, inFlight: 1 }, true), [rabbit(2, 3)]],
    ['stored-1x1', 'No consumer, 1 device, 1 in flight', acknowledged({ devices: 1, inFlight: 1 }, false), [quorum(0.95, 1.1)]],
    ['stored-20x1', 'No consumer, 20 devices, 1 in flight', acknowledged({ devices: 20, inFlight: 1 }, false), [quorum(1.2, 2)]],
    ['stored-10x20', 'No consumer, 10 devices, 20 in flight', acknowledged({ devices: 10 }, false), [quorum(1.5, 2.5)]],
    ['stored-amqp', 'No consumer, 1 AMQP publisher, 1 in flight', acknowledged({ ...AMQP, devices: 1, inFlight: 1 }, false), [quorum(0.95, 1.1)]],
    ['wear-consumed', 'Wear at 100 msg/s, with a consumer', acknowledged({ devices: 10, perSecond: 100 }, true), [under('writtenKiB', 10)]],
    ['wear-stored', 'Wear at 100 msg/s, with no consumer', acknowledged({ devices: 10, perSecond: 100 }, false), [under('writtenKiB', 10)]],
  ],
  // It starts a Mosquitto of its own. The goal is for --slow-disk 2.
  bridge: [
    ['bridge-in', 'A bridge takes in 200,000, beside a bare subscriber', bridgeIntake(200_000), [keeps('rate', 'bareRate', 0.8)]],
  ],
  huge: [
    ['backlog-20m', '20 million queued', drainAfterKill(20e6), BACKLOG_GOALS],
    ['priority-20m', '20 million in a priority queue', drainAfterKill(20e6, PRIORITIES, JSON_RULE), BACKLOG_GOALS],
  ],
  upstream: [
    ['upstream-drain', 'Outbox to RabbitMQ, beside bare amqplib', upstreamDrain(150_000), [{ ...RABBITMQ, floor: 0.9 }]],
    ['upstream-burst', 'A burst of 150,000 on its way to RabbitMQ', upstreamBurst(150_000), [{ ...versus('rabbitmq', 'fillRate'), floor: 2 }]],
  ],
  gateways: [
    ['gateways-1', 'A lone gateway with a gatewayId', gatewayGroup(1), []],
    ['gateways-2', 'A group of two gateways', gatewayGroup(2), [HALF_OF_LONE]],
    ['gateways-3', 'A group of three gateways', gatewayGroup(3), [HALF_OF_LONE]],
    ['gateways-4', 'A group of four gateways', gatewayGroup(4), [HALF_OF_LONE]],
  ],
};

export const WORKLOADS: readonly Workload[] = Object.entries(GROUPS).flatMap(([group, rows]) =>
  rows.map(([name, title, run, goals, scheme]) => ({
    name,
    group,
    title,
    run,
    goals,
    slowDisk: ['disk', 'bridge'].includes(group) ? 2 : 0,
    ...(scheme && { scheme }),
  })),
);

/** The named workloads and groups, with the workloads that they are held against. */
export function selectWorkloads(names: readonly string[]): Workload[] {
  const chosen = names.flatMap((wanted) => {
    const found = WORKLOADS.filter(({ name, group }) => [name, group, 'all'].includes(wanted));
    if (found.length === 0) throw new Error(`there is no workload or group "${wanted}": see --list`);
    return found;
  });
  const baselines = chosen.flatMap(({ goals }) =>
    goals.map(({ against }) => 'workload' in against && against.workload),
  );
  return WORKLOADS.filter((workload) => chosen.includes(workload) || baselines.includes(workload.name));
}
