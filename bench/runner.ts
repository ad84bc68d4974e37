import { cpus, release, totalmem, type } from 'node:os';
import { resolve } from 'node:path';
import { connect } from 'amqplib';
import type { Outcome } from './report/results.js';
import { MiB } from './servers/server.js';
import { type Contender, type Settings, settle, Trial } from './trial.js';
import type { Workload } from './workloads.js';

export interface Plan extends Settings {
  readonly workloads: readonly Workload[];
  readonly rounds: number;
  /** Where Causeway writes its CPU profiles. */
  readonly profile?: string | undefined;
}

/** Runs each workload on each contender in turn, so that a slow spell of the machine falls on all alike. */
export async function* runPlan(plan: Plan, interrupt: AbortSignal): AsyncGenerator<Outcome> {
  for (let round = 1; round <= plan.rounds; round++) {
    for (const workload of plan.workloads) {
      for (const contender of contenders(workload, plan)) {
        await Promise.all([...new Set(plan.peers.values())].map(settle));
        if (interrupt.aborted) return;
        const file = `--cpu-prof-name=${workload.name}-${round}.cpuprofile`;
        const profiling = plan.profile ? ['--cpu-prof', `--cpu-prof-dir=${resolve(plan.profile)}`, file] : [];
        const trial = new Trial(contender, plan, profiling);
        interrupt.onabort = () => trial.fail(new Error('interrupted'));
        const result = await trial.run(workload.run).then(
          (figures) => ({ figures }),
          (error: Error) => ({ error: error.message }),
        );
        yield { workload: workload.name, contender, ...result };
      }
    }
  }
}

function contenders({ goals, group, scheme = 'mqtt' }: Workload, { peers }: Plan): Contender[] {
  if (['upstream', 'gateways'].includes(group) && !peers.has('rabbitmq')) return [];
  const named = new Set(goals.flatMap(({ against }) => ('peer' in against ? [against.peer] : [])));
  return ['causeway', ...[...named].filter((name) => peers.get(name)?.listensOn(scheme))];
}

/** The date, the machine and the versions, for the record. */
export async function describeSetting({ peers }: Plan): Promise<string> {
  const parts = [
    new Date().toISOString().slice(0, 10),
    `${cpus().length} × ${cpus()[0]?.model}`,
    `${Math.round(totalmem() / 1024 / MiB)} GiB`,
    `${type()} ${release()}`,
    `Node ${process.versions.node}`,
  ];
  const rabbit = peers.get('rabbitmq');
  if (rabbit) {
    const model = await connect(rabbit.url('amqp'));
    const { product, version } = model.connection.serverProperties;
    parts.push(`${product} ${version}`);
    await model.close();
  }
  const mosquitto = peers.get('mosquitto');
  if (mosquitto) parts.push(await mosquittoVersion(mosquitto.url('mqtt')));
  return parts.join(', ');
}

async function mosquittoVersion(url: string): Promise<string> {
  const client = await (await import('mqtt')).connectAsync(url, { reconnectPeriod: 0 }, false);
  const version = await new Promise<string>((resolve) => {
    setTimeout(resolve, 2000, 'Mosquitto of unknown version').unref();
    client.on('message', (_, payload) => resolve(payload.toString())).subscribe('$SYS/broker/version');
  });
  await client.endAsync();
  return version;
}
