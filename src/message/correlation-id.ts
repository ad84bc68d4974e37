// MQTT's Correlation Data is bytes, while AMQP libraries read a correlation id as UTF-8: aio-pika and py-amqp fail on
// anything else, and amqplib garbles it. So data that is not text travels in base64.

import { isUtf8 } from 'node:buffer';

const PREFIX = 'causeway-base64:';

/** Data of this length fits a short string, whatever it holds. */
export const MAX_BINARY_CORRELATION_BYTES = Math.floor((255 - PREFIX.length) / 4) * 3;

export function toCorrelationId(data: Buffer): string {
  const text = data.toString();
  return isUtf8(data) && !text.startsWith(PREFIX) ? text : PREFIX + data.toString('base64');
}

export function toCorrelationData(id: string | Buffer): Buffer {
  const isEncoded = typeof id === 'string' && id.startsWith(PREFIX);
  return isEncoded ? Buffer.from(id.slice(PREFIX.length), 'base64') : Buffer.from(id);
}
