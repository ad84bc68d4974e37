// Publishes with a tiny body and 50 KB of user properties wait in a session, whose bound counts all of each.

import { Violation } from '../model.js';

export const odds = 0.06;

const FILLER = 'x'.repeat(50_000);
const ROOM = 20;

export function setUp(world, random) {
  const { config, gateway, model } = world;
  config.limits.offlineBytes = ROOM * FILLER.length;
  const destination = model.destination('sleeper', { maySetAside: true });
  const sleeper = world.device('sleeper', { version: 5, isPersistent: true, destination }).subscribe('heavy', 1);
  world.at(0, () => sleeper.leave());
  const device = world.device('heavy', { version: 5 });
  const properties = { userProperties: { filler: FILLER } };
  world.sometimes(random, ROOM + 6, () =>
    device.publish('heavy', model.message({ to: [destination] }), { properties }),
  );
  world.at(7900, async () => {
    const queued = (await gateway.ask('/api/devices?search=sleeper'))?.items[0]?.queued;
    if (queued > ROOM + 1) throw new Violation(`bound: the session of sleeper holds ${queued}`);
  });
}
