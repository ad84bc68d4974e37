// Flushes take as long as on an SD card, and now and then far longer.

export const odds = 0.4;

export function setUp(world, random) {
  const usualMs = random.pick([2, 10, 50]);
  world.gateway.disk.flushMs = () => (random.chance(0.05) && !world.isCalm ? 400 : usualMs * (0.5 + random.fraction()));
}
