// A device sends MQTT 5 requests, a backend answers each on its `reply_to`, and the device gets the answers.

import { Violation } from '../model.js';
import { comeAndGo } from './subscribers.js';

export const odds = 0.2;

export function setUp(world, random) {
  const { config, model } = world;
  // The reply queue moves with the upstream, so an answer cannot follow a change of it.
  if (world.upstream && !world.isUpstreamSteady) return;
  config.exchanges.rpc = { type: 'fanout' };
  config.rules.push({ name: 'rpc', topic: 'rpc', exchange: 'rpc' });
  const destination = model.destination('caller', { isOrdered: false, maySetAside: true });
  const device = world.device('caller', { version: 5, isPersistent: true, destination }).subscribe('rpc/answers/#', 1);
  comeAndGo(world, random, device);

  const correlations = new Map();
  const report = device.onMessage.bind(device);
  device.onMessage = (packet, writtenAt) => {
    const answer = model.find(packet.payload);
    if (!packet.properties?.correlationData?.equals(correlations.get(answer))) {
      throw new Violation(`astray: ${answer} has the Correlation Data of another request`, [answer]);
    }
    report(packet, writtenAt);
  };

  const server = world.publisher('', world.upstream ?? world.gateway);
  const inspect = (request, { replyTo, correlationId }) => {
    const answer = model.message({ to: [destination] });
    correlations.set(answer, correlations.get(request));
    server.publish(replyTo, answer, { correlationId });
  };
  const queue = world.queue('rpc', { bindings: [{ exchange: 'rpc' }] }, { inspect });
  world.sometimes(random, random.between(2, 10), () => {
    const request = model.message({ to: [queue] });
    // Text passes through, bytes travel in the token, and what is too long for the token is stored.
    const correlationData = Buffer.alloc(
      random.pick([8, 300]),
      random.pick([`${request.id} `, 0x80 + (request.id % 100)]),
    );
    correlations.set(request, correlationData);
    device.publish('rpc', request, { properties: { responseTopic: 'rpc/answers/1', correlationData } });
  });
}
