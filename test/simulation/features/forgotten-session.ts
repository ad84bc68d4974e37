// A laptop subscribes and stays away while its session fills. What reaches a queue needs no copy set aside for it.

export const odds = 0.15;

export function setUp(world, random) {
  const { config, model } = world;
  config.limits.offlineMessages ??= 10;
  config.exchanges.chatter = { type: 'fanout' };
  config.rules.push({ name: 'chatter', topic: 'chatter/#', exchange: 'chatter' });
  const queue = world.queue('chatter', { bindings: [{ exchange: 'chatter' }] });
  const destination = model.destination('laptop');
  destination.dropped = () => world.counted(({ limitHits }) => limitHits.offlineMessages);
  const laptop = world.device('laptop', { isPersistent: true, destination }).subscribe('chatter/#', 1);
  world.at(0, () => laptop.leave('vanish'));
  const device = world.device('chatterer');
  world.sometimes(random, random.between(15, 30), () => {
    device.publish('chatter/1', model.message({ to: [queue, destination] }));
  });
}
