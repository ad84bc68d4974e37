import type { ExplainAnswer, SendAnswer } from '../admin/answers.js';
import { describeOutcome, formatSent, setAsideKind } from '../admin/dashboard/format.js';
import type { GatewayClient } from './gateway-client.js';
import { readOptionFile } from './options.js';
import { type OutputOptions, paint, print, printable } from './terminal.js';

interface PublishOptions extends OutputOptions {
  readonly exchange?: string;
  readonly payload?: string;
  readonly payloadFile?: string;
  readonly contentType?: string;
  readonly property?: Record<string, string | string[]>;
  readonly ttl?: number;
  readonly priority?: number;
  readonly qos?: string;
  readonly retain?: boolean;
  readonly clientId?: string;
  readonly as?: string;
  readonly dryRun?: boolean;
}

/** It exits with 1 unless the message got where it was going. */
export async function publish(client: GatewayClient, address: string, options: PublishOptions): Promise<void> {
  const { exchange, payloadFile, contentType, property, ttl, priority, qos, retain, clientId, dryRun } = options;
  const body =
    payloadFile === undefined
      ? { payload: options.payload }
      : { payload: readOptionFile('--payload-file', payloadFile).toString('base64'), encoding: 'base64' };
  if (exchange !== undefined) {
    const request = {
      exchange,
      routingKey: address,
      headers: property,
      contentType,
      priority,
      ttlMs: ttl && ttl * 1000,
    };
    const answer = await client.ask<SendAnswer>('publish', { ...request, ...body });
    print(answer, options, () => [printable(formatSent(answer))]);
    if (answer.queues.length === 0 || answer.refused.length > 0) process.exitCode = 1;
    return;
  }
  if (priority !== undefined)
    throw new Error("--priority needs --exchange: a rule gives a device's publish its priority.");

  const properties = { contentType, userProperties: property, messageExpiryInterval: ttl };
  const request = { topic: address, qos: Number(qos ?? 1), retain, clientId, username: options.as, properties };
  const answer = await client.ask<ExplainAnswer>(dryRun ? 'explain' : 'publish', { ...request, ...body });
  print(answer, options, () => [
    dryRun ? 'Nothing was published.' : `Published to ${printable(address)}.`,
    ...describeOutcome(answer).map(printable),
    ...answer.assumptions.map((text) => paint('gray', printable(`Assumed: ${text}`))),
  ]);
  const isSetAside = answer.queues.some(setAsideKind);
  if (isSetAside || answer.refusal !== undefined) process.exitCode = 1;
}
