// One device sends what its rule rejects, and another sends to a queue that stays full. Only they may be held back, and
// `causeway.rejected` keeps its bound.

import { Violation } from '../model.js';

export const odds = 0.1;

const SIZE = 60_000;
const SHARE_BYTES = 8 * SIZE;

export function setUp(world, random) {
  const { config, model } = world;
  config.limits.rejectedBytes = 10 * SHARE_BYTES;
  config.exchanges.floods = { type: 'fanout', local: true };
  config.rules.push(
    { name: 'babble', topic: 'flood/babble', exchange: 'floods', routingKey: '${payload.missing}' },
    { name: 'torrent', topic: 'flood/torrent', exchange: 'floods' },
  );
  const settings = { local: true, maxLength: 1, overflow: 'reject', bindings: [{ exchange: 'floods' }] };
  const destination = model.destination('floods', { maySetAside: true, isOrdered: false });
  world.queue('floods', settings, { destination, isLate: true });
  world.mayFailAgain = true;

  for (const [name, to] of Object.entries({ babble: [], torrent: [destination] })) {
    // With no keepalive, a close behind unread publishes would show only when reading resumes.
    const device = world.device(name, { keepalive: 5, comesBack: false, mayBeDismissed: true });
    const messages = [];
    world.sometimes(random, random.between(10, 20), () => {
      messages.push(model.message({ to, size: SIZE }));
      device.publish(`flood/${name}`, messages.at(-1), { qos: random.pick([1, 1, 2]) });
    });
    world.steps.calm.push(() => {
      device.leave();
      const taken = messages.filter(({ acknowledgedAt }) => acknowledgedAt !== undefined).length;
      // One message may cross the bound, and one fits the queue.
      if (taken > SHARE_BYTES / SIZE + 2)
        throw new Violation(`bound: ${taken} publishes of ${name} were taken`, messages);
    });
  }
}
