// The gateway is killed or loses its power: at any moment, just as a client sees something, or while it starts.

export const odds = 0.45;

export function setUp(world, random) {
  const { gateway, time } = world;
  const strike = () => {
    world.onNote = undefined;
    if (world.isCalm || time.now < world.undisturbedUntil || !['up', 'starting'].includes(gateway.state)) return;
    const how = random.pick(['kill', 'cutPower']);
    world.note(how === 'kill' ? 'the gateway is killed' : 'the power is cut');
    gateway.kill(how);
    time.after(random.pick([50, 300, 1500]), () => {
      gateway.start();
      if (random.chance(0.2)) time.after(random.fraction() * 4, strike);
    });
  };
  world.sometimes(random, random.between(1, 4), () => {
    let notesLeft = random.below(4);
    if (random.chance(0.3)) strike();
    else world.onNote = () => notesLeft-- === 0 && time.after(0, strike);
  });
}
