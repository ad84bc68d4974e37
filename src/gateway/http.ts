import { AdminServer } from '../admin/admin-server.js';
import { reachOf } from '../config/reach.js';
import { isTopic } from '../topic/filter.js';
import type { FileReloader } from './file-reloader.js';
import { explainLive } from './live-explain.js';
import type { Parts } from './parts.js';
import { ReplayProgress, replay, setAsideQueue } from './replay.js';
import { retire } from './retire.js';
import { listGroups } from './set-aside-groups.js';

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
    rules: () =>
      parts.config.rules.all.map(({ name, filter, exchange, spec: { dedupe, onChange, silence } }) => {
        const { matched = 0, rejected = 0, filtered = 0, alarms = 0 } = uplink.counts.get(name) ?? {};
        const keys = [dedupe, onChange, silence].reduce(
          (sum, step) => sum + (step ? uplink.memory.sizeOf(step.space) : 0),
          0,
        );
        return { name, topic: filter, exchange, matched, rejected, filtered, alarms, keys };
      }),
    paths(topic, from) {
      const { rules } = parts.config;
      const matching = new Set(isTopic(topic) ? rules.matching(topic) : []);
      return rules.all
        .filter(({ exchange }) => exchange === (from ?? exchange))
        .map((rule) => {
          const { queues, steps } = reachOf(rule, broker.router);
          const passed = steps.flatMap(({ kind, destination }) => (kind === 'exchange' ? destination : []));
          const exchanges = [...new Set([rule.exchange, ...passed])];
          return { rule: rule.name, matchesTopic: matching.has(rule), exchanges, queues: [...queues] };
        });
    },
    retire: (gatewayId) => retire(parts, gatewayId),
    downlink: () =>
      parts.config.downlink.map((rule) => {
        const { name, queue } = rule;
        return { name, queue, sent: bridges.sentBy(rule) ?? mqtt.downlinkCounts.get(name) ?? 0 };
      }),
    explain: (publish) => explainLive(parts, publish),
    replay(request) {
      const progress = new ReplayProgress();
      return { progress, done: replay(parts, request, progress) };
    },
    groups: (which) => listGroups(broker.monitor, setAsideQueue(broker, which)),
  });
}
