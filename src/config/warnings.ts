// Settings that are valid, and probably not what was meant. Only `causeway check` looks for these.

import { queueOptions } from '../broker/queue-options.js';
import { dryRunRouter } from '../broker/router.js';
import { isLoopback } from '../net/listener-options.js';
import { type Rule, toPriority } from '../rules/rule.js';
import type { Draft } from './load.js';
import { keysOf, reachOf } from './reach.js';
import { ruleName } from './sections/rules.js';
import { valid } from './values.js';

export function addWarnings(draft: Draft): void {
  warnOfRoutes(draft);
  warnOfQueues(draft);
  warnOfLogins(draft);
}

function warnOfRoutes({ settings, config, report }: Draft): void {
  const router = dryRunRouter(config.declarations);
  const rules = new Map(config.rules.all.map((rule) => [rule.name, rule]));
  const sound = config.declarations.queues.filter(({ name }) => !report.hasErrorIn(['queues', name]));
  const maxPriorities = new Map(sound.map((queue) => [queue.name, queueOptions(queue).maxPriority]));
  const bound = [...valid(settings.exchanges), ...valid(settings.queues)].flatMap(([, { bindings = [] }]) => bindings);
  // A binding that was left out for its errors may be the one that a rule relies on.
  const isComplete = bound.length === config.declarations.bindings.length && !report.hasErrorIn(['exchanges']);

  for (const [index, entry] of valid(settings.rules)) {
    const path = ['rules', index];
    const rule = rules.get(ruleName(entry, index));
    if (!rule || report.hasErrorIn(path)) continue;
    const { queues, isOpen } = reachOf(rule, router);
    if (queues.size === 0 && !isOpen && isComplete) {
      const isByHeaders = router.exchanges.get(rule.exchange)?.spec.type === 'headers';
      const address = isByHeaders
        ? 'its headers (3 is not "3", and a wildcard is text)'
        : `the key "${keysOf(rule).join('.')}"`;
      const cause = `nothing is bound to exchange "${rule.exchange}" for ${address}`;
      report.warn(
        [...path, 'exchange'],
        `this rule can reach no queue in this file: ${cause}; add a binding, unless a client does`,
      );
    }
    for (const message of priorityWarnings(rule, queues, maxPriorities)) report.warn([...path, 'priority'], message);
    for (const key of ['routingKey', 'contentType'] as const) {
      if (/^(payload|client)\.\w+$|\$[a-z]|\{\{?\s*\w+\s*\}/.test(rule.spec[key]?.constant ?? '')) {
        report.warn([...path, key], 'this is plain text; an expression is written as ${…}');
      }
    }
  }
}

/** One of each kind, however many queues it concerns. */
function priorityWarnings(
  { spec: { priority } }: Rule,
  queues: ReadonlySet<string>,
  maxPriorities: ReadonlyMap<string, number>,
): string[] {
  if (!priority) return [];
  const fixed = toPriority(priority.constant) ?? 0;
  const limited = [...maxPriorities].filter(([name]) => queues.has(name));
  const ignoring = limited.filter(([, max]) => max === 0);
  const capping = limited.filter(([, max]) => max > 0 && max < fixed);
  return [ignoring, capping].flatMap(([first, ...others]) => {
    if (!first) return [];
    const [name, max] = first;
    const effect =
      max === 0 ? 'has no maxPriority, so it ignores this priority' : `takes this as its maxPriority, ${max}`;
    return `queue "${name}" ${effect}${others.length > 0 ? `; the like goes for ${others.length} more` : ''}`;
  });
}

function warnOfQueues({ settings, report }: Draft): void {
  for (const [name, queue] of valid(settings.queues)) {
    const path = ['queues', name];
    if (report.hasErrorIn(path)) continue;
    if (queue.overflow && queue.maxLength === undefined && queue.maxLengthBytes === undefined && !queue.arguments) {
      report.warn([...path, 'overflow'], 'overflow has no effect without maxLength or maxLengthBytes');
    }
    if (!settings.upstream || queue.local) continue;
    if (queue.type !== 'quorum') {
      for (const key of (['retry', 'deliveryLimit'] as const).filter((option) => queue[option] !== undefined)) {
        report.warn([...path, key], `RabbitMQ has ${key} only for quorum queues: add type: quorum, or local: true`);
      }
      continue;
    }
    if (queue.maxPriority !== undefined) {
      report.warn([...path, 'maxPriority'], 'RabbitMQ refuses maxPriority on a quorum queue: remove one of the two');
    }
  }
}

function warnOfLogins({ settings: { auth, listeners }, config, report }: Draft): void {
  if (!auth || report.hasErrorIn(['auth'])) return;
  if (auth.certificates && !valid(listeners).some(([, { ca }]) => ca !== undefined)) {
    report.warn(['auth', 'certificates'], 'no listener has a ca, so no client is asked for a certificate');
  }
  if (config.auth?.passwordFile?.hashes.size === 0) {
    report.warn(['auth', 'passwordFile', 'path'], 'the password file is empty: add users with mosquitto_passwd');
  }
  for (const [name] of valid(auth.users).filter(([name]) => !config.auth?.users.has(name))) {
    report.warn(['auth', 'users', name], 'this user has no password here or in the password file, and cannot log in');
  }
  for (const [way, key, url] of [
    ['jwt', 'jwksUrl', auth.jwt?.jwksUrl],
    ['http', 'url', auth.http?.url],
  ] as const) {
    if (url === undefined || /^https/i.test(url) || isLoopback(new URL(url).hostname)) continue;
    report.warn(['auth', way, key], 'whoever can alter this traffic can log in as anyone: use https://');
  }
  const ways = [auth.passwordFile, auth.certificates, auth.jwt, auth.http, auth.anonymous];
  if (valid(auth.users).length === 0 && !ways.some(Boolean)) {
    report.warn(['auth'], 'no one can log in: add users, passwordFile, certificates, jwt, http or anonymous');
  }
}
