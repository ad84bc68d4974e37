// Clients log in. One has a role of its own, which narrows its topics and slows it, and touches no one else.

import { Violation } from '../model.js';
import { STORM_MS } from '../world.js';

export const odds = 0.1;

const RATE = 5;

export function setUp(world, random) {
  const { config, model } = world;
  config.auth = {
    anonymous: { role: 'all' },
    users: { meter: { password: 'secret', role: 'meter' } },
    roles: {
      all: { publish: ['#'], subscribe: ['#'], amqp: { configure: '.*', write: '.*', read: '.*' }, admin: true },
      meter: { publish: ['metered/${client.username}'], limits: { publishRate: RATE } },
    },
  };
  config.exchanges.metered = { type: 'fanout' };
  config.rules.push({ name: 'metered', topic: 'metered/+', exchange: 'metered' });
  const queue = world.queue('metered', { bindings: [{ exchange: 'metered' }] });
  const meter = world.device('meter', { login: { username: 'meter', password: 'secret' } });
  world.at(random.below(STORM_MS / 2), () => {
    for (let count = 0; count < 3 * RATE; count++) meter.publish('metered/meter', model.message({ to: [queue] }));
    meter.publish('metered/another', model.message({ to: [] }), { qos: 0 });
  });
  world.steps.check.push(() => {
    if (world.counted(({ limitHits }) => limitHits.publishRate) === 0 && !world.hasFaults) {
      throw new Violation("bound: a role's publishRate does not hold");
    }
  });
}
