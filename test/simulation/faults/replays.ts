// An operator replays `causeway.rejected`: in the midst of the storm, and once more when all is quiet.

import { Violation } from '../model.js';

export const odds = 0.45;

export function setUp(world, random) {
  const { gateway, model, time } = world;
  const replay = async () => {
    model.reorderings.push(time.now);
    const includeExpired = random.chance(0.3);
    if (includeExpired) model.revivedAt = Math.min(model.revivedAt, time.now);
    world.note(`a replay begins${includeExpired ? ', of expired messages too' : ''}`);
    const answer = await gateway.ask('/api/replay', { queue: 'rejected', includeExpired });
    model.reorderings.push(time.now);
    world.note(`the replay ends: ${JSON.stringify(answer)}`);
    return answer;
  };
  const depth = async () => (await gateway.ask('/api/status')).totals.rejected;
  // A replayed command may expire in its session after the answer, so those are left out of both counts.
  const expiredInSessions = async () => {
    const { groups } = await gateway.ask('/api/replay/rejected');
    return (
      groups.find(({ cause, destination }) => destination === 'session' && cause.startsWith('expired'))?.count ?? 0
    );
  };
  world.sometimes(random, random.between(0, 3), replay);

  let left: number | undefined;
  world.steps.drained.push(
    async () => {
      const before = await depth();
      left = before - (await replay())?.replayed - (await expiredInSessions());
    },
    async () => {
      const after = (await depth()) - (await expiredInSessions());
      // Until it is delivered, a replayed message may meet a limit again.
      if (after > left && !world.mayFailAgain)
        throw new Violation(`replay: it left ${left} by its answer, and ${after} in truth`);
    },
  );
}
