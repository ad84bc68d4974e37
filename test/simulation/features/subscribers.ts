// Devices publish to MQTT subscribers, whose sessions are persistent or clean, and who leave, return and stall.

import { Violation } from '../model.js';

export const odds = 0.45;

export function setUp(world, random) {
  const { config, model } = world;
  if (random.chance(0.2)) config.limits.offlineMessages = random.between(3, 10);
  const subscribers = Array.from({ length: random.between(1, 3) }, (_, index) => {
    const isPersistent = random.chance(0.7);
    const destination = model.destination(`reader-${index}`, {
      maySetAside: true,
      losesAt: isPersistent ? undefined : 'upset',
    });
    destination.dropped = () => world.counted(({ limitHits }) => limitHits.offlineMessages);
    const device = world.device(destination.name, {
      isPersistent,
      destination,
      receiveMaximum: random.pick([1, 4, undefined]),
    });
    device.subscribe('news/#', random.pick([1, 2]));
    comeAndGo(world, random, device);
    return device;
  });
  world.steps.start.push(() => {
    for (const { destination } of subscribers)
      destination.maySetAside = 'offlineMessages' in config.limits || !!destination.losesAt;
  });
  const archive = random.chance(0.3) ? [archiveQueue(world)] : [];

  for (let index = random.between(1, 2); index > 0; index--) {
    const device = world.device(`writer-${index}`, { isPersistent: random.chance(0.6) });
    // MQTT keeps order only within one QoS.
    const qos = random.pick([1, 2]);
    world.sometimes(random, random.between(3, 20), () => {
      const where = (isSubscribed) =>
        subscribers.filter((one) => one.isSubscribed === isSubscribed).map((one) => one.destination);
      const size = random.chance(0.05) ? random.pick([20_000, 100_000]) : 0;
      device.publish(
        `news/${device.name}`,
        model.message({ to: [...where(true), ...archive], mayReach: where(false), size }),
        { qos },
      );
    });
  }

  world.sometimes(random, 1, async () => {
    const over = (await world.gateway.ask('/api/devices'))?.items.find(
      ({ clientId, queued }) =>
        queued > config.limits.offlineMessages && subscribers.some((one) => one.name === clientId && one.isPersistent),
    );
    if (over) throw new Violation(`bound: the session of ${over.clientId} holds ${over.queued}`);
  });
}

/** The device leaves or stalls a few times, for a moment or until the end. */
export function comeAndGo(world, random, device) {
  world.sometimes(random, random.between(0, 3), () => {
    const how = random.pick(['disconnect', 'vanish', 'stall']);
    if (how === 'stall') device.stall();
    else device.leave(how);
    world.time.after(random.pick([70, 500, 3000, 8000]), () => {
      if (world.isCalm) return;
      device.recover();
      device.connect();
    });
  });
}

function archiveQueue(world) {
  world.config.exchanges.news = { type: 'fanout' };
  world.config.rules.push({ name: 'news', topic: 'news/#', exchange: 'news' });
  return world.queue('news', { bindings: [{ exchange: 'news' }] });
}
