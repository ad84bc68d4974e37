import type { ReloadAnswer } from '../admin/answers.js';
import { formatReload } from '../admin/dashboard/format.js';
import { type GatewayClient, Refused } from './gateway-client.js';
import { type OutputOptions, print, printable } from './terminal.js';

export async function reload(client: GatewayClient, options: OutputOptions): Promise<void> {
  try {
    print(await client.ask<ReloadAnswer>('reload', {}), options, (answer) => formatReload(answer).map(printable));
  } catch (error) {
    if (!(error instanceof Refused && error.status === 422)) throw error;
    if (options.json) print({ changes: [], error: error.reason }, options, () => []);
    throw new Error(`Not reloaded: the old configuration still applies.\n${error.reason}`);
  }
}
