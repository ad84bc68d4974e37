import { expect, test } from 'vitest';
import { BridgeReport } from '../../../src/bridge/report.js';
import { Sender } from '../../../src/bridge/sender.js';
import { manualClock } from '../../support/clock.js';
import { message, openCore } from '../../support/core.js';

const STEP_MS = 50;

/** One command, over connections that never acknowledge it. `isOver` says when each ends. Returns how often it was refused. */
async function refusals(connections, isOver) {
  const clock = manualClock();
  const { broker, queue } = await openCore({ commands: {} }, { clock });
  const report = new BridgeReport('plant', broker.monitor);
  const sender = Object.assign(new Sender(broker, report, () => {}), { window: 10 });
  broker.enqueue([queue('commands')], message('open'));
  for (let count = 0; count < connections; count++) {
    let isSent = false;
    sender.connected({ publish: () => (isSent = true) });
    for (let ageMs = 0; !isOver({ ageMs, isSent }) && ageMs < 60_000; ageMs += STEP_MS) {
      const delivery = sender.hasRoom && queue('commands').get();
      if (delivery) sender.send(delivery, { topic: 't', payload: delivery.message.body, options: {} }, false);
      clock.advance(STEP_MS);
    }
    sender.disconnected(true);
  }
  expect(queue('commands').depth).toBe(1 - report.counts.refused);
  return report.counts.refused;
}

test.each([50, 500, 1500, 2900, 5000])('a link that is cut every %i ms costs no command', async (lifeMs) => {
  expect(await refusals(20, ({ ageMs }) => ageMs >= lifeMs)).toBe(0);
});

test('a command on which the broker closes the connection five times is refused', async () => {
  expect(await refusals(4, ({ isSent }) => isSent)).toBe(0);
  expect(await refusals(5, ({ isSent }) => isSent)).toBe(1);
});
