import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findDevices } from '../../../src/admin/devices.js';

const ALL = { search: '', state: 'all', sort: 'id', offset: 0, limit: 100 };

function finish(job) {
  for (let step = job.next(); ; step = job.next()) if (step.done) return step.value;
}

test('a large fleet is listed in steps, and a device that reconnects between two of them only once', () => {
  const fleet = new Map(Array.from({ length: 1000 }, (_, n) => [n, { clientId: `meter-${n}` }]));
  const job = findDevices({ mqtt: { devices: () => fleet.values(), departed: () => [] } }, ALL);
  expect(job.next().done).toBe(false);
  fleet.delete(0);
  fleet.set(0, { clientId: 'meter-0' });
  const { total, items } = finish(job);
  expect([total, items[0].clientId, items[1].clientId]).toEqual([1000, 'meter-0', 'meter-1']);
});

test('any page of a fleet is that part of the fleet in numeric order', () => {
  const ordered = Array.from({ length: 1000 }, (_, n) => ({ clientId: `meter-${n}` }));
  const mqtt = { devices: () => ordered.map((_, n) => ordered[(n * 7) % 1000]), departed: () => [] };
  const property = fc.property(fc.nat(1100), fc.nat(300), (offset, limit) => {
    const { items } = finish(findDevices({ mqtt }, { ...ALL, offset, limit }));
    expect(items).toEqual(ordered.slice(offset, offset + limit));
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
