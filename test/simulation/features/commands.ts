// A backend sends commands, some with a time to live, to one device, to all, or to one that does not exist. The devices
// come and go. What fails is set aside or dead-lettered, and the dead letters may lead back to the same queue.

import { comeAndGo } from './subscribers.js';

export const odds = 0.45;

export function setUp(world, random) {
  const { config, model } = world;
  // On an upstream, a command's age is read from a timestamp, which takes clocks that are in step.
  const local = !world.isUpstreamSteady || world.has('clock-steps') || random.chance(0.3);
  const circles = random.chance(0.2);
  config.exchanges.commands = { type: 'topic', local };
  config.queues.commands = { local, bindings: [{ exchange: 'commands', key: 'cmd.#' }] };
  if (circles && local) config.queues.commands.deadLetterExchange = 'commands';
  config.downlink.push({ name: 'commands', queue: 'commands', qos: random.pick([1, 1, 2]) });

  const devices = Array.from({ length: random.between(1, 4) }, (_, index) => {
    const destination = model.destination(`door-${index}`, { maySetAside: true });
    // Until the upstream notices a cut link, it goes on giving commands to it, and later ones overtake them.
    destination.isOrdered = local || !world.has('cut-links');
    // The upstream drops a command that expires there.
    if (!local) destination.dropped = () => world.counted(({ queues }) => queues.commands?.expired);
    const device = world.device(destination.name, {
      isPersistent: true,
      destination,
      receiveMaximum: random.pick([2, undefined]),
    });
    device.subscribe(`cmd/${device.name}`, 2).subscribe('cmd/all', 2);
    comeAndGo(world, random, device);
    return device;
  });

  const publisher = world.publisher('commands', local ? world.gateway : world.upstream);
  world.sometimes(random, random.between(3, 20), () => {
    const target = random.pick([...devices, ...devices, { name: 'all' }, { name: 'all' }, { name: 'nobody' }]);
    const to = devices
      .filter((device) => device === target || target.name === 'all')
      .map(({ destination }) => destination);
    const ttlMs = random.pick([200, 1500, 3_600_000, Infinity]);
    const message = model.message({ to, ttlMs, size: random.chance(0.05) ? 70_000 : 0, mayVanish: !local });
    const lifetime = ttlMs < Infinity ? { expiration: ttlMs, headers: { timestamp_in_ms: Date.now() } } : {};
    publisher.publish(`cmd.${target.name}`, message, lifetime);
    world.steps.check.push(() => {
      // One that expired in its queue was given to no session, so its one record stands for all of them.
      const neverLeft = message.setAside.some((headers) => headers['causeway-reason'] === 'expired');
      if (neverLeft && message.arrivals.length === 0) message.to = to.slice(0, 1);
    });
  });
}
