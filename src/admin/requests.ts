// What the API accepts, and how a request is read into it.

import type { IncomingMessage } from 'node:http';
import { z } from 'zod';
import { MAX_TTL_MS } from '../message/properties.js';
import { isFilter, isTopic } from '../topic/filter.js';

const MAX_BODY_BYTES = 1024 * 1024;

/** A request that cannot be served. Its message is sent to the client. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly headers: Readonly<Record<string, string | string[]>> = {},
  ) {
    super(message);
  }
}

export function notFound(message = 'there is nothing at this path'): never {
  throw new HttpError(404, message);
}

const count = (fallback: number, max: number) => z.coerce.number().int().min(0).max(max).default(fallback);
const bodyBytes = count(1024, 64 * 1024);

const filter = z.string().refine(isFilter, 'not an MQTT filter: + and # fill a whole level, and # comes last');
const text = (maxBytes: number) =>
  z
    .string()
    .refine((value) => Buffer.byteLength(value) <= maxBytes, `longer than ${maxBytes} bytes`)
    .refine((value) => !/[\0\p{Cs}]/u.test(value), 'it holds a null or half a character');
const [shortText, mqttText] = [text(255), text(65_535)];
const payload = { payload: z.string().default(''), encoding: z.enum(['utf8', 'base64']).default('utf8') };
const isEncoded = (body: { payload: string; encoding: string }) =>
  body.encoding !== 'base64' || z.base64().safeParse(body.payload).success;
const NOT_ENCODED = { path: ['payload'], error: 'not base64' };
const offset = count(0, Number.MAX_SAFE_INTEGER);
const position = z
  .string()
  .regex(/^\d{1,3}-\d{1,15}$/, "not a message's position, such as 0-17")
  .transform((text) => {
    const [level = 0, sequence = 0] = text.split('-').map(Number);
    return { level, sequence };
  });

export const RETIRE_BODY = z.strictObject({ gatewayId: z.string().max(64).optional() });

export const NO_BODY = z.strictObject({});

export const SIGN_IN_BODY = z.strictObject({ username: z.string().max(65_535), password: z.string().max(65_535) });

export const MESSAGES_QUERY = z.object({
  offset,
  from: position.optional(),
  after: position.optional(),
  before: position.optional(),
  last: z.stringbool().default(false),
  limit: count(20, 100),
  bodyBytes,
});

export const BODY_QUERY = z.object({ position });

export const PATHS_QUERY = z.object({ topic: z.string().default('') });

export const CONSUMERS_QUERY = z.object({ queue: z.string().optional() });

export const DEVICES_QUERY = z.object({
  sort: z.enum(['id', 'backlog']).default('id'),
  search: z.string().trim().default(''),
  state: z.enum(['all', 'online', 'offline']).default('all'),
  offset,
  limit: count(100, 1000),
});

export const TAIL_QUERY = z.object({ filter: filter.optional(), bodyBytes });

export const RETAINED_QUERY = z.object({ filter: filter.default('#'), offset, limit: count(100, 1000), bodyBytes });

export const PUBLISH_BODY = z
  .strictObject({
    topic: mqttText.refine(isTopic, 'not an MQTT topic: it must not be empty, or hold + or #'),
    ...payload,
    qos: z.literal([0, 1, 2]).default(1),
    retain: z.boolean().default(false),
    clientId: mqttText.optional(),
    username: mqttText.optional(),
    properties: z
      .strictObject({
        contentType: mqttText.exactOptional(),
        responseTopic: mqttText.refine(isTopic, 'not an MQTT topic').exactOptional(),
        messageExpiryInterval: z.uint32().exactOptional(),
        userProperties: z
          .record(mqttText, z.union([mqttText, z.array(mqttText)]))
          .transform((record): typeof record => Object.setPrototypeOf(record, null))
          .exactOptional(),
      })
      .optional(),
  })
  .refine(isEncoded, NOT_ENCODED);

export const SEND_BODY = z
  .strictObject({
    exchange: shortText,
    routingKey: shortText.default(''),
    ...payload,
    contentType: shortText.optional(),
    priority: z.int().min(0).max(255).optional(),
    ttlMs: z.int().min(0).max(MAX_TTL_MS).optional(),
    headers: z
      .record(shortText, z.union([z.string(), z.number(), z.boolean(), z.array(z.string())]))
      .refine(
        (headers) => !Object.keys(headers).some((name) => name.startsWith('causeway-')),
        "causeway-* are the gateway's own",
      )
      .optional(),
  })
  .refine(isEncoded, NOT_ENCODED);

export const SET_ASIDE_QUEUE = z.enum(['rejected', 'unrouted']);

export const REPLAY_BODY = z.strictObject({
  queue: SET_ASIDE_QUEUE,
  id: shortText.optional(),
  limit: z.int().positive().optional(),
  rule: z.string().optional(),
  group: z.string().optional(),
  position: position.optional(),
  includeExpired: z.boolean().optional(),
  discard: z.boolean().optional(),
});

export type MessagesQuery = z.output<typeof MESSAGES_QUERY>;
export type DevicesQuery = z.output<typeof DEVICES_QUERY>;
export type TailQuery = z.output<typeof TAIL_QUERY>;
export type RetainedQuery = z.output<typeof RETAINED_QUERY>;
export type PublishRequest = z.output<typeof PUBLISH_BODY>;
export type SendRequest = z.output<typeof SEND_BODY>;
export type ReplayRequest = z.output<typeof REPLAY_BODY>;

/** @throws HttpError */
export function readQuery<T>(schema: z.ZodType<T>, query: URLSearchParams): T {
  return check(schema, Object.fromEntries(query));
}

/** @throws HttpError */
export async function readBody<T>(schema: z.ZodType<T>, request: IncomingMessage): Promise<T> {
  // A page of another site cannot send this type without asking first, so it cannot use the browser's stored login.
  if (!/^application\/json\s*(;|$)/i.test(request.headers['content-type'] ?? '')) {
    throw new HttpError(415, 'send the body as Content-Type: application/json');
  }
  checkSize(Number(request.headers['content-length']));
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    checkSize(size);
    chunks.push(chunk);
  }
  let value: unknown;
  try {
    value = JSON.parse(Buffer.concat(chunks).toString() || '{}');
  } catch (error) {
    throw new HttpError(400, `the body is not JSON: ${(error as Error).message}`);
  }
  return check(schema, value);
}

function checkSize(bytes: number): void {
  if (bytes > MAX_BODY_BYTES) throw new HttpError(413, 'the body is larger than 1 MiB', { connection: 'close' });
}

/** @throws HttpError */
export function check<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const problems = result.error.issues
    .slice(0, 10)
    .map(({ path, message }) => `${path.join('.') || 'body'}: ${message}`);
  throw new HttpError(400, problems.join('; '));
}
