// The queues of all other features live on an upstream, which a second gateway plays. It has outages, and reloads add
// and remove the block, also where a queue is behind an alternate exchange or a local one.

export const odds = 0.25;

/** The others must know of it as they set up. */
export const isFirst = true;

export function setUp(world, random) {
  const { config, gateway, model, network, time } = world;
  world.upstream = world.host('upstream', { rules: [] });
  const block = { urls: [world.upstream.url('amqp', gateway)], heartbeat: '2s' };
  const toggles = random.pick([0, 0, 1, 2]);
  world.isUpstreamSteady = toggles === 0;
  if (toggles === 0 || random.chance(0.7)) config.upstream = block;
  world.sometimes(random, toggles, () => {
    if (config.upstream) delete config.upstream;
    else config.upstream = block;
    model.reorderings.push(time.now);
    world.reload(config.upstream ? 'upstream added' : 'upstream removed');
  });

  const isolate = () => {
    world.note('the upstream is out of reach');
    network.isolated.add(gateway.name);
    for (const socket of network.sockets) if (socket.owner === gateway.name && socket.peer?.owner) socket.cut();
  };
  const outage = random.pick(['none', 'none', 'from the start', 'later']);
  if (outage === 'from the start') network.isolated.add(gateway.name);
  if (outage === 'later') world.sometimes(random, 1, isolate);
  world.steps.calm.push(() => network.isolated.clear());

  const shape = random.pick(['direct', 'alternate', 'local']);
  config.exchanges.site = { type: 'topic', ...(shape === 'alternate' && { alternateExchange: 'behind' }) };
  if (shape === 'alternate') config.exchanges.behind = { type: 'fanout' };
  if (shape === 'local')
    config.exchanges.behind = { type: 'fanout', local: true, bindings: [{ exchange: 'site', key: '#' }] };
  config.rules.push({ name: 'site', topic: 'site/#', exchange: 'site' });
  const binding = shape === 'direct' ? { exchange: 'site', key: '#' } : { exchange: 'behind' };
  const destination = world.queue('site', { bindings: [binding] });
  const device = world.device('site-device', { isPersistent: true });
  world.sometimes(random, random.between(3, 15), () => {
    // What only a local exchange takes is still sent up, and is kept when it is returned.
    const message = model.message({ to: [destination], spareCopies: Number(shape === 'local') });
    device.publish('site/reading', message, { qos: random.pick([1, 2]) });
  });
}
