import { pipeline } from 'node:stream/promises';
import type { RetainedAnswer, RetainedDeleteAnswer, RetainedPage } from '../admin/answers.js';
import {
  describeRetained,
  formatBody,
  formatBytes,
  formatDeleted,
  formatDeleting,
  named,
} from '../admin/dashboard/format.js';
import type { GatewayClient } from './gateway-client.js';
import { confirm, labelled, type OutputOptions, pageNote, print, printable, table } from './terminal.js';

const BODY_BYTES = { list: '60', show: '65536' };

export async function listRetained(
  client: GatewayClient,
  filter: string,
  options: OutputOptions & { readonly limit: number; readonly offset?: number },
): Promise<void> {
  const query = { filter, limit: `${options.limit}`, offset: `${options.offset ?? 0}` };
  const page = await client.ask<RetainedPage>(
    `retained?${new URLSearchParams({ ...query, ...(!options.json && { bodyBytes: BODY_BYTES.list }) })}`,
  );
  const rows = page.items.map(({ topic, qos, body }) => [topic, `${qos}`, formatBytes(body.size), formatBody(body)]);
  print(page, options, () =>
    page.total === 0
      ? [`Nothing is retained on ${printable(filter)}.`]
      : [...table(['TOPIC', '>QOS', '>SIZE', 'PAYLOAD'], rows), ...pageNote(page)],
  );
}

export async function showRetained(
  client: GatewayClient,
  topic: string,
  options: OutputOptions & { readonly raw?: boolean },
): Promise<void> {
  if (options.raw) return pipeline(await client.open(named('retained', topic, 'body')), process.stdout, { end: false });
  const message = await client.ask<RetainedAnswer>(named('retained', topic, '', { bodyBytes: BODY_BYTES.show }));
  const rows = [['topic', topic], ...describeRetained(message), ['payload', formatBody(message.body)]] as const;
  print(message, options, () => rows.map(([label, text]) => labelled(label, text)));
}

export async function deleteRetained(client: GatewayClient, filter: string, options: OutputOptions): Promise<void> {
  const found = await client.ask<RetainedPage>(`retained?limit=0&${new URLSearchParams({ filter })}`);
  if (found.total > 0) await confirm(formatDeleting(found, filter), options);
  const answer =
    found.total > 0
      ? await client.ask<RetainedDeleteAnswer>(named('retained', filter, 'delete'), {})
      : { filter, deleted: 0 };
  print(answer, options, () => [formatDeleted(answer)]);
}
