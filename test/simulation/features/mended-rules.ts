// Rules reject or miss what a device publishes. An operator mends the file and replays, and each message must then reach
// the queues that it missed and no other, or stay set aside with its present cause.

import { Violation } from '../model.js';

export const odds = 0.3;

export function setUp(world, random) {
  const { config, model, gateway, time } = world;
  const areNamed = random.chance(0.5);
  const rule = (name, more) => ({
    ...(areNamed && { name }),
    topic: 'meter/+',
    exchange: 'meters',
    routingKey: name,
    ...more,
  });
  const queue = (name, options = {}) => {
    const destination = model.destination(`meters.${name}`, options);
    return world.queue(
      destination.name,
      { local: true, bindings: [{ exchange: 'meters', key: name }] },
      { destination },
    );
  };
  config.exchanges.meters = { type: 'direct', local: true };
  const broken = rule('billing', { routingKey: '${payload.firstMissing}' });
  const sound = rule('audit');
  config.rules.push(broken, sound);
  const billing = queue('billing', { maySetAside: true });
  const audit = queue('audit');
  const requests = queue('requests', { maySetAside: true });

  const device = world.device('gas-meter', { version: 5, isPersistent: true });
  world.sometimes(random, random.between(2, 10), () => {
    const qos = random.pick([1, 2]);
    if (random.chance(0.6)) device.publish('meter/1', model.message({ to: [billing, audit] }), { qos });
    else
      device.publish('request/1', model.message({ to: [requests] }), {
        qos,
        properties: { responseTopic: 'answers/1' },
      });
  });

  const isMended = random.chance(0.7);
  const mend = () => {
    broken.routingKey = isMended ? 'billing' : '${payload.secondMissing}';
    if (random.chance(0.5)) {
      const [first, second] = [broken, sound].map((one) => config.rules.indexOf(one));
      Object.assign(config.rules, { [first]: sound, [second]: broken });
    }
    config.rules.push(rule('requests', { topic: 'request/+', when: 'properties.responseTopic == "answers/1"' }));
    world.reload('the rules of the meters');
  };
  if (random.chance(0.5)) world.sometimes(random, 1, mend);
  else world.steps.calm.push(mend);

  world.steps.drained.push(async () => {
    model.reorderings.push(time.now);
    for (const queue of ['rejected', 'unrouted']) {
      world.note(`a replay of ${queue}: ${JSON.stringify(await gateway.ask('/api/replay', { queue }))}`);
    }
    requests.maySetAside = false;
    // A rule with no name cannot be told from another once it has changed.
    billing.maySetAside = !(areNamed && isMended);
  });
  world.steps.check.push(() => {
    const stale = model.messages.find(({ setAside }) =>
      setAside.some((headers) => /firstMissing/.test(headers['causeway-reason'])),
    );
    if (stale) throw new Violation(`replay: ${stale} keeps a cause that is gone`, [stale]);
  });
}
