// The disk loses all that it had flushed. No gateway can pass this, so it is never drawn: it shows that the model can fail.

import { STORM_MS } from '../world.js';

export const odds = 0;

export function setUp(world) {
  const { gateway } = world;
  world.at(STORM_MS, () => {
    world.note('the power is cut, and the disk is wiped');
    gateway.kill('cutPower');
    gateway.disk.wipe();
    gateway.start();
  });
}
