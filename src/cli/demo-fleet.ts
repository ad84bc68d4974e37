import { randomInt } from 'node:crypto';
import mqtt, { type MqttClient } from 'mqtt';
import { paint, printable } from './terminal.js';
import { every } from './timers.js';

const SITES = ['oslo', 'bergen', 'tromso'];
const TICK_MS = 100;
const TICKS_PER_ALARM = 8;
const TICKS_PER_BAD_PAYLOAD = 200;

interface Fridge {
  readonly client: MqttClient;
  readonly name: string;
  readonly prefix: string;
}

/** Fridges that report their temperature, raise alarms and take commands. Resolves to a function that stops them. */
export async function startFleet(url: string, size: number, print: (line: string) => void) {
  const fridges: Fridge[] = [];
  while (fridges.length < size) fridges.push(await connectFridge(url, fridges.length + 1, print));
  let ticks = 0;
  const stopTimer = every(TICK_MS, () => tick(fridges, ticks++, print));
  return () => {
    stopTimer();
    for (const { client } of fridges) client.end(true);
  };
}

async function connectFridge(url: string, number: number, print: (line: string) => void): Promise<Fridge> {
  const name = `fridge-${number}`;
  const client = await mqtt.connectAsync(url, { clientId: name, reconnectPeriod: 0 }, false);
  client.on('error', (error) => print(`${name}: ${error.message}`));
  client.on('message', (topic) => print(`${paint('cyan', 'command ')} ${name} got ${printable(topic)}`));
  await client.subscribeAsync(`cmd/${name}/#`, { qos: 1 });
  return { client, name, prefix: `site/${SITES[number % SITES.length]}/${name}` };
}

function tick(fridges: readonly Fridge[], ticks: number, print: (line: string) => void): void {
  // The load rises and falls, so that the charts have something to show.
  const share = 0.5 + 0.25 * Math.sin(ticks / 40);
  for (const { client, prefix } of fridges) {
    if (Math.random() > share) continue;
    client.publish(`${prefix}/telemetry`, JSON.stringify({ celsius: randomInt(20, 60) / 10 }), { qos: 1 });
  }

  const { client, name, prefix } = fridges[randomInt(fridges.length)] as Fridge;
  if (ticks % TICKS_PER_ALARM === 0) {
    client.publish(`${prefix}/alarm`, JSON.stringify({ severity: randomInt(1, 11) }), { qos: 1 });
  }
  if (ticks % TICKS_PER_BAD_PAYLOAD === TICKS_PER_BAD_PAYLOAD / 4) {
    client.publish(`${prefix}/alarm`, 'DOOR OPEN', { qos: 1 });
    print(`${paint('red', 'mishap  ')} ${name} sent an alarm that is not JSON: find it in causeway.rejected`);
  }
}
