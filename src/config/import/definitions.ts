// What RabbitMQ's `export_definitions` and its management UI write. An export of one virtual host names no `vhost`.

import { z } from 'zod';

const list = <T extends z.ZodType>(item: T) => z.array(item).default([]);

/** Erlang writes an empty table as a list, and some tables as lists of pairs. */
const tableOf = <T extends z.ZodType>(schema: T) =>
  z.preprocess(
    (value) => (Array.isArray(value) && value.every(Array.isArray) ? Object.fromEntries(value) : (value ?? {})),
    schema,
  );
const table = tableOf(z.record(z.string(), z.unknown()));

const vhost = z.string().optional();
const entity = {
  vhost,
  name: z.string(),
  type: z.string().optional(),
  durable: z.boolean().default(true),
  auto_delete: z.boolean().default(false),
  arguments: table,
};

const policy = z.object({
  vhost,
  name: z.string().default(''),
  pattern: z.string(),
  'apply-to': z.string().default('all'),
  priority: z.number().default(0),
  definition: table,
});

/** The value of a parameter of the component `operator_policy`. */
export const OPERATOR_POLICY = tableOf(policy);

const DEFINITIONS = z.object({
  vhosts: list(z.object({ name: z.string(), limits: z.unknown().optional() })),
  exchanges: list(z.object({ ...entity, internal: z.boolean().default(false) })),
  queues: list(z.object(entity)),
  bindings: list(
    z.object({
      vhost,
      source: z.string(),
      destination: z.string(),
      destination_type: z.enum(['queue', 'exchange']),
      routing_key: z.string().default(''),
      arguments: table,
    }),
  ),
  policies: list(policy),
  parameters: list(z.object({ vhost, component: z.string(), name: z.string(), value: z.unknown() })),
  global_parameters: list(z.object({ name: z.string() })),
  users: list(
    z.object({
      name: z.string(),
      password: z.string().optional(),
      password_hash: z.string().nullish(),
      hashing_algorithm: z.string().nullish(),
      tags: z.union([z.string().transform((tags) => tags.split(/\s*,\s*/)), z.array(z.string())]).default([]),
      limits: table,
    }),
  ),
  permissions: list(z.object({ vhost, user: z.string(), configure: z.string(), write: z.string(), read: z.string() })),
  topic_permissions: list(z.object({ vhost, user: z.string(), exchange: z.string() })),
});

export type Definitions = z.output<typeof DEFINITIONS>;
export type Policy = z.output<typeof policy>;

/** @throws if it is no export. The message never quotes the file, which holds password hashes. */
export function parseDefinitions(bytes: Buffer): Definitions {
  const advice = 'make one with `rabbitmqctl export_definitions FILE`';
  // PowerShell's > writes UTF-16.
  const encoding = bytes[0] === 0xff ? 'utf-16le' : bytes[0] === 0xfe ? 'utf-16be' : 'utf-8';
  let json: unknown;
  try {
    json = JSON.parse(new TextDecoder(encoding, { fatal: true }).decode(bytes));
  } catch {
    throw new Error(`it is not complete JSON in UTF-8 or UTF-16: ${advice}`);
  }
  if (!Object.keys(DEFINITIONS.shape).some((section) => Object.hasOwn(Object(json), section))) {
    throw new Error(`it is not an export of RabbitMQ's definitions: ${advice}`);
  }
  const { data, error } = DEFINITIONS.safeParse(json);
  if (data) return data;
  const [issue] = error.issues;
  throw new Error(`${issue?.path.join('.')} is not as RabbitMQ writes it (${issue?.message})`);
}
