// Two or three further gateways form a group around an upstream of their own. Devices with persistent sessions move
// among them under commands, and in some seeds the gateways are killed and their links are cut.

export const odds = 0.05;

export function setUp(world, random) {
  const { model, network, time } = world;
  const hub = world.host('hub', { rules: [] });
  const members = ['a', 'b', 'c'].slice(0, random.between(2, 3)).map((gatewayId) => {
    const member = world.host(`member-${gatewayId}`, {
      exchanges: { orders: { type: 'topic' } },
      queues: { orders: { bindings: [{ exchange: 'orders', key: '#' }] } },
      downlink: [{ queue: 'orders', qos: 1 }],
    });
    member.config.upstream = { urls: [hub.url('amqp', member)], heartbeat: '2s', gatewayId };
    return member;
  });
  const hasMet = async () => {
    const statuses = await Promise.all(members.map((member) => member.ask('/api/status')));
    return statuses.every((status) => status?.group.peers.length === members.length - 1);
  };
  world.steps.start.push(() => world.until('the gateways have met', hasMet));

  const hasOutages = random.chance(0.5);
  const isRough = hasOutages || world.has('cut-links');
  const devices = Array.from({ length: random.between(1, 3) }, (_, index) => {
    const destination = model.destination(`rover-${index}`);
    destination.isOrdered = !isRough;
    const device = world.device(destination.name, {
      isPersistent: true,
      destination,
      host: members[0],
      mayLoseSession: isRough,
      mayBeDismissed: isRough,
    });
    device.subscribe(`order/${device.name}`, 1).subscribe('order/all', 1);
    world.sometimes(random, random.between(1, random.pick([6, 30])), () => {
      device.leave(random.pick(['disconnect', 'vanish']));
      device.host = random.pick(members);
      time.after(random.pick([100, 100, 1000]), () => device.connect());
    });
    return device;
  });

  const publisher = world.publisher('orders', hub);
  world.sometimes(random, random.between(20, 80), () => {
    const target = random.pick([...devices, undefined]);
    const to = (target ? [target] : devices).map(({ destination }) => destination);
    publisher.publish(`order.${target?.name ?? 'all'}`, model.message({ to }));
  });

  const restarts = [];
  world.sometimes(random, hasOutages ? random.between(1, 3) : 0, () => {
    const member = random.pick(members);
    const downMs = random.pick([0, 500, 3000]);
    if (member.state !== 'up') return;
    if (random.chance(0.5)) {
      world.note(`${member.name} is killed`);
      member.kill(random.pick(['kill', 'cutPower']));
      restarts.push(time.sleep(downMs + 1).then(() => member.start()));
    } else {
      world.note(`${member.name} loses its upstream`);
      network.isolated.add(member.name);
      for (const socket of network.sockets) if (socket.owner === member.name && socket.peer?.owner) socket.cut();
      restarts.push(time.sleep(downMs).then(() => network.isolated.delete(member.name)));
    }
  });

  const isSettled = async () => {
    const statuses = await Promise.all([hub, ...members].map((host) => host.ask('/api/status')));
    const sessions = statuses.reduce((sum, status) => sum + status?.mqtt.sessions, 0);
    // After a crash, a command that a device got may be set aside too.
    const isEmpty = ({ totals }) => totals.depth + totals.unacked === (isRough ? totals.rejected : 0);
    return sessions === devices.length && statuses.every(isEmpty);
  };
  world.steps.calm.push(() => Promise.all(restarts));
  world.steps.drained.push(() => world.until('each session of the group is on one gateway', isSettled, 500));
}
