import { AdminServer } from '../admin/admin-server.js';
import type { PathAnswer, RuleAnswer } from '../admin/answers.js';
import { reachOf } from '../config/reach.js';
import type { Rule } from '../rules/rule.js';
import { isTopic } from '../topic/filter.js';
import type { FileReloader } from './file-reloader.js';
import { explainLive } from './live-explain.js';
import type { Parts } from './parts.js';
import { ReplayProgress, replay, setAsideQueue } from './replay.js';
import { retire } from './retire.js';
import { listGroups } from './set-aside-groups.js';
import type { Uplink } from './uplink.js';

/** Shows the running parts to the HTTP adapter. */
export function startHttp(parts: Parts, reloader: FileReloader): AdminServer {
  const { broker, auth, store, uplink, mqtt, amqp, upstream, bridges } = parts;
  return new AdminServer({
    broker,
    auth,
    store,
    uplink,
    mqtt,
    amqp,
    upstream,
    bridges,
    reloader,
    rules: () => parts.config.rules.all.map((rule) => describeRule(uplink, rule)),
    paths: (topic, exchange) => describePaths(parts, topic, exchange),
    retire: (gatewayId) => retire(parts, gatewayId),
    downlink: () =>
      parts.config.downlink.map((rule) => {
        const { name, queue } = rule;
        return { name, queue, sent: bridges.sentBy(rule) ?? mqtt.downlinkCounts.get(name) ?? 0 };
      }),
    explain: (publish, wasAccepted) => explainLive(parts, publish, wasAccepted),
    replay(request) {
      const progress = new ReplayProgress();
      return { progress, done: replay(parts, request, progress) };
    },
    groups: (which) => listGroups(broker.monitor, setAsideQueue(broker, which)),
  });
}

function describeRule({ counts, memory }: Uplink, { name, filter, exchange, spec }: Rule): RuleAnswer {
  const { dedupe, onChange, silence, forEach } = spec;
  const { matched = 0, rejected = 0, filtered = 0, alarms = 0 } = counts.get(name) ?? {};
  const keys = [dedupe, onChange, silence].reduce((sum, step) => sum + (step ? memory.sizeOf(step.space) : 0), 0);
  // With `forEach`, `onChange` holds back parts rather than publishes, and remembers each part that it lets through.
  const passed = silence
    ? alarms
    : forEach && onChange
      ? memory.changesIn(onChange.space)
      : matched - rejected - filtered;
  return { name, topic: filter, exchange, matched, rejected, filtered, passed, alarms, keys };
}

/** Of every rule, or of those that publish to `from`. */
function describePaths({ config: { rules }, broker }: Parts, topic: string, from?: string): PathAnswer[] {
  const matching = new Set(isTopic(topic) ? rules.matching(topic) : []);
  return rules.all
    .filter(({ exchange }) => exchange === (from ?? exchange))
    .map((rule) => {
      const { queues, exchanges } = reachOf(rule, broker.router);
      return { rule: rule.name, matchesTopic: matching.has(rule), exchanges: [...exchanges], queues: [...queues] };
    });
}
