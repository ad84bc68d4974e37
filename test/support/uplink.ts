import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseConfig } from '../../src/config/load.js';
import { Uplink } from '../../src/gateway/uplink.js';
import { toJson } from '../../src/message/field-value.js';
import { Arrival } from '../../src/rules/arrival.js';
import { openCore } from './core.js';
import { tempDirectory } from './directory.js';

/** A payload that is not text or bytes is sent as JSON. */
export function devicePublish(topic, payload = '', others = {}) {
  const bytes = Buffer.from(
    typeof payload === 'string' || Buffer.isBuffer(payload) ? payload : JSON.stringify(payload),
  );
  return { client: { id: 'fridge-1' }, topic, payload: bytes, qos: 1, retain: false, ...others };
}

/** A message as plain data. */
export function view(message) {
  const { exchange, routingKey, properties, body } = message;
  return { ...properties, exchange, routingKey, headers: toJson(properties.headers), body: body.toString() };
}

/** What one rule makes of a publish: a message, `{ rejected }`, or why it is skipped. */
export function applyRule(rule, payload = {}, { topic = 'a', ...others } = {}) {
  const { rules } = parseConfig({ rules: [{ topic: '#', ...rule }] });
  const outcome = rules.apply(new Arrival(devicePublish(topic, payload, others), 0))[0]?.outcome;
  if (outcome instanceof Error) return { rejected: outcome.message };
  return typeof outcome === 'object' ? view(outcome[0]) : outcome;
}

/** A configuration in a directory with these files. */
export function configWith(settings, files = {}) {
  const directory = tempDirectory();
  for (const [name, contents] of Object.entries(files)) writeFileSync(join(directory, name), contents);
  return parseConfig(settings, directory);
}

/** Gives a function from a payload to the messages that the rules make of it, or to `{ rejected }`. */
export function mapped(settings, files = {}) {
  const { rules } = configWith(settings, files);
  return (payload, others = {}) => {
    const outcomes = rules.apply(new Arrival(devicePublish('a', payload, others), 0)).map(({ outcome }) => outcome);
    const error = outcomes.find((outcome) => outcome instanceof Error);
    return error ? { rejected: error.message } : outcomes.filter(Array.isArray).flat();
  };
}

/** Rules in front of a real broker and store, with no listeners. */
export async function openUplink(yaml, options = {}) {
  const core = await openCore({}, options);
  const uplink = new Uplink(core.broker, parseConfig({}).rules);
  const reload = (next) => {
    const config = parseConfig(next);
    core.broker.topology.apply(config.declarations);
    uplink.rules = config.rules;
    return config;
  };
  return {
    ...core,
    uplink,
    reload,
    config: reload(yaml),
    publish: (...args) => uplink.accept(devicePublish(...args), false, true),
    peek: (queue) => [...core.queue(queue).backlog.browse()].map(view),
  };
}
