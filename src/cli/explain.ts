import type { Config } from '../config/config.js';
import { type ExplainedMessage, explain, type Step } from '../gateway/explain.js';
import { readOptionFile } from './option-file.js';
import { paint, printable } from './terminal.js';

const COLOURS = { matched: 'green', rejected: 'red', skipped: 'gray' } as const;
const ASSUMED =
  'Assumed: it is allowed, any user name was proved by a login, no one subscribes, and no queue is full.\n' +
  '`causeway publish --dry-run` asks the running gateway instead.';

interface ExplainOptions {
  readonly payload?: string;
  readonly payloadFile?: string;
  readonly qos: string;
  readonly retain?: boolean;
  readonly from?: string;
  readonly clientId: string;
  readonly username?: string;
  readonly contentType?: string;
  readonly property?: Record<string, string | string[]>;
  readonly json?: boolean;
}

export function showExplanation(config: Config, topic: string, options: ExplainOptions): void {
  const { payloadFile, contentType, property } = options;
  const explanation = explain(config, {
    ...options,
    topic,
    payload: payloadFile === undefined ? options.payload : readOptionFile('--payload-file', payloadFile),
    qos: Number(options.qos) as 0 | 1 | 2,
    properties: { ...(contentType !== undefined && { contentType }), ...(property && { userProperties: property }) },
  });
  if (options.json) {
    console.log(printable(JSON.stringify(explanation)));
    return;
  }

  for (const { name, result, reason, message } of explanation.rules) {
    console.log(`${paint(COLOURS[result], result.padEnd(8))} ${paint('bold', printable(name))}: ${printable(reason)}`);
    for (const [label, value] of message ? details(message) : []) {
      console.log(`${' '.repeat(9)}${paint('gray', label.padEnd(13))}${printable(value)}`);
    }
  }
  const queues = explanation.queues.map(printable).join(', ') || 'none; it is only retained';
  console.log(`\n${paint('bold', 'Queues:')} ${queues}`);
  console.log(paint('gray', ASSUMED));
}

function details(message: ExplainedMessage): [label: string, value: string][] {
  const { exchange, routingKey, priority, contentType, headers, bindings, queues } = message;
  const rows: [string, string][] = [
    ['exchange', exchange || '(the default exchange)'],
    ['routing key', routingKey],
    ['headers', fields(headers)],
  ];
  if (priority !== undefined) rows.push(['priority', String(priority)]);
  if (contentType !== undefined) rows.push(['content type', contentType]);
  for (const step of bindings) rows.push(['binding', describe(step)]);
  return [...rows, ['queues', queues.join(', ') || 'none: no binding matches']];
}

function describe({ source, kind, destination, key, arguments: given }: Step): string {
  const condition = fields(given) || (key && `key ${key}`);
  return `${source} → ${kind === 'alternate' ? 'alternate exchange' : kind} ${destination}${condition && ` (${condition})`}`;
}

function fields(table: Readonly<Record<string, unknown>>): string {
  return Object.entries(table)
    .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
    .join(', ');
}
