import { expect, test } from 'vitest';
import { openSessions } from '../../support/mqtt-core.js';

test('a large payload for many sessions is stored once, until the last of them is done with it', async () => {
  const { sessions, store, keys, durable } = await openSessions();
  const payload = Buffer.alloc(100_000, 'firmware');
  const publication = {
    topic: 't',
    payload,
    qos: 1,
    properties: Buffer.alloc(0),
    expiresAt: Infinity,
    identifiers: [],
  };
  const mailboxes = Array.from({ length: 20 }, (_, n) => sessions.create(`d${n}`, { principal: '' }, true).mailbox);
  const storedCopies = async () => {
    await durable();
    return Math.round(keys().reduce((sum, key) => sum + store.get(key).length, 0) / payload.length);
  };
  for (const mailbox of mailboxes) mailbox.put(0, publication);
  for (const mailbox of mailboxes) {
    expect(await storedCopies()).toBe(1);
    const letter = mailbox.get(0);
    expect(letter.publication.payload.equals(payload)).toBe(true);
    mailbox.remove(letter.slot);
    expect(mailbox.bytes).toBe(0);
  }
  await expect.poll(storedCopies).toBe(0);
});
