import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Link } from '../../../src/net/link.js';
import { manualClock } from '../../support/clock.js';
import { openServer } from '../../support/mqtt-core.js';
import { device, numbered } from '../../support/mqtt-wire.js';

/** A device with a will and a keepalive of 10 s, whose publishes are held because the disk is full, or behind. */
async function held(packets, pressure = 'full') {
  const clock = manualClock();
  const core = await openServer({}, { clock });
  const listener = createServer({ noDelay: true }, (socket) =>
    core.server.accept(new Link(socket, { address: 'test' }, core.broker.monitor)),
  );
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => listener.close() && undefined);
  const gateway = { port: () => listener.address().port };
  const wire = await device(gateway, { keepalive: 10, will: { topic: 'will', payload: 'x' } });
  const other = await device(gateway);
  core.press(pressure);
  wire.send(...packets);
  const pass = async (seconds) => {
    for (let second = 0; second < seconds; second++) {
      await other.settle();
      clock.advance(1000);
    }
    await other.settle();
  };
  await pass(0);
  return { ...core, wire, pass, topics: () => core.accepted.map(({ topic }) => topic) };
}

const FEW = numbered(2, 't');
const MANY = numbered(40, 't', { payload: Buffer.alloc(8192) });

test.each([
  ['closes', FEW, (wire) => wire.socket.destroy(), 3],
  ['closes behind more than is read ahead', MANY, (wire) => wire.socket.destroy(), 15],
  ['falls silent', FEW, () => {}, 16],
])('on a full disk, a held device that %s has its will sent', async (_, packets, end, seconds) => {
  const { wire, pass, topics, server } = await held(packets);
  end(wire);
  await pass(seconds);
  expect([topics(), server.counts.connections]).toEqual([['will'], 1]);
});

test('on a full disk, the DISCONNECT behind a held publish still cancels the will', async () => {
  const { wire, pass, topics, server } = await held(FEW);
  wire.socket.end(wire.encode({ cmd: 'disconnect' }));
  await pass(3);
  expect([topics(), server.counts.connections]).toEqual([[], 1]);
});

test.each([
  ['little', 'full', FEW],
  ['much', 'full', MANY],
  ['little', 'busy', FEW],
])('a device with %s unread, held by a %s disk, is kept alive and loses nothing', async (_, pressure, packets) => {
  const { wire, pass, topics, press } = await held(packets, pressure);
  for (let pings = 0; pings < 3; pings++) {
    wire.send({ cmd: 'pingreq' });
    await pass(9);
    await expect.poll(() => wire.inbox.splice(0).at(-1)?.cmd).toBe('pingresp');
  }
  press('none');
  await wire.next('puback', packets.length);
  expect(topics()).toEqual(packets.map(() => 't'));
});
