// A rule decodes, splits and rebuilds what a device sends at QoS 1, and drops duplicates. So what the device sends again
// after a crash or a lost connection must enter the queue once, as if it were QoS 2.

export const odds = 0.3;

export function setUp(world, random) {
  const { config, model } = world;
  config.exchanges.batches = { type: 'fanout', local: true };
  config.rules.push({
    name: 'batches',
    topic: 'batch/+',
    decode: 'json',
    dedupe: { key: '${payload.message}', within: '1h' },
    forEach: ['${payload}'],
    onChange: { value: '${item.message}' },
    exchange: 'batches',
    body: { message: '${item.message}' },
  });
  const queue = world.queue('batches', { local: true, bindings: [{ exchange: 'batches' }] });
  const device = world.device('batcher', { isPersistent: true });
  world.sometimes(random, random.between(2, 10), () => {
    const message = model.message({ to: [queue] });
    device.publish('batch/1', message, { qos: 1 });
    message.isExactlyOnce = true;
  });
}
