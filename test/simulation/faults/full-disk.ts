// Another program fills the disk to the last byte, and later gives the space back.

export const odds = 0.2;

export function setUp(world, random) {
  const { gateway, time } = world;
  world.sometimes(random, 1, () => {
    if (time.now < world.undisturbedUntil) return;
    world.note('the disk is full');
    const endTrouble = gateway.beginTrouble();
    gateway.disk.fill();
    time.after(random.pick([50, 600, 3000]), () => {
      world.note('the disk has room');
      gateway.disk.free();
      endTrouble();
    });
  });
}
