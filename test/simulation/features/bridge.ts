// A second gateway plays a remote broker. Its messages come in through a bridge, and commands go out through it, to a
// topic that the bridge also subscribes to. The link between them is cut now and then.

import 'mqtt';
import { Consumer } from '../clients/backend.js';

export const odds = 0.2;

export function setUp(world, random) {
  const { config, gateway, model, network } = world;
  const remote = world.host('remote', {
    exchanges: { field: { type: 'fanout' } },
    queues: {
      field: { bindings: [{ exchange: 'field' }] },
      obeyed: { bindings: [{ exchange: 'amq.topic', key: '#' }] },
    },
    downlink: [{ queue: 'field', topic: 'far/reading' }],
  });
  const version = random.pick(['5', '3.1.1']);
  config.bridges = { far: { url: remote.url('mqtt', gateway), version, subscribe: ['far/#'], keepalive: '2s' } };
  config.exchanges.far = { type: 'fanout', local: true };
  config.exchanges.orders = { type: 'fanout', local: true };
  config.queues.orders = { local: true, bindings: [{ exchange: 'orders' }] };
  config.rules.push({ name: 'far', from: 'far', topic: 'far/#', exchange: 'far' });
  config.downlink.push({ name: 'orders', queue: 'orders', to: 'far', topic: 'far/order' });

  const readings = world.queue('far', { local: true, bindings: [{ exchange: 'far' }] });
  const orders = model.destination('obeyed');
  const onAck = ({ content, fields }) =>
    model.arrived(model.find(content), orders, { isRedelivered: fields.redelivered });
  const consumer = new Consumer(world, remote, 'obeyed', { destination: orders, onAck });
  world.clients.push(consumer, {
    name: 'the bridge',
    leave() {},
    get isIdle() {
      return gateway.state !== 'up' || [...network.sockets].some(isOfBridge);
    },
  });
  world.steps.start.push(() => consumer.connect());
  const isSubscribed = async () => (await remote.ask('/api/devices'))?.items[0]?.subscriptions;

  const [field, backend] = [world.publisher('field', remote), world.publisher('orders')];
  world.sometimes(random, random.between(3, 20), async () => {
    if (await isSubscribed()) field.publish('', model.message({ to: [readings] }));
  });
  // An echo is known by a stored digest, which a crash takes if the disk could not be written.
  const mayEcho = version !== '5' && world.has('crashes') && world.has('failing-disk', 'full-disk', 'crowded-disk');
  const mayReach = mayEcho ? [readings] : [];
  world.sometimes(random, random.between(3, 20), () => backend.publish('', model.message({ to: [orders], mayReach })));
  const isOfBridge = (socket) => socket.owner === gateway.name && socket.peer?.owner === remote.name;
  world.sometimes(random, random.pick([0, 1, 3]), () => {
    world.note('the link of the bridge is cut');
    for (const socket of network.sockets) if (isOfBridge(socket)) socket.cut();
  });
}
