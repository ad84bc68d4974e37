// Connections fail with what is on the wire, and one end may go on believing in them for a while.

export const odds = 0.35;

export function setUp(world, random) {
  world.sometimes(random, random.between(1, 12), () => {
    const socket = random.pick([...world.network.sockets].filter(({ owner, peer }) => owner && peer));
    if (!socket) return;
    const client = world.clients.find((one) => one.socket === socket.peer);
    world.note(
      `a link is cut: ${client?.name ?? socket.peer.owner ?? 'the API'} to ${socket.owner}`,
      client,
      client?.destination,
    );
    client?.destination?.upsets.push(world.time.now);
    socket.cut(random.pick([0, 0, 100, 2000]), random.pick([0, 0, 100, 2000]));
  });
}
