// The gateway is stopped cleanly, and started again.

export const odds = 0.2;

export function setUp(world, random) {
  const { gateway, time } = world;
  world.sometimes(random, random.between(1, 2), async () => {
    if (gateway.state !== 'up' || time.now < world.undisturbedUntil) return;
    world.note('the gateway is told to stop');
    // With a disk that it cannot write, a stop saves no more than a crash does.
    if (gateway.hadTroubleSince(time.now) || world.has('full-disk', 'failing-disk', 'crowded-disk'))
      world.model.crashes.push(time.now);
    await gateway.stop();
    await time.sleep(random.pick([50, 1500]));
    await gateway.start();
  });
}
