// Another program fills the disk and keeps it. A persistent subscriber returns, and makes room by draining its session.

import { Violation } from '../model.js';

export const odds = 0.1;

const SIZE = 30_000;

export function setUp(world, random) {
  const { gateway, model } = world;
  const destination = model.destination('archivist', { maySetAside: true });
  const subscriber = world.device('archivist', { isPersistent: true, destination }).subscribe('scans', 1);
  const scanner = world.device('scanner');
  const messages = Array.from({ length: 3 }, () => model.message({ to: [destination], size: SIZE }));
  const isLeftAlone = !world.has('crashes', 'restarts', 'cut-links', 'full-disk', 'failing-disk', 'slow-disk');
  const returnsAt = 4000 + random.below(1000);
  let endTrouble = () => {};
  world.at(0, () => subscriber.leave());
  world.at(100, () => {
    for (const message of messages) scanner.publish('scans', message);
  });
  world.at(3000, () => {
    if (world.time.now < world.undisturbedUntil) return;
    world.note('the disk is full');
    endTrouble = gateway.beginTrouble();
    gateway.disk.fill();
  });
  world.at(returnsAt, () => subscriber.connect());
  world.steps.calm.push(() => {
    const isStored = ({ id }) => gateway.disk.records.some(([, value]) => value.includes(`{"message":${id}}`));
    const held = isLeftAlone && messages.find(isStored);
    if (held) throw new Violation(`stuck: ${held} still takes room on a full disk`, [held, destination, gateway]);
    world.note('the disk has room');
    gateway.disk.free();
    endTrouble();
  });
}
