// Every device is held to `publishRate`. One with a short keepalive sends a burst at QoS 0, says goodbye and closes.

import { STORM_MS } from '../world.js';

export const odds = 0.12;

export function setUp(world, random) {
  const { config, model } = world;
  const rate = 25;
  config.limits.publishRate = rate;
  config.exchanges.bursts = { type: 'fanout' };
  config.rules.push({ name: 'bursts', topic: 'burst', exchange: 'bursts' });
  const destination = world.queue('bursts', { bindings: [{ exchange: 'bursts' }] });
  const device = world.device('burster', { keepalive: 1, comesBack: false, mayBeDismissed: world.has('cut-links') });
  const canLoseIt = world.has('crashes', 'restarts', 'cut-links', 'full-disk', 'failing-disk', 'crowded-disk');
  const size = random.pick([0, 500]);
  world.at(random.below(STORM_MS / 2), () => {
    for (let count = random.between(2, 4) * rate; count > 0; count--) {
      const message = model.message({ to: [destination], size });
      device.publish('burst', message, { qos: 0 });
      if (!canLoseIt) model.acknowledged(message);
    }
    device.leave();
  });
}
