import amqplib, { type Channel, type ConsumeMessage } from 'amqplib';
import { formatCount } from '../admin/dashboard/format.js';
import { paint, printable } from './terminal.js';
import { every } from './timers.js';

const SEVERE = 8;
const SUMMARY_MS = 5000;

/** An ordinary amqplib consumer. It leaves `archive` to fill. Resolves to a function that stops it. */
export async function startBackend(url: string, print: (line: string) => void) {
  const connection = await amqplib.connect(url, { noDelay: true });
  connection.on('error', (error: Error) => print(`backend: ${error.message}`));
  const channel = await connection.createChannel();
  await channel.prefetch(100);

  const counts = { urgent: 0, readings: 0, oslo: 0 };
  for (const queue of ['urgent', 'readings', 'oslo'] as const) {
    const handle = (message: ConsumeMessage | null) => {
      if (!message) return;
      counts[queue]++;
      if (queue === 'urgent') answerAlarm(channel, message, print);
      channel.ack(message);
    };
    await channel.consume(queue, handle, { consumerTag: queue });
  }
  const stopTimer = every(SUMMARY_MS, () => {
    const totals = Object.entries(counts).map(([queue, count]) => `${formatCount(count)} from ${queue}`);
    print(`${paint('green', 'consumed')} ${totals.join(', ')}`);
  });

  return async () => {
    stopTimer();
    for (const consumerTag of Object.keys(counts)) await channel.cancel(consumerTag);
    await connection.close();
  };
}

function answerAlarm(channel: Channel, { properties, content }: ConsumeMessage, print: (line: string) => void): void {
  const { priority = 0, headers } = properties;
  const alarm = `${headers?.['mqtt-topic']} ${content} reached urgent with priority ${priority}`;
  print(`${paint('yellow', 'alarm   ')} ${printable(alarm)}`);
  if (priority >= SEVERE) channel.publish('commands', `cmd.${headers?.device}.cool`, Buffer.from('{}'));
}
