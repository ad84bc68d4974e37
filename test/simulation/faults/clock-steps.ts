// The system clock is set while the gateway runs, as on a board without a battery when NTP answers.

const HOUR_MS = 3_600_000;

/** A step that is not stored before a crash cannot be told from time spent down. */
const NOTICE_MS = 1500;

export const odds = 0.25;

export function setUp(world, random) {
  const { gateway, time } = world;
  world.sometimes(random, random.between(1, 2), () => {
    if (gateway.state !== 'up' || gateway.hadTroubleSince(time.now)) return;
    const hours = random.pick([-1, 30 * 24]);
    world.note(`the system clock steps by ${hours} h`);
    gateway.wallOffsetMs += hours * HOUR_MS;
    world.undisturbedUntil = time.now + NOTICE_MS;
  });
}
