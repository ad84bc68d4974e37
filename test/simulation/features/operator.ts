// An operator looks at everything, which must change nothing, and kicks a device, which must lose nothing by it.

export const odds = 0.2;

const LOOKS = ['snapshot', 'paths', 'consumers', 'devices', 'retained', 'replay/rejected', 'replay/unrouted'];

export function setUp(world, random) {
  const { config, gateway, model } = world;
  config.exchanges.watched = { type: 'fanout' };
  config.rules.push({ name: 'watched', topic: 'watched', exchange: 'watched' });
  const queue = world.queue('watched', { bindings: [{ exchange: 'watched' }] });
  const device = world.device('suspect', { isPersistent: true, mayBeDismissed: true });
  world.sometimes(random, random.between(10, 30), () => {
    device.publish('watched', model.message({ to: [queue] }), { qos: random.pick([1, 2]) });
  });
  world.sometimes(random, random.between(1, 4), () => {
    world.note('an operator kicks suspect', device);
    return gateway.ask('/api/devices/suspect/kick', {});
  });
  world.sometimes(random, random.between(3, 10), async () => {
    const name = random.pick(Object.keys(config.queues));
    await gateway.ask(`/api/${random.pick([...LOOKS, `queues/${name}/messages?last=true`])}`);
    await gateway.ask('/api/explain', { topic: 'watched' });
  });
}
