// Devices with a will connect once, and then vanish, say goodbye or stay. A will comes once, and never after a goodbye.

import { STORM_MS } from '../world.js';

export const odds = 0.2;

export function setUp(world, random) {
  const { config, model } = world;
  config.exchanges.wills = { type: 'fanout' };
  config.rules.push({ name: 'wills', topic: 'will/+', exchange: 'wills' });
  const destination = world.queue('wills', { bindings: [{ exchange: 'wills' }] });
  for (let index = random.between(1, 3); index > 0; index--) {
    const message = model.message({ to: [destination] });
    const properties = { willDelayInterval: random.pick([0, 0, 1]) };
    const will = { topic: `will/${index}`, payload: message.body, qos: random.pick([1, 2]), properties };
    const isPersistent = random.chance(0.5);
    const device = world.device(`mortal-${index}`, { will, isPersistent, comesBack: false });
    const how = random.pick(['vanish', 'vanish', 'disconnect']);
    world.steps.start.push(() => model.sent(message, device.name));
    world.at(random.below(STORM_MS), () => {
      // The CONNACK is the promise. A goodbye may be lost to a fault.
      if (how === 'vanish' && device.isOnline) model.acknowledged(message);
      if (how === 'disconnect' && !world.hasFaults) message.to = [];
      // Each connection has a will of its own.
      message.sends = device.connections;
      device.leave(how);
    });
  }
  world.steps.drained.push(() => world.time.sleep(3000));
}
