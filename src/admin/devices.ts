import type { DeviceAnswer, Page } from './answers.js';
import { compareNames, matchRank } from './dashboard/format.js';
import type { GatewayAccess } from './gateway-access.js';
import type { DevicesQuery } from './requests.js';

const MAX_SORTED = 100;

/** The devices whose client id, user or address holds `search` in any case. One with that very id comes first. */
export function findDevices({ mqtt }: GatewayAccess, query: DevicesQuery): Page<DeviceAnswer> {
  const { search, state, sort, offset, limit } = query;
  const found: DeviceAnswer[] = [];
  const exact = new Set<DeviceAnswer>();
  for (const device of [...mqtt.devices(), ...mqtt.departed()]) {
    if (state !== 'all' && device.isOnline !== (state === 'online')) continue;
    const rank = search === '' ? 'part' : matchRank(device.clientId, search);
    if (rank === 'exact') exact.add(device);
    if (rank || matchRank(device.username, search) || matchRank(device.address, search)) found.push(device);
  }
  const compare = (a: DeviceAnswer, b: DeviceAnswer): number =>
    Number(exact.has(b)) - Number(exact.has(a)) ||
    (sort === 'backlog' && b.queued - a.queued) ||
    compareNames(a.clientId, b.clientId);
  return { total: found.length, offset, items: sortedSlice(found, offset, offset + limit, compare) };
}

/** A slice of the sorted list, found by partitioning: sorting a whole fleet would hold up the gateway. */
function sortedSlice<T>(items: T[], start: number, end: number, compare: (a: T, b: T) => number): T[] {
  if (end <= Math.max(start, 0) || start >= items.length) return [];
  if (items.length <= MAX_SORTED) return items.sort(compare).slice(Math.max(start, 0), end);
  const [pivot] = items.splice(Math.floor(Math.random() * items.length), 1) as [T];
  const [low, high]: [T[], T[]] = [[], []];
  for (const item of items) (compare(item, pivot) < 0 ? low : high).push(item);
  const at = low.length;
  const middle = start <= at && at < end ? [pivot] : [];
  return [
    ...sortedSlice(low, start, end, compare),
    ...middle,
    ...sortedSlice(high, start - at - 1, end - at - 1, compare),
  ];
}
