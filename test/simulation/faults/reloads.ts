// The file is read again, with no change that any other feature should feel.

export const odds = 0.3;

export function setUp(world, random) {
  const { rules } = world.config;
  world.sometimes(random, random.between(1, 3), () => {
    if (random.chance(0.5)) rules.unshift({ name: `extra-${rules.length}`, topic: 'nothing/is/sent/here' });
    world.reload('nothing that matters');
  });
}
