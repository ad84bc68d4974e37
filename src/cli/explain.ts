import type { ExplainedMessage, ExplainedRule, ExplainedStep } from '../admin/answers.js';
import { formatBody } from '../admin/dashboard/format.js';
import { parseObject } from '../auth/ask-server.js';
import type { Config } from '../config/config.js';
import { explain } from '../gateway/explain.js';
import { readBytes } from '../message/byte-text.js';
import { readOptionFile } from './options.js';
import { paint, printable } from './terminal.js';

const COLOURS = { matched: 'green', filtered: 'yellow', rejected: 'red', skipped: 'gray' } as const;
const ASSUMED =
  'Assumed: it is allowed, any user name was proved by a login, no one subscribes, and no queue is full.\n' +
  '`causeway publish --dry-run` asks the running gateway instead.';

interface ExplainOptions {
  readonly payload?: string;
  readonly payloadFile?: string;
  readonly payloadHex?: string;
  readonly payloadBase64?: string;
  readonly qos: string;
  readonly retain?: boolean;
  readonly from?: string;
  readonly clientId: string;
  readonly username?: string;
  readonly claims?: string;
  readonly contentType?: string;
  readonly property?: Record<string, string | string[]>;
  readonly json?: boolean;
}

export function showExplanation(config: Config, topic: string, options: ExplainOptions): void {
  const { contentType, property } = options;
  const claims = options.claims === undefined ? undefined : parseObject(options.claims);
  if (options.claims !== undefined && !claims) throw new Error('--claims is not a JSON object');
  const explanation = explain(config, {
    ...options,
    claims,
    topic,
    payload: payloadOf(options),
    qos: Number(options.qos) as 0 | 1 | 2,
    properties: { ...(contentType !== undefined && { contentType }), ...(property && { userProperties: property }) },
  });
  if (options.json) {
    console.log(printable(JSON.stringify(explanation)));
    return;
  }

  for (const rule of explanation.rules) {
    const { name, result, reason } = rule;
    console.log(`${paint(COLOURS[result], result.padEnd(8))} ${paint('bold', printable(name))}: ${printable(reason)}`);
    for (const [label, value] of rowsOf(rule)) {
      console.log(`${' '.repeat(9)}${paint('gray', `${printable(label).padEnd(12)} `)}${printable(value)}`);
    }
  }
  const queues =
    explanation.queues.map(printable).join(', ') || (options.retain ? 'none; it is only retained' : 'none');
  console.log(`\n${paint('bold', 'Queues:')} ${queues}`);
  console.log(paint('gray', ASSUMED));
}

function payloadOf({ payload, payloadFile, payloadHex, payloadBase64 }: ExplainOptions): string | Buffer | undefined {
  if (payloadFile !== undefined) return readOptionFile('--payload-file', payloadFile);
  const text = payloadHex ?? payloadBase64;
  if (text === undefined) return payload;
  const encoding = payloadHex === undefined ? 'base64' : 'hex';
  const bytes = readBytes(text, encoding);
  if (!bytes) throw new Error(`--payload-${encoding} is not ${encoding}`);
  return bytes;
}

function rowsOf({
  steps = [],
  messages = [],
  moreMessages = 0,
  alarm,
}: ExplainedRule): [label: string, value: string][] {
  const rows = steps.map(({ step, result }): [string, string] => [step, result]);
  for (const [index, message] of (alarm ? [alarm] : messages).entries()) {
    if (messages.length > 1) rows.push(['message', `${index + 1} of ${messages.length + moreMessages}`]);
    rows.push(...details(message));
  }
  return rows;
}

function details(message: ExplainedMessage): [label: string, value: string][] {
  const { exchange, routingKey, priority, contentType, body, headers, bindings, queues } = message;
  const rows: [string, string][] = [
    ['exchange', exchange || '(the default exchange)'],
    ['routing key', routingKey],
    ['headers', fields(headers)],
  ];
  if (priority !== undefined) rows.push(['priority', String(priority)]);
  if (contentType !== undefined) rows.push(['content type', contentType]);
  if (body) rows.push(['body', formatBody(body)]);
  for (const step of bindings) rows.push(['binding', describe(step)]);
  return [...rows, ['queues', queues.join(', ') || 'none: no binding matches']];
}

function describe({ source, kind, destination, key, arguments: given }: ExplainedStep): string {
  const condition = fields(given) || (key && `key ${key}`);
  return `${source} → ${kind === 'alternate' ? 'alternate exchange' : kind} ${destination}${condition && ` (${condition})`}`;
}

function fields(table: Readonly<Record<string, unknown>>): string {
  return Object.entries(table)
    .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
    .join(', ');
}
