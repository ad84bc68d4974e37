import { Duplex } from 'node:stream';
import { expect, test } from 'vitest';
import { Link } from '../../../src/net/link.js';
import { watchedMonitor } from '../../support/auth.js';

const KiB = 1024;
const turn = () => new Promise(setImmediate);

/** Links whose peers read only when told to, under a budget of 1,000 KiB. */
function links(...names) {
  const { monitor, clock, logs } = watchedMonitor({ memoryBytes: 1000 * KiB });
  const all = names.map((address) => {
    let read = () => {};
    const stream = new Duplex({
      read() {},
      write(_chunk, _encoding, done) {
        read = done;
      },
    });
    const link = new Link(stream, { address }, monitor);
    link.start({ received() {}, drained() {}, closed() {} });
    const send = (bytes) => {
      link.write(bytes);
      link.flush();
    };
    return Object.assign(link, { send, read: () => read() });
  });
  return { all, clock, logs, memory: monitor.memory };
}

test('when memory runs short the slowest reader is closed, not the one that holds the most', async () => {
  const { all, clock, logs, memory } = links('stalled', 'busy', 'trickle');
  const [stalled, busy, trickle] = all;
  memory.take(trickle, 10);
  stalled.send(Buffer.alloc(300 * KiB));
  clock.advance(5000);
  busy.send(Buffer.alloc(800 * KiB));
  await turn();
  expect(all.map(({ isEvicted }) => isEvicted)).toEqual([true, false, false]);
  expect(logs).toMatchObject([{ msg: 'limit memoryBytes reached', client: 'stalled', limit: 1000 * KiB }]);
  busy.read();
  memory.free(trickle, 10);
  expect(memory.usedBytes).toBe(0);
});

test('a payload that goes to many links counts once, until the last has sent it', async () => {
  const { all, memory } = links('a', 'b', 'c');
  const payload = Buffer.alloc(600 * KiB);
  for (const link of all) link.send(payload);
  await turn();
  const used = all.map((link) => link.read() ?? memory.usedBytes);
  expect([used, all.some(({ isEvicted }) => isEvicted)]).toEqual([[payload.length, payload.length, 0], false]);
});

test('what a paused link has read is still received when a reset closes it', async () => {
  const stream = new Duplex({ read() {} });
  const link = new Link(stream, { address: 'device' }, watchedMonitor().monitor);
  const events = [];
  link.start({ received: (chunk) => events.push(String(chunk)), drained() {}, closed: () => events.push('!') });
  link.pause();
  for (const word of ['last', 'words']) stream.push(word);
  stream.destroy(new Error('ECONNRESET'));
  await turn();
  expect(events.join('')).toBe('lastwords!');
});
