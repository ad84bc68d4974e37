import type { RetireAnswer } from '../admin/answers.js';
import { formatAmount } from '../admin/dashboard/format.js';
import type { GatewayClient } from './gateway-client.js';
import { confirm, type OutputOptions, print, printable } from './terminal.js';

export async function retire(
  client: GatewayClient,
  gatewayId: string | undefined,
  options: OutputOptions,
): Promise<void> {
  const question =
    gatewayId === undefined
      ? `Retire the gateway at ${client.url}? Its devices are disconnected, and its sessions move to the others.`
      : `Remove ${gatewayId} from the group? The commands that wait for it on the upstream are deleted.`;
  await confirm(question, options);
  print(await client.ask<RetireAnswer>('retire', { gatewayId }), options, (answer) =>
    [
      `${answer.gatewayId} has left the group, and handed over ${formatAmount(answer.sessions, 'session')}.`,
      `Deleted on the upstream: ${answer.deletedQueues.join(', ')}`,
      ...answer.remaining.map(
        ({ queue, depth }) => `${queue} still holds ${formatAmount(depth, 'message')} on its disk.`,
      ),
      ...(gatewayId === undefined ? ['Stop it now. If it starts again, it joins again.'] : []),
    ].map(printable),
  );
}
