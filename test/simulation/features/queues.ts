// Devices and a backend publish to queues with priorities, limits, times to live and dead letters. Their consumers
// keep up, lag, requeue, reject, or come only at the end.

import { Violation } from '../model.js';

export const odds = 0.6;

const KINDS = ['reading', 'alarm'];

export function setUp(world, random) {
  const { config, model } = world;
  const local = random.chance(0.3);
  config.exchanges.plant = { type: 'topic', local };
  config.rules.push({ name: 'plant', topic: 'plant/#', exchange: 'plant', priority: '${payload.priority}' });
  const queues = Array.from({ length: random.between(1, 3) }, (_, index) =>
    drawQueue(world, random, `plant-${index}`, local),
  );
  // An upstream nacks a message that one of its queues refuses, and each retry reaches the others again.
  if (world.upstream && !local && queues.some(({ settings }) => settings.overflow === 'reject')) {
    for (const { destination } of queues) Object.assign(destination, { mayRepeat: true, isOrdered: false });
  }

  const compose = () => {
    const kind = random.pick(KINDS);
    const priority = random.pick([0, 0, 3]);
    const to = queues.filter(({ kinds }) => kinds.includes(kind)).map(({ destination }) => destination);
    const size = random.chance(0.03) ? random.pick([20_000, 70_000, 200_000]) : 0;
    return { kind, priority, message: model.message({ to, priority, size, fields: { priority } }) };
  };
  for (let index = random.between(1, 3); index > 0; index--) {
    const device = world.device(`sensor-${index}`, { isPersistent: random.chance(0.6) });
    world.sometimes(random, random.between(3, 20), () => {
      const { kind, message } = compose();
      device.publish(`plant/${device.name}/${kind}`, message, { qos: random.pick([0, 1, 1, 2]) });
    });
  }
  const publisher = world.publisher('plant');
  world.sometimes(random, random.between(0, 12), () => {
    const { kind, priority, message } = compose();
    // A backend's message that reaches no queue is dropped, as on RabbitMQ.
    if (message.to.length > 0) publisher.publish(`plant.backend.${kind}`, message, { priority });
  });
}

function drawQueue(world, random, name: string, local: boolean) {
  const kinds = random.pick([KINDS, KINDS, ['alarm']]);
  const settings = { local, bindings: kinds.map((kind) => ({ exchange: 'plant', key: `plant.*.${kind}` })) };
  const destination = world.model.destination(name);
  const isLate = random.chance(0.25);
  const hasDeadLetters = random.chance(0.5);
  const causes = [];
  if (random.chance(0.4)) settings.maxPriority = 5;
  if (random.chance(0.5)) settings.messageTtl = random.pick([300, 2000, '7d']);
  if (typeof settings.messageTtl === 'number') causes.push('expired');
  if (random.chance(0.4)) {
    settings.maxLength = random.between(1, 6);
    // An upstream's refusal is a nack, and each retry of it would make another dead letter.
    const mayRefuse = local || !world.upstream;
    settings.overflow = random.pick(['drop-oldest', 'reject', mayRefuse ? 'reject-publish-dlx' : 'reject']);
    if (settings.overflow === 'drop-oldest') causes.push('maxlen');
    else destination.maySetAside = settings.overflow === 'reject' || !hasDeadLetters;
    if (settings.overflow === 'reject' && !mayRefuse) world.mayFailAgain = true;
  }

  if (hasDeadLetters) {
    const inspect = (message, { headers }) => {
      const ageMs = world.time.now - message.sentAt;
      if (headers['x-first-death-reason'] === 'expired' && !(ageMs + 2 >= settings.messageTtl)) {
        throw new Violation(`expired: ${message} died in ${name} after only ${Math.round(ageMs)} ms`, [message]);
      }
    };
    settings.deadLetterExchange = world.deadLetters(destination, local, { inspect });
  } else {
    destination.dropped = () =>
      world.counted(({ queues }) => causes.reduce((sum, cause) => sum + (queues[name]?.[cause] ?? 0), 0));
  }

  const verdicts = random.pick([['ack'], ['ack', 'ack', 'requeue', hasDeadLetters ? 'reject' : 'ack']]);
  const prefetch = random.pick([1, 3, 50]);
  world.queue(name, settings, {
    destination,
    isLate,
    prefetch,
    workMs: random.pick([0, 0, 20, 400]),
    judge: () => random.pick(verdicts),
  });
  if (isLate && settings.maxLength && !world.upstream) {
    world.sometimes(random, 2, async () => {
      const depth = (await world.gateway.ask(`/api/queues/${name}`))?.depth;
      if (depth > settings.maxLength && !world.isCalm) throw new Violation(`bound: ${name} holds ${depth}`);
    });
  }
  return { kinds, destination, settings };
}
