import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { KeySpace } from '../../../../src/broker/storage.js';
import { manualClock } from '../../../support/clock.js';
import { message, openCore, takeAll } from '../../../support/core.js';
import { SimulatedDisk } from '../../../support/simulated-disk.js';

const LARGE = 'x'.repeat(100_000);

/** A core on a disk that can be filled, after which it fails each commit that `refuses` picks. */
async function openOnDisk(queues, disk = new SimulatedDisk()) {
  const core = await openCore(queues, { disk });
  const fill = async (refuses) => {
    disk.fill();
    await expect.poll(() => core.store.pressure === 'full' && !disk.isFlushing).toBe(true);
    disk.refuses = (changes) => refuses(changes.filter(({ key }) => key[0] !== KeySpace.meta));
  };
  const makeRoom = () => {
    disk.free();
    disk.refuses = () => false;
  };
  const reopenAfterCrash = async () => {
    await core.durable();
    return openCore(queues, { disk: disk.copy() });
  };
  return { ...core, fill, makeRoom, reopenAfterCrash };
}

const needsRoom = (changes) => changes.some(({ reclaims }) => !reclaims);

describe('a backlog on a full disk', () => {
  it('keeps a shared message whose dead letter is not stored yet', async () => {
    const queues = { a: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'dead' }, b: {}, dead: {} };
    const core = await openOnDisk(queues);
    core.broker.enqueue(['a', 'b'].map(core.queue), message(LARGE));
    await core.durable();
    await core.fill(needsRoom);
    core.queue('a').get().reject();
    core.queue('b').get().ack();
    expect(takeAll((await core.reopenAfterCrash()).queue('a'))).toEqual([`${LARGE}*`]);
  });

  it('keeps a shared message when another of its queues is purged and deleted', async () => {
    const core = await openOnDisk({ a: {}, b: {} });
    core.broker.enqueue(['a', 'b'].map(core.queue), message(LARGE));
    await core.durable();
    await core.fill(() => true);
    core.queue('b').purge();
    await core.durable();
    core.broker.topology.deleteQueue(core.queue('b'));
    for (let n = 0; n < 2; n++) await core.durable();
    core.makeRoom();
    await expect.poll(core.durable).toBe(true);
    expect(takeAll(core.queue('a'))).toEqual([LARGE]);
  });

  it('opens after a crash that came when only some acknowledgements had found room', async () => {
    const core = await openOnDisk({ q: {} });
    for (const body of ['1', '2', '3']) {
      core.queue('q').enqueue(message(body));
      await core.durable();
    }
    let room = 0;
    await core.fill((changes) => changes.length > 1 || room-- <= 0);
    core.queue('q').get().ack();
    await core.durable();
    room = 1;
    core.queue('q').get().ack();
    expect(takeAll((await core.reopenAfterCrash()).queue('q'))).toEqual(['1*', '2*', '3*']);
  });
});

