// A device keeps its state in retained messages. A subscriber that comes at the end gets the latest of each topic.

import { Violation } from '../model.js';

export const odds = 0.2;

export function setUp(world, random) {
  const { model } = world;
  const latest = new Map();
  const device = world.device('thermostat', { isPersistent: true });
  const qos = random.pick([1, 2]);
  world.sometimes(random, random.between(2, 12), () => {
    const topic = `state/${random.below(3)}`;
    latest.set(topic, model.message({ mayVanish: true, size: random.chance(0.1) ? 70_000 : 0 }));
    device.publish(topic, latest.get(topic), { qos, retain: true });
  });

  const seen = new Map();
  const onMessage = ({ topic, payload }) => payload.length > 0 && seen.set(topic, model.find(payload));
  world.steps.drained.push(
    () => world.device('panel', { onMessage }).subscribe('state/#', 1).connect(),
    () => {
      for (const [topic, message] of latest) {
        if (seen.get(topic) !== message) {
          throw new Violation(`lost: ${topic} retains ${seen.get(topic)}, and not ${message}`, [
            message,
            seen.get(topic),
          ]);
        }
        device.publish(topic, model.message({ mayVanish: true, isEmpty: true }), { retain: true });
      }
    },
  );
}
