// Flushes fail, and lose what they should have written.

export const odds = 0.1;

export function setUp(world, random) {
  const { gateway, time } = world;
  world.sometimes(random, random.between(1, 2), () => {
    if (time.now < world.undisturbedUntil || gateway.disk.isFailing) return;
    world.note('the disk fails');
    const endTrouble = gateway.beginTrouble();
    gateway.disk.isFailing = true;
    time.after(random.pick([5, 200, 1500]), () => {
      world.note('the disk works');
      gateway.disk.isFailing = false;
      endTrouble();
    });
  });
}