describe('a backlog that is damaged while it runs', () => {
  async function withLargeMessage() {
    const core = await openCore({ q: {} });
    core.queue('q').enqueue(message(LARGE));
    await core.close();
    return openCore({ q: {} }, core);
  }

  function overwrite({ directory }, change) {
    const path = join(directory, 'causeway.mdb');
    const bytes = readFileSync(path);
    change(bytes);
    writeFileSync(path, bytes, { flag: 'r+' });
  }

  it('goes on when the page that points to a large message is damaged', async () => {
    const core = await withLargeMessage();
    const pointer = core.store.get(core.keys().findLast((key) => key[0] === KeySpace.lane));
    overwrite(core, (bytes) => {
      for (let at = bytes.indexOf(pointer); at >= 0; at = bytes.indexOf(pointer)) bytes[at + 5] ^= 1;
    });
    expect([takeAll(core.queue('q')), core.queue('q').counts.damaged]).toEqual([[], 1]);
    await expect.poll(() => core.keys().filter((key) => key[0] === KeySpace.lane).length).toBe(1);
    core.queue('q').enqueue(message('fresh'));
    expect([await core.durable(), takeAll(core.queue('q'))]).toEqual([true, ['fresh']]);
  });

  async function losePiece({ keys, store, durable }) {
    const piece = keys().findLast((key) => key[0] === KeySpace.blob);
    store.enlist({ write: (batch) => batch.delete(piece) }, 0);
    await durable();
  }

  it('does not deliver a large message that lacks a piece', async () => {
    const core = await withLargeMessage();
    await losePiece(core);
    expect([takeAll(core.queue('q')).length, core.queue('q').counts.damaged]).toEqual([0, 1]);
  });

  it.each([
    ['drops it', {}, { depth: 0, counts: { expired: 1 } }],
    [
      'counts it as lost if it was to be dead-lettered',
      { 'x-dead-letter-exchange': '' },
      { depth: 0, counts: { damaged: 1 } },
    ],
  ])('restarts without reading an unacknowledged large message, and at its deadline %s', async (_, given, after) => {
    const clock = manualClock();
    const core = await openCore({ q: given }, { clock });
    core.queue('q').enqueue(message(LARGE, { expiration: '100' }));
    core.queue('q').get();
    await core.durable();
    await losePiece(core);
    const queue = (await openCore({}, { clock, directory: await core.crashImage() })).queue('q');
    clock.advance(99);
    expect([queue.depth, queue.backlog.bytes, queue.isDamaged]).toEqual([1, LARGE.length, false]);
    clock.advance(1);
    expect(queue).toMatchObject(after);
  });

  it('stops the queue when the index is unreadable', async () => {
    const core = await withLargeMessage();
    const image = readFileSync(join(core.directory, 'causeway.mdb'));
    overwrite(core, (bytes) => bytes.fill(0, 8192));
    expect([takeAll(core.queue('q')), core.queue('q').isDamaged]).toEqual([[], true]);
    overwrite(core, (bytes) => image.copy(bytes));
  });
});

it('a flipped bit in any record of a backlog costs one page at most, which is counted', async () => {
  const disk = new SimulatedDisk();
  const first = await openCore({ q: {} }, { disk });
  const bodies = [];
  for (const [page, size] of [1, 1, 1, 70_000, 1, 1].entries()) {
    for (let n = 0; n < (size > 1 ? 1 : 3); n++) {
      bodies.push(`${page}.${n}`.padEnd(size));
      first.queue('q').enqueue(message(bodies.at(-1)));
    }
    await first.durable();
  }
  first.queue('q').get().ack();
  first.queue('q').get();
  await first.close();

  const keys = disk.records.map(([key]) => key).filter(([space]) => space >= KeySpace.lane);
  expect(keys.length).toBeGreaterThan(9);
  for (const key of keys) {
    const copy = disk.copy();
    // In the checksum, so that a page still says how many messages it had.
    copy.records.find(([other]) => other.equals(key))[1].subarray(-1)[0] ^= 1;
    const core = await openCore({}, { disk: copy });
    const queue = core.queue('q');
    queue.enqueue(message('fresh'));
    const taken = takeAll(queue).map((body) => body.replace('*', ''));
    const lost = bodies.slice(1).filter((body) => !taken.includes(body));
    const name = key.toString('hex');
    expect(taken, name).toEqual([...bodies, 'fresh'].filter((body) => taken.includes(body)));
    expect(new Set(lost.map((body) => body[0])).size, name).toBeLessThanOrEqual(1);
    // The first page's count includes the message that was acknowledged.
    expect(queue.counts.damaged, name).toBe(lost.length + Number(lost.includes('0.1')));
    expect([taken.at(-1), queue.depth, queue.backlog.bytes], name).toEqual(['fresh', 0, 0]);
    await core.close();
    expect((await openCore({}, { disk: copy })).queue('q').depth, name).toBe(0);
  }
});
