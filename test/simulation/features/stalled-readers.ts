// Subscribers stop reading until the process's budget is spent. They pay, and the one that reads does not.

import { Violation } from '../model.js';

export const odds = 0.08;

export function setUp(world, random) {
  const { config, model } = world;
  config.limits.memoryBytes = 1_500_000;
  const viewer = (name, options) => {
    const destination = model.destination(name, { losesAt: 'upset', maySetAside: true });
    return world.device(name, { destination, keepalive: 0, ...options }).subscribe('video', 1);
  };
  const stalled = Array.from({ length: random.between(1, 3) }, (_, index) =>
    viewer(`stalled-${index}`, { mayBeDismissed: true }),
  );
  const viewers = [viewer('viewer'), ...stalled];
  world.at(0, () => {
    for (const { socket } of stalled) socket?.pause();
  });
  const camera = world.device('camera');
  for (let frame = 1; frame <= 36; frame++) {
    world.at(frame * 200, () => {
      // A burst of frames that had waited would be too much for the link of the one that reads, too.
      if (!camera.isIdle) return;
      const where = (isSubscribed) =>
        viewers.filter((one) => one.isSubscribed === isSubscribed).map(({ destination }) => destination);
      camera.publish('video', model.message({ to: where(true), mayReach: where(false), size: 60_000 }));
    });
  }
  world.steps.check.push(() => {
    const hits = world.counted(({ limitHits }) => limitHits.memoryBytes);
    if (hits === 0 && !world.hasFaults && !config.limits.publishRate) {
      throw new Violation('bound: subscribers that do not read hold more than memoryBytes');
    }
  });
}
