import type { DeviceAnswer, Page } from './answers.js';
import { compareNames, matchRank } from './dashboard/format.js';
import type { GatewayAccess } from './gateway-access.js';
import type { DevicesQuery } from './requests.js';

const MAX_SORTED = 100;
/** Looking at so many devices costs about as much as one publish. */
const DEVICES_PER_UNIT = 4;
const DEVICES_PER_STEP = 200;

type Compare = (a: DeviceAnswer, b: DeviceAnswer) => number;

/**
 * The devices whose client id, user or address holds `search` in any case. One with that very id comes first.
 * It is a job for the scheduler, since a fleet may be large.
 */
export function* findDevices({ mqtt }: GatewayAccess, query: DevicesQuery): Generator<number, Page<DeviceAnswer>> {
  const { search, state, sort, offset, limit } = query;
  // By id, since a device that reconnects between two steps is met twice.
  const found = new Map<string, DeviceAnswer>();
  const exact = new Set<DeviceAnswer>();
  for (const devices of [mqtt.devices(), mqtt.departed()]) {
    yield* inSteps(devices, (device) => {
      if (state !== 'all' && device.isOnline !== (state === 'online')) return;
      const rank = search === '' ? 'part' : matchRank(device.clientId, search);
      if (rank === 'exact') exact.add(device);
      if (rank || matchRank(device.username, search) || matchRank(device.address, search))
        found.set(device.clientId, device);
    });
  }
  const compare: Compare = (a, b) =>
    Number(exact.has(b)) - Number(exact.has(a)) ||
    (sort === 'backlog' && b.queued - a.queued) ||
    compareNames(a.clientId, b.clientId);
  return { total: found.size, offset, items: yield* sortedSlice([...found.values()], offset, offset + limit, compare) };
}

/** A slice of the sorted list, found by partitioning, which is much less work than sorting a whole fleet. */
function* sortedSlice(
  items: DeviceAnswer[],
  start: number,
  end: number,
  compare: Compare,
): Generator<number, DeviceAnswer[]> {
  if (end <= Math.max(start, 0) || start >= items.length) return [];
  if (items.length <= MAX_SORTED) return items.sort(compare).slice(Math.max(start, 0), end);
  const [pivot] = items.splice(Math.floor(Math.random() * items.length), 1) as [DeviceAnswer];
  const [low, high]: [DeviceAnswer[], DeviceAnswer[]] = [[], []];
  yield* inSteps(items, (item) => (compare(item, pivot) < 0 ? low : high).push(item));
  const at = low.length;
  const middle = start <= at && at < end ? [pivot] : [];
  return [
    ...(yield* sortedSlice(low, start, end, compare)),
    ...middle,
    ...(yield* sortedSlice(high, start - at - 1, end - at - 1, compare)),
  ];
}

function* inSteps(devices: Iterable<DeviceAnswer>, visit: (device: DeviceAnswer) => void): Generator<number> {
  let count = 0;
  for (const device of devices) {
    visit(device);
    if (++count % DEVICES_PER_STEP === 0) yield DEVICES_PER_STEP / DEVICES_PER_UNIT;
  }
}
