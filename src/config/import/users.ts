import { amqpPatternProblem } from '../../auth/validation.js';
import type { Definitions } from './definitions.js';
import type { Notes } from './notes.js';

/** The exchange on which RabbitMQ checks what MQTT clients may do. */
const MQTT_EXCHANGE = 'amq.topic';

/** The `auth` section for the users of one virtual host. No user gets a right that RabbitMQ did not give. */
export function importUsers(definitions: Definitions, notes: Notes): object | undefined {
  const users = new Map<string, object>();
  const roles = new Map<string, object>();
  for (const { name, password, password_hash: hash, hashing_algorithm: algorithm, tags, limits } of definitions.users) {
    const subject = `user "${name}"`;
    const admin = tags.includes('administrator') || (tags.includes('monitoring') && 'metrics');
    const rights = rightsOf(name, definitions, notes);
    if (!rights && !admin) {
      notes.add(subject, 'left out, since it has no permissions in this virtual host');
      continue;
    }
    if (!hash && !password) {
      notes.add(subject, 'left out, since it has no password: see auth.certificates and auth.jwt');
      continue;
    }
    // Exports from before RabbitMQ 3.6 name no algorithm, and its MD5 shows by its length.
    const digest = algorithm?.split('_').at(-1)?.toLowerCase() ?? (hash?.length === 28 ? 'md5' : 'sha256');
    const user = { ...(hash ? { passwordHash: `$rabbitmq$${digest}$${hash}` } : { password }), role: name };
    const role = { ...rights, ...(admin && { admin }) };
    if (!notes.passesCheck(subject, { auth: { users: { [name]: user }, roles: { [name]: role } } })) continue;
    users.set(name, user);
    roles.set(name, role);
    if (name === 'guest')
      notes.add(
        subject,
        'RabbitMQ lets it in from its own machine only, and Causeway from anywhere: remove it before you open a listener',
      );
    if (Object.keys(limits).length > 0) notes.add(subject, 'its limits are left out');
    if (admin !== true && tags.some((tag) => /^(management|policymaker|monitoring)$/.test(tag)))
      notes.add(subject, 'it may not use the dashboard, which shows messages: admin: read in its role allows that');
  }
  // Even if all its users are left out, the section stays: without it, guest/guest could do anything.
  if (definitions.users.length > 0) return { users, roles };
  notes.add('users', 'the export has none, so the gateway listens on loopback only, where guest/guest may do anything');
  return undefined;
}

function rightsOf(user: string, { permissions, topic_permissions }: Definitions, notes: Notes): object | undefined {
  const granted = permissions.find((permission) => permission.user === user);
  if (!granted) return undefined;
  const guarded = topic_permissions.filter((permission) => permission.user === user).map(({ exchange }) => exchange);
  if (guarded.length > 0) {
    notes.add(
      `user "${user}"`,
      `its topic permissions are left out, so it may not use ${guarded.join(', ')} or MQTT until its role says so`,
    );
  }
  const patternOf = (access: 'configure' | 'write' | 'read'): string => {
    const problem = amqpPatternProblem(granted[access]);
    if (problem !== undefined) notes.add(`user "${user}"`, `its ${access} permission is left out: ${problem}`);
    if (problem !== undefined || granted[access] === '') return '^$';
    return access === 'configure' || guarded.length === 0 ? granted[access] : except(granted[access], guarded);
  };
  const amqp = { configure: patternOf('configure'), write: patternOf('write'), read: patternOf('read') };
  const mayUseMqtt = (pattern: string): boolean => guarded.length === 0 && new RegExp(pattern).test(MQTT_EXCHANGE);
  return {
    amqp,
    ...(mayUseMqtt(amqp.write) && { publish: ['#'] }),
    ...(mayUseMqtt(amqp.read) && { subscribe: ['#'] }),
  };
}

function except(pattern: string, names: readonly string[]): string {
  const literals = names.map((name) => name.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return `^(?!(?:${literals.join('|')})$).*?(?:${pattern})`;
}
