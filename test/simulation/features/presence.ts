// A consumer follows who is online. Its queue may be full, in which case each event is dead-lettered or set aside.

import { Violation } from '../model.js';
import { comeAndGo } from './subscribers.js';

export const odds = 0.3;

export function setUp(world, random) {
  const { config } = world;
  const local = !world.isUpstreamSteady || random.chance(0.5);
  config.exchanges.presence = { type: 'fanout', local };
  config.presence = { exchange: 'presence' };
  const bindings = [{ exchange: 'presence' }];
  const eventOf = ({ content, properties }) => ({ ...JSON.parse(content), id: properties.messageId });

  const seen = new Set();
  const latest = new Map();
  config.queues.presence = { local, bindings, singleActiveConsumer: true };
  world.consume('presence', {
    onAck(delivery) {
      const { id, clientId, event, reason } = eventOf(delivery);
      if (seen.has(id)) return;
      seen.add(id);
      const device = world.clients.find(({ name }) => name === clientId);
      world.note(`presence: ${clientId} is ${event} (${reason})`, device);
      if ((latest.get(clientId) ?? 'offline') === event)
        throw new Violation(`presence: ${clientId} is ${event} twice`, [device]);
      latest.set(clientId, event);
    },
  });
  for (let index = random.between(1, 3); index > 0; index--) {
    const device = world.device(`visitor-${index}`, {
      isPersistent: random.chance(0.3),
      comesBack: random.chance(0.5),
    });
    comeAndGo(world, random, device);
    world.sometimes(random, random.between(0, 4), () => {
      device.leave();
      world.time.after(70, () => world.isCalm || device.connect());
      world.time.after(random.pick([75, 110, 2000]), () => world.isCalm || device.leave('vanish'));
    });
  }
  world.steps.drained.push(async () => {
    const wrong = () =>
      world.clients.find(
        ({ name, isOnline, version, host }) =>
          version && host === world.gateway && isOnline !== (latest.get(name) === 'online'),
      );
    await world
      .until('presence is true', () => !wrong())
      .catch(() => {
        throw new Violation(`presence: the last word on ${wrong().name} is ${latest.get(wrong().name)}`, [wrong()]);
      });
  });

  if (local && random.chance(0.4)) {
    const dead = new Set();
    config.exchanges['presence.dead'] = { type: 'fanout', local };
    config.queues['presence.dead'] = { local, bindings: [{ exchange: 'presence.dead' }] };
    config.queues['presence.full'] = {
      local,
      bindings,
      maxLength: 1,
      overflow: 'reject-publish-dlx',
      deadLetterExchange: 'presence.dead',
    };
    world.consume('presence.full', { isLate: true });
    world.consume('presence.dead', { onAck: (delivery) => dead.add(eventOf(delivery).id) });
    world.claimants.push((delivery) => {
      if (dead.has(delivery.properties.messageId))
        throw new Violation('repeated: a presence event is dead-lettered and set aside');
    });
  }
}
