import { expect, test } from 'vitest';
import { manualClock } from '../../support/clock.js';
import { runGateway } from '../../support/gateway.js';
import { ALL, device, lasting, queued, subscriber } from '../../support/mqtt-wire.js';

test('$SYS topics come at once and then every five seconds, and only to those who name them', async () => {
  const clock = manualClock();
  const gateway = await runGateway(ALL, { clock });
  const everything = await subscriber(gateway, ['#', '+/broker/uptime']);
  const watcher = await subscriber(gateway, '$SYS/broker/uptime', lasting('watcher'));
  const explorer = await subscriber(gateway, '$SYS/#');
  await explorer.settle();
  expect(Object.fromEntries(explorer.messages.map(({ topic, payload }) => [topic, String(payload)]))).toMatchObject({
    '$SYS/broker/clients/connected': '3',
    '$SYS/broker/subscriptions/count': '4',
    '$SYS/broker/bytes/sent': expect.stringMatching(/^[1-9]/),
  });
  clock.advance(5000);
  await watcher.received('0 seconds', '5 seconds');
  expect(watcher.messages.map(({ retain }) => retain)).toEqual([true, false]);

  await Promise.all([watcher.leave(), explorer.leave()]);
  clock.advance(5000);
  const returned = await device(gateway, lasting('watcher'));
  clock.advance(5000);
  await returned.received('15 seconds');
  expect([everything.messages, await queued(gateway, 'all')]).toEqual([[], []]);
});

test("no client publishes there, and a bridge's will there does not keep it out", async () => {
  const gateway = await runGateway(ALL);
  const bridge = await device(gateway, { will: { topic: '$SYS/broker/connection/b/state', payload: '0' } });
  expect([bridge.connack.reasonCode, await bridge.publish('$SYS/broker/uptime', 'forged')]).toEqual([0, 0x87]);
  await bridge.vanish();
  expect(await queued(gateway, 'all')).toEqual([]);
});
