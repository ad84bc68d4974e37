import { expect, test } from 'vitest';
import { listening, openServer } from '../../support/mqtt-core.js';
import { device, lasting, subscriber } from '../../support/mqtt-wire.js';

test('a kicked device keeps its session and says why it left, and a forgotten one leaves nothing', async () => {
  const gateway = await listening(await openServer());
  const { server } = gateway;
  const wire = await subscriber(gateway, 'cmd/#', lasting('door', 3600, { will: { topic: 'will', payload: 'x' } }));
  expect([server.kick('door'), server.kick('door'), await wire.dismissal()]).toEqual([true, false, 0x98]);
  expect(gateway.accepted.map(({ topic }) => topic)).toEqual(['will']);
  await (await device(gateway)).publish('cmd/open', 'now');
  const filters = [{ filter: 'cmd/#', qos: 1 }];
  expect(server.device('door')).toMatchObject({ isOnline: false, leftBecause: 'kicked', queued: 1, filters });
  expect([server.subscribersOf('cmd/open'), server.subscribersOf('cmd/open', 0)]).toEqual([['door'], []]);
  expect([server.forget('door'), server.forget('door'), server.device('door')]).toEqual([true, false, undefined]);
  expect((await device(gateway, lasting('door'))).connack.sessionPresent).toBe(false);
});

test('a client with a clean session is remembered until it returns', async () => {
  const gateway = await listening(await openServer());
  await (await device(gateway, { clientId: 'meter' })).leave();
  expect([...gateway.server.departed()]).toMatchObject([{ clientId: 'meter', leftBecause: 'disconnected' }]);
  await device(gateway, { clientId: 'meter' });
  expect([...gateway.server.departed()]).toEqual([]);
  expect(gateway.server.device('meter')).toMatchObject({ isOnline: true, leftBecause: 'disconnected' });
});

test("an operator's publish reaches subscribers and the retained store", async () => {
  const gateway = await listening(await openServer());
  const { server } = gateway;
  const wire = await subscriber(gateway, 'state');
  const properties = { userProperties: { site: ['a', 'b'] } };
  const payload = Buffer.from('on');
  server.publishAs({ client: { id: 'test' }, topic: 'state', payload, qos: 1, retain: true, properties });
  await wire.received('on');
  expect(wire.messages[0].properties).toMatchObject(properties);
  expect([server.retained.delete('state'), server.retained.delete('state')]).toEqual([true, false]);
  expect(server.retained.count).toBe(0);
});
