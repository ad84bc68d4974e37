// Workers share a subscription. Some stop acknowledging, and then die.

import { comeAndGo } from './subscribers.js';

export const odds = 0.25;

export function setUp(world, random) {
  const { model } = world;
  const areClean = random.chance(0.6);
  const group = model.destination('the workers', {
    isOrdered: false,
    maySetAside: true,
    losesAt: areClean ? 'crash' : undefined,
  });
  group.dropped = () => world.counted(({ limitHits }) => limitHits.offlineMessages);
  for (let index = random.between(2, 3); index > 0; index--) {
    const worker = world.device(`worker-${index}`, { isPersistent: !areClean, destination: group });
    comeAndGo(world, random, worker.subscribe('$share/workers/jobs/#', 1));
    if (random.chance(0.4)) {
      const ms = random.below(4000);
      world.at(ms, () => worker.stall());
      world.at(ms + random.below(4000), () => worker.leave('vanish'));
    }
  }
  const device = world.device('dispatcher');
  world.sometimes(random, random.between(5, 30), () => device.publish('jobs/new', model.message({ to: [group] })));
}
