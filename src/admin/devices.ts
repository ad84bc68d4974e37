import type { DeviceAnswer, Page } from './answers.js';
import { compareNames, matchRank } from './dashboard/format.js';
import type { Observed } from './observed.js';
import type { DevicesQuery } from './requests.js';

/** The devices whose client id, user or address holds `search` in any case. One with that very id comes first. */
export function findDevices({ mqtt }: Observed, query: DevicesQuery): Page<DeviceAnswer> {
  const { search, state, sort, offset, limit } = query;
  const [exact, others]: [DeviceAnswer[], DeviceAnswer[]] = [[], []];
  for (const device of [...mqtt.devices(), ...mqtt.departed()]) {
    if (state !== 'all' && device.isOnline !== (state === 'online')) continue;
    const rank = search === '' ? 'part' : matchRank(device.clientId, search);
    if (rank === 'exact') exact.push(device);
    else if (rank || matchRank(device.username, search) || matchRank(device.address, search)) others.push(device);
  }
  others.sort((a, b) => (sort === 'backlog' && b.queued - a.queued) || compareNames(a.clientId, b.clientId));
  const found = exact.concat(others);
  return { total: found.length, offset, items: found.slice(offset, offset + limit) };
}
