import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findDevices } from '../../../src/admin/devices.js';

test('any page of a fleet is that part of the fleet in numeric order', () => {
  const ordered = Array.from({ length: 1000 }, (_, n) => ({ clientId: `meter-${n}` }));
  const mqtt = { devices: () => ordered.map((_, n) => ordered[(n * 7) % 1000]), departed: () => [] };
  const property = fc.property(fc.nat(1100), fc.nat(300), (offset, limit) => {
    const { items } = findDevices({ mqtt }, { search: '', state: 'all', sort: 'id', offset, limit });
    expect(items).toEqual(ordered.slice(offset, offset + limit));
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
