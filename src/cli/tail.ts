import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream/promises';
import type { PublishEvent, RouteAnswer, TailEvent } from '../admin/answers.js';
import { formatBody, formatCount, formatExchange } from '../admin/dashboard/format.js';
import type { GatewayClient } from './gateway-client.js';
import { paint, printable } from './terminal.js';

interface TailOptions {
  readonly count?: number;
  readonly bodyBytes: number;
  readonly json?: boolean;
}

export async function showTail(client: GatewayClient, filter: string | undefined, options: TailOptions): Promise<void> {
  const query = new URLSearchParams({ bodyBytes: String(options.bodyBytes), ...(filter !== undefined && { filter }) });
  const response = await client.open(`tail?${query}`);
  console.error(`Watching ${printable(filter ?? 'every topic')} at ${client.url}. Ctrl+C stops.`);
  try {
    // The pipeline passes a slow reader's back-pressure on to the gateway, which then skips.
    await pipeline(describeEvents(createInterface(response), options), process.stdout, { end: false });
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ECONNRESET') throw new Error('The tail has ended: the connection to the gateway was lost.');
    if (code !== 'EPIPE') throw error;
  } finally {
    response.on('error', () => {}).destroy();
  }
}

async function* describeEvents(lines: AsyncIterable<string>, { count = Infinity, json }: TailOptions) {
  let shown = 0;
  for await (const line of lines) {
    const event: TailEvent = JSON.parse(line);
    if (event.type === 'end') throw new Error(`The tail has ended: ${event.reason}.`);
    if (json) yield `${printable(line)}\n`;
    else if (event.type === 'publish') yield describePublish(event);
    else yield `${paint('yellow', `… ${formatCount(event.count)} not shown, but routed as usual`)}\n`;
    if (event.type === 'publish' && ++shown >= count) return;
  }
}

function describePublish({
  at,
  topic,
  clientId,
  username,
  qos,
  retain,
  body,
  routes,
  moreRoutes,
}: PublishEvent): string {
  const time = `${new Date(at).toTimeString().slice(0, 8)}.${String(at % 1000).padStart(3, '0')}`;
  const sender = `${clientId}${username === undefined ? '' : ` (${username})`}, QoS ${qos}${retain ? ', retained' : ''}`;
  const head = [paint('gray', time), paint('bold', printable(topic)), paint('gray', printable(`from ${sender}`))];
  const outcomes = routes.length > 0 ? routes.flatMap(linesOf) : [paint('gray', 'no rule matched')];
  if (moreRoutes) outcomes.push(paint('gray', `and ${formatCount(moreRoutes)} more`));
  return `${[...head, printable(formatBody(body))].join(' ')}\n${outcomes.map((text) => `    ${text}\n`).join('')}`;
}

function linesOf(route: RouteAnswer): string[] {
  const { steps = [], body } = route;
  return [
    ...steps.map(({ step, result }) => paint('gray', printable(`${step}: ${result}`))),
    describeRoute(route) + (body ? ` ${printable(formatBody(body))}` : ''),
  ];
}

function describeRoute({ rule, exchange, routingKey, queues, reason, filtered }: RouteAnswer): string {
  const origin = rule === undefined ? '' : `rule ${printable(rule)} `;
  if (filtered) return `${origin}${paint('yellow', `held back ${formatCount(filtered)}`)}`;
  const reached = printable(queues.join(', ') || 'no queue');
  if (reason !== undefined) return `${origin}→ ${paint('red', `${reached}: ${printable(reason)}`)}`;
  if (rule === undefined) return `→ ${paint('yellow', reached)}`;
  const address = printable(`${formatExchange(exchange)} [${routingKey}]`);
  return `${origin}→ ${address} → ${paint(queues.length > 0 ? 'green' : 'yellow', reached)}`;
}
