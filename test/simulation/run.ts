import { readdirSync } from 'node:fs';
import { Consumer } from './clients/backend.js';
import { randomFor } from './machine/random.js';
import { Violation } from './model.js';
import { World } from './world.js';

const SET_ASIDE_QUEUES = ['causeway.rejected', 'causeway.unrouted'];

/** Every file in `features` and `faults`, by name. Each exports `odds`, its share of the seeds, and `setUp`. */
export const PARTS = new Map();
for (const folder of ['features', 'faults']) {
  for (const file of readdirSync(new URL(folder, import.meta.url)).sort()) {
    PARTS.set(file.replace('.js', ''), { ...(await import(`./${folder}/${file}`)), isFault: folder === 'faults' });
  }
}

let current: World | undefined;
for (const event of ['uncaughtException', 'unhandledRejection']) {
  process.on(event, (error) => {
    if (!current) throw error;
    current.fail(error);
  });
}

/** Each part draws from a stream of its own, so that a new file or choice leaves the others' seeds as they were. */
export function partsOf(seed: number): Set<string> {
  // With no fault to excuse anything, the model is at its strictest.
  const hasFaults = randomFor(`${seed} faults`).chance(0.8);
  const isDrawn = (name, { odds, isFault }) => randomFor(`${seed} ${name}?`).chance(odds) && (hasFaults || !isFault);
  return new Set([...PARTS].filter(([name, part]) => isDrawn(name, part)).map(([name]) => name));
}

/** Resolves to the world as it ended, with its `failure` if there is one. */
export async function simulate(seed: number, parts: ReadonlySet<string>): Promise<World> {
  const world = new World(seed, parts);
  let isOver = false;
  current = world;
  live(world).then(() => (isOver = true), world.fail.bind(world));
  await world.time.run(() => isOver || world.failure, world.fail.bind(world));
  current = undefined;
  return world;
}

async function live(world: World): Promise<void> {
  const chosen = [...PARTS].filter(([name]) => world.has(name));
  world.hasFaults = chosen.some(([, { isFault }]) => isFault);
  for (const [name, { setUp }] of chosen.sort(([, a], [, b]) => Number(b.isFirst ?? 0) - Number(a.isFirst ?? 0))) {
    setUp(world, randomFor(`${world.seed} ${name}`));
  }
  await world.storm();

  world.note('the faults stop');
  world.isCalm = true;
  for (const step of world.steps.calm) step();
  await world.until('the disk has recovered', () => !world.gateway.hadTroubleSince(world.time.now));
  await drain(world);
  for (const step of world.steps.drained) {
    await step();
    await drain(world);
  }
  world.model.drainedAt = world.time.now;
  await world.time.sleep(1);
  await takeSetAside(world);
  await checkOrphans(world);
  for (const client of world.clients) client.leave();
  for (const host of world.hosts) await inTime(world, `${host.name} stops`, host.stop());

  for (const step of world.steps.check) await step();
  world.model.check();
}

function inTime(world: World, what: string, work: Promise<unknown>): Promise<void> {
  let isDone = false;
  work.then(() => (isDone = true), world.fail.bind(world));
  return world.until(what, () => isDone);
}

/** Until every client has its answers, and no queue or session of a connected client holds a message, twice running. */
async function drain(world: World): Promise<void> {
  let holding: string | undefined;
  let calmLooks = 0;
  const look = async () => {
    holding = world.clients.find(({ isIdle }) => !isIdle)?.name;
    for (const host of world.hosts) holding ??= await firstHolding(host);
    calmLooks = holding ? 0 : calmLooks + 1;
    return calmLooks === 2;
  };
  await world.until('everything drains', look, 500).catch((error) => {
    const subjects = world.clients.filter(({ name }) => name === holding);
    throw new Violation(`${error.message}: ${holding}`, [...subjects, ...world.hosts]);
  });
}

async function firstHolding(host): Promise<string | undefined> {
  const [queues, devices] = await Promise.all([host.ask('/api/queues'), host.ask('/api/devices?state=online')]);
  if (!queues || !devices) return `${host.name} does not answer`;
  const queue = queues.find(
    ({ name, depth, unacked, delayed }) => depth + unacked + delayed > 0 && !SET_ASIDE_QUEUES.includes(name),
  );
  return queue ? `${queue.name} on ${host.name}` : devices.items.find(({ queued }) => queued > 0)?.clientId;
}

/** With every queue and session empty, no record holds the start of a message's body, or its padding. */
async function checkOrphans(world: World): Promise<void> {
  const isOrphan = ([, value]) => value.includes('{"message":') || value.includes(' '.repeat(100));
  const find = () => world.hosts.flatMap(({ disk }) => disk.records).find(isOrphan);
  await world
    .until('the store is empty', () => !find(), 500)
    .catch(() => {
      const [key, value] = find();
      const message = world.model.messages[/{"message":(\d+)/.exec(value.toString('latin1'))?.[1]];
      throw new Violation(`orphan: the record ${key.toString('hex')} holds ${message ?? 'part of a message'}`, [
        message,
      ]);
    });
}

/** Consumes what is set aside, as an operator would. */
async function takeSetAside(world: World): Promise<void> {
  for (const host of world.hosts) {
    for (const { name, depth } of await host.ask('/api/queues')) {
      if (!SET_ASIDE_QUEUES.includes(name) || depth === 0) continue;
      let left = depth;
      const onAck = (delivery) => {
        left--;
        if (world.claimants.some((claim) => claim(delivery))) return;
        const message = world.model.find(delivery.content);
        message.setAside.push(delivery.properties.headers);
        world.note(`${message} is in ${name}: ${delivery.properties.headers['causeway-reason']}`, message);
      };
      const consumer = new Consumer(world, host, name, { onAck });
      world.clients.push(consumer);
      consumer.connect();
      await world.until(`${name} is read`, () => left <= 0);
    }
  }
  await world.time.sleep(100);
}
