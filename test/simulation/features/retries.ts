// A consumer requeues some messages a few times, and others for ever. Each must wait out its delay, and a poison
// message must end as a dead letter, or set aside.

import { Violation } from '../model.js';

export const odds = 0.3;

export function setUp(world, random) {
  const { config, model, time } = world;
  const delay = random.pick([20, 300, 1500]);
  const deliveryLimit = random.between(0, 3);
  const settings = {
    local: true,
    retry: { delay, maxDelay: 2 * delay },
    deliveryLimit,
    bindings: [{ exchange: 'jobs' }],
  };
  const destination = model.destination('jobs');
  if (random.chance(0.5)) settings.deadLetterExchange = world.deadLetters(destination, true);
  else destination.maySetAside = world.mayFailAgain = true;
  config.exchanges.jobs = { type: 'fanout', local: true };

  const failures = new Map();
  const lastFailure = new Map();
  const judge = ({ content, properties }) => {
    const message = model.find(content);
    const count = properties.headers?.['x-delivery-count'] ?? 0;
    const last = lastFailure.get(message);
    if (count > deliveryLimit) world.fail(new Violation(`bound: ${message} is over its delivery limit`, [message]));
    if (last && count > last.count && time.now + 2 < last.at + Math.min(count, 2) * delay && !isUpsetSince(last.at)) {
      world.fail(new Violation(`order: ${message} came again before its retry delay was over`, [message]));
    }
    if (count >= failures.get(message)) return 'ack';
    lastFailure.set(message, { count, at: time.now });
    return 'requeue';
  };
  const isUpsetSince = (at: number) => [...model.crashes, ...destination.upsets].some((upset) => upset >= at - 100);
  world.queue('jobs', settings, { destination, judge });

  const publisher = world.publisher('jobs');
  world.sometimes(random, random.between(3, 15), () => {
    const message = model.message({ to: [destination] });
    failures.set(message, random.pick([0, 1, 2, Infinity]));
    publisher.publish('', message);
  });
}
