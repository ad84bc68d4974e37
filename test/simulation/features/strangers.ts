// Devices connect under a fresh id each time, with Clean Session off. `sessionExpiry` ends what they leave behind.

import { Violation } from '../model.js';
import { STORM_MS } from '../world.js';

export const odds = 0.1;

/** Longer than any other device stays away. */
const EXPIRY_MS = 4 * STORM_MS;

export function setUp(world, random) {
  const { config, gateway, time } = world;
  config.limits.sessionExpiry = `${EXPIRY_MS}ms`;
  let count = 0;
  world.sometimes(random, random.between(3, 12), () => {
    const stranger = world.device(`stranger-${count++}`, { version: 4, isPersistent: true, comesBack: false });
    stranger.subscribe(`own/${stranger.name}`, 1).connect();
    time.after(random.pick([1, 100]), () => stranger.leave(random.pick(['disconnect', 'vanish'])));
  });
  world.steps.drained.push(async () => {
    await time.sleep(EXPIRY_MS + 1000);
    const { total } = await gateway.ask('/api/devices?search=stranger-');
    if (total > 0) throw new Violation(`bound: ${total} sessions outlive sessionExpiry`);
  });
}
