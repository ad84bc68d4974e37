// `explain`, with what only a running gateway knows: who may publish, who subscribes, and which queues are full.

import type { ExplainAnswer } from '../admin/answers.js';
import type { Rights } from '../auth/login.js';
import { ANONYMOUS, toPrincipal } from '../auth/policy.js';
import { UNROUTED_QUEUE } from '../broker/specs.js';
import type { DevicePublish } from '../message/device-publish.js';
import type { Limits } from '../monitor/limits.js';
import { isSystemTopic } from '../topic/filter.js';
import { explain } from './explain.js';
import type { Parts } from './parts.js';

const MAX_SUBSCRIBERS_NAMED = 100;
/** In the order in which a user name is tried, with what each assumes. */
const LOGIN_METHODS = [
  ['password', 'with a password'],
  ['certificate', 'with a certificate'],
  ['token', 'with a token that has no other claims'],
  ['service', 'through the login service, which gives no role or claims'],
] as const;

/** The client that a publish is said to be from, as the gateway would see it. */
interface Sender {
  readonly username: string | undefined;
  readonly rights?: Rights;
  readonly refusal?: string;
  readonly assumption?: string;
}

/**
 * Returns the publish as the rules would get it, and what would become of it now. Nothing changes. One that
 * `wasAccepted` earlier keeps its client as it was, and no rights are checked, as in a replay.
 */
export function explainLive(parts: Parts, asked: DevicePublish, wasAccepted = false): [DevicePublish, ExplainAnswer] {
  const { config, broker, mqtt, uplink } = parts;
  const { topic, qos, retain, payload } = asked;
  const sender: Sender = wasAccepted ? { username: asked.client.username } : senderOf(parts, asked);
  const client = { ...asked.client, username: sender.username };
  const publish = { ...asked, client };
  const assumptions = sender.assumption === undefined ? [] : [sender.assumption];
  const refusal = wasAccepted
    ? undefined
    : (denialOf(sender, publish) ?? excessOf(sender.rights?.limits ?? config.limits, publish));
  if (refusal !== undefined) {
    return [publish, { topic, refusal, rules: [], queues: [], subscriberCount: 0, subscribers: [], assumptions }];
  }

  const from = config.bridges.find(({ name }) => name === client.bridge)?.name;
  const request = { ...publish, from, clientId: client.id, username: client.username, claims: client.claims };
  const { rules, queues } = explain(config, request, broker.router, uplink.memory);
  const subscribers = mqtt.subscribersOf(topic, qos);
  if (config.upstream)
    assumptions.push("The upstream has the file's bindings and no others, and its queues have room.");
  if (subscribers.length > 0) assumptions.push("Each subscriber's session has room.");
  if (retain && payload.length > 0) assumptions.push('The client is within its limit of retained messages.');
  if (broker.storage.pressure === 'full') assumptions.push('The store has room again: now, the publish would wait.');
  assumptions.push('Nothing changes before it is sent.');
  const answer: ExplainAnswer = {
    topic,
    rules,
    queues: subscribers.length > 0 ? queues.filter((name) => name !== UNROUTED_QUEUE) : queues,
    subscriberCount: subscribers.length,
    subscribers: subscribers.slice(0, MAX_SUBSCRIBERS_NAMED),
    ...(retain && { retained: payload.length > 0 ? 'stored' : 'cleared' }),
    assumptions,
  };
  return [publish, answer];
}

function senderOf({ auth }: Parts, { client: { id, username } }: DevicePublish): Sender {
  if (!auth.isConfigured) {
    const assumption = 'The user name is ignored, as a real one is: without auth, no login proves it.';
    return { username: undefined, ...(username !== undefined && { assumption }) };
  }
  if (username === undefined) {
    const anonymous = toPrincipal(ANONYMOUS);
    if (!auth.isCurrent(anonymous)) return { username, assumption: 'No user was given, so no rights were checked.' };
    return { username, rights: auth.rightsOf(anonymous, id), assumption: 'The client is anonymous.' };
  }
  for (const [method, how] of LOGIN_METHODS) {
    const principal = toPrincipal({ method, name: username });
    if (!auth.isCurrent(principal)) continue;
    return {
      username,
      rights: auth.rightsOf(principal, id),
      assumption: `${username} logs in ${how}.`,
    };
  }
  return { username, refusal: `the configuration has no user ${username}` };
}

function denialOf({ rights, refusal }: Sender, { client, topic, properties }: DevicePublish): string | undefined {
  if (isSystemTopic(topic)) return 'no client may publish under $SYS';
  if (!rights) return refusal;
  const who = client.username === undefined ? 'an anonymous client' : `user ${client.username}`;
  const responseTopic = properties?.responseTopic;
  if (!rights.mayPublish(topic)) return `${who} may not publish to ${topic}`;
  if (responseTopic === undefined || rights.maySubscribe(responseTopic)) return undefined;
  return `${who} may not subscribe to the Response Topic ${responseTopic}`;
}

/** The limit is on the whole packet, which has a header of at least four bytes, and above QoS 0 an identifier. */
function excessOf({ messageBytes }: Limits, { topic, payload, qos }: DevicePublish): string | undefined {
  const size = (qos > 0 ? 6 : 4) + Buffer.byteLength(topic) + payload.length;
  return size > messageBytes ? `its packet is larger than limits.messageBytes (${messageBytes} bytes)` : undefined;
}
