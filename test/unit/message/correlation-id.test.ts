import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  MAX_BINARY_CORRELATION_BYTES,
  toCorrelationData,
  toCorrelationId,
} from '../../../src/message/correlation-id.js';

test('any correlation data that fits becomes a short string of text, and comes back from it', () => {
  const bytes = fc.uint8Array({ maxLength: MAX_BINARY_CORRELATION_BYTES, size: 'max' });
  const lookalike = fc.string().map((text) => `causeway-base64:${text}`);
  fc.assert(
    fc.property(fc.oneof(bytes, lookalike, fc.string({ unit: 'binary' })), (given) => {
      const sent = Buffer.from(toCorrelationId(Buffer.from(given)));
      expect(sent.length).toBeLessThanOrEqual(255);
      expect(toCorrelationData(sent.toString())).toEqual(Buffer.from(given));
    }),
    { seed: 1 },
  );
});

test('text stays as it is', () => {
  expect(toCorrelationId(Buffer.from('größe-7'))).toBe('größe-7');
});
