import { expect, test } from 'vitest';
import { amqpChannel, bodies, consume } from '../../support/clients.js';
import { spawnGateway } from '../../support/gateway.js';
import { ALL, counting, device, lasting, numbered, subscriber } from '../../support/mqtt-wire.js';

const PATIENCE = { timeout: 120_000, interval: 100 };

/** Publishes 0, 1, 2… at QoS 2 with 20 in flight, and resumes as the specification demands. */
function exactlyOnceSender(id) {
  const open = new Map();
  const sender = { sent: 0, completed: 0 };
  sender.run = async (gateway, limit) => {
    const wire = await device(gateway, { ...lasting(id), acks: false });
    const send = (packet) => {
      open.set(packet.messageId, packet);
      wire.send(packet);
    };
    const publish = (messageId) =>
      sender.sent < limit && send({ cmd: 'publish', topic: id, payload: String(sender.sent++), qos: 2, messageId });
    wire.socket.on('data', () => {
      for (const { cmd, messageId } of wire.inbox.splice(0)) {
        if (cmd === 'pubrec') send({ cmd: 'pubrel', messageId });
        if (cmd !== 'pubcomp') continue;
        open.delete(messageId);
        sender.completed++;
        publish(messageId);
      }
    });
    for (const packet of open.values()) wire.send(packet.cmd === 'publish' ? { ...packet, dup: true } : packet);
    for (let messageId = 1; messageId <= 20; messageId++) if (!open.has(messageId)) publish(messageId);
  };
  return sender;
}

test('QoS 2 under load enters a queue and a stored session exactly once and in order, through repeated SIGKILL', async () => {
  let gateway = await spawnGateway(ALL);
  await (await subscriber(gateway, 'a', lasting('away'))).leave();
  const senders = new Map(['a', 'b', 'c'].map((id) => [id, exactlyOnceSender(id)]));
  const all = [...senders.values()];
  for (let kills = 1; kills <= 8; kills++) {
    const goal = all[0].completed + 100 * kills;
    await Promise.all(all.map((sender) => sender.run(gateway, sender.sent + 5000)));
    await expect.poll(() => all[0].completed, { ...PATIENCE, interval: 1 }).toBeGreaterThan(goal);
    await gateway.kill();
    gateway = await spawnGateway(ALL, { directory: gateway.directory });
  }
  await Promise.all(all.map((sender) => sender.run(gateway, 0)));
  await expect.poll(() => all.every(({ sent, completed }) => sent === completed), PATIENCE).toBe(true);

  const channel = await amqpChannel(gateway.url('amqp'));
  const { messageCount } = await channel.checkQueue('all');
  const inbox = await consume(channel, 'all');
  await expect.poll(() => inbox.length, PATIENCE).toBe(messageCount);
  for (const [id, { sent }] of senders)
    expect(bodies(inbox.filter(({ fields }) => fields.routingKey === id))).toEqual(counting(sent));
  await expect.poll((await device(gateway, lasting('away'))).texts, PATIENCE).toEqual(counting(all[0].sent));
});

test('100,000 retained topics reach one wildcard subscriber while another client is served', async () => {
  const gateway = await spawnGateway('rules: []');
  const other = await device(gateway);
  other.send(
    Buffer.concat(numbered(100_000, (n) => `r/${n}`, { qos: 0, retain: true }).map((packet) => other.encode(packet))),
  );
  await other.settle();
  const wire = await subscriber(gateway, 'r/+');
  let servedMeanwhile = 0;
  for (; wire.messages.length < 100_000; servedMeanwhile++) await other.settle();
  await wire.settle();
  expect(wire.texts().sort()).toEqual(counting(100_000).sort());
  expect(servedMeanwhile).toBeGreaterThan(20);
});

test('packet identifiers wrap around past one that is still unacknowledged', async () => {
  const gateway = await spawnGateway('rules: []');
  const wire = await subscriber(gateway, 't', { ...lasting('a'), acks: false });
  let seen = 1;
  wire.socket.on('data', () => {
    wire.send(...wire.messages.slice(seen).map(({ messageId }) => ({ cmd: 'puback', messageId })));
    seen = Math.max(wire.messages.length, 1);
  });
  const publisher = await device(gateway);
  for (const packet of numbered(66_000, 't')) publisher.send({ ...packet, messageId: 1 + (packet.messageId % 65_535) });
  await publisher.settle();
  await expect.poll(wire.texts, PATIENCE).toEqual(counting(66_000));
  const [{ messageId: unanswered }] = wire.messages;
  expect(wire.messages.filter(({ messageId }) => messageId === unanswered)).toHaveLength(1);
});
