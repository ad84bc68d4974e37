import { crc32 } from 'node:zlib';
import type { GroupAnswer, GroupsAnswer } from '../admin/answers.js';
import { formatPosition } from '../admin/messages.js';
import type { Position } from '../broker/backlog/lane.js';
import type { Queue } from '../broker/queue.js';
import { decodeRecord, ruleOf, type SetAsideRecord } from '../broker/set-aside-record.js';
import type { Monitor } from '../monitor/monitor.js';
import { costOf } from '../monitor/scheduler.js';

const MAX_GROUPS = 200;
const STEP_COST = 100;

type Group = Pick<GroupAnswer, 'id' | 'cause' | 'rule' | 'destination'>;
type CountedGroup = Omit<GroupAnswer, 'count' | 'expired'> & { count: number; expired: number };

/** Reasons that differ only in their numbers count as one cause. */
export function groupOf(record: SetAsideRecord): Group {
  const { to, reason } = record;
  const rule = ruleOf(record);
  const destination = to.kind === 'queue' ? `queue ${to.name}` : to.kind;
  const id = crc32(JSON.stringify([reason.replace(/\d+/g, '0'), rule, destination]));
  return { id: id.toString(16).padStart(8, '0'), cause: reason, rule, destination };
}

/** The groups in `causeway.rejected` or `causeway.unrouted`, largest first, and how many messages they leave out. */
export async function listGroups(monitor: Monitor, queue: Queue): Promise<GroupsAnswer> {
  const { clock, scheduler } = monitor;
  const groups = new Map<string, CountedGroup>();
  let others = 0;

  const count = (record: SetAsideRecord, position: Position, arrivedAt: number): void => {
    const group = groupOf(record);
    const oldestAt = record.keptAt ?? clock.toWall(arrivedAt);
    const counted = groups.get(group.id) ?? {
      ...group,
      count: 0,
      expired: 0,
      oldestAt,
      first: formatPosition(position),
    };
    if (counted.count === 0 && groups.size === MAX_GROUPS) others++;
    else groups.set(group.id, counted);
    counted.count++;
    if (record.expiresAt <= clock.now()) counted.expired++;
  };

  function* scan(): Generator<number> {
    let next = { level: 0, sequence: 0 };
    for (let left = queue.depth; left > 0; ) {
      let cost = 0;
      for (const { read, level, sequence, arrivedAt } of queue.backlog.places(queue.backlog.offsetOf(next))) {
        const stored = read();
        count(decodeRecord(stored, arrivedAt), { level, sequence }, arrivedAt);
        next = { level, sequence: sequence + 1 };
        cost += 2 * costOf(stored.size);
        if (--left === 0 || cost > STEP_COST) break;
      }
      if (cost === 0) return;
      yield cost;
    }
  }

  await scheduler.run('send', scan());
  return { now: clock.wall(), groups: [...groups.values()].sort((a, b) => b.count - a.count), others };
}
