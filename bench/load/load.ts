import type { AmqpOptions } from './amqp-client.js';
import { writeDigits } from './ledger.js';
import type { MqttOptions } from './mqtt-client.js';

/** Who sends what to whom. Topics are `<name>/<name>-<device>/<sensor>`. */
export interface Load extends MqttOptions, AmqpOptions {
  readonly name: string;
  readonly from: 'mqtt' | 'mqtts' | 'ws' | 'amqp';
  readonly to: 'amqp' | 'mqtt';
  readonly devices: number;
  /** Connections that publish, if fewer than devices. */
  readonly publishers?: number;
  /** The last level of the topic takes this many values in turn. */
  readonly sensors: number;
  readonly bytes: number;
  /** Bodies are JSON reports, full of fields. */
  readonly isReport?: boolean;
  /** The size of a body at the consumer, where a rule makes a new one. */
  readonly deliveredBytes?: number;
  /** Messages outstanding per publisher. */
  readonly inFlight: number;
  /** What ends a message's flight. Delivery bounds a load that has no acknowledgement, or no queue to fall back on. */
  readonly landing: 'acknowledgement' | 'delivery';
  /** Sends at this rate, whatever is outstanding. */
  readonly perSecond?: number;
  /** Bodies are JSON with this many severities, and the queue has as many priorities. */
  readonly priorities?: number;
  /** Queues or subscribers that each get every message. */
  readonly copies: number;
  /** Each device has a queue or a subscriber of its own. */
  readonly perDevice?: boolean;
  /** Each sensor has a binding of its own. */
  readonly bindSensors?: boolean;
}

export const DEFAULT_LOAD: Load = {
  name: 'bench',
  from: 'mqtt',
  to: 'amqp',
  exchange: 'amq.topic',
  qos: 1,
  devices: 100,
  sensors: 1,
  bytes: 128,
  inFlight: 20,
  landing: 'acknowledgement',
  copies: 1,
};

export const SENSOR_DIGITS = 4;

export function deviceName({ name }: Load, device: number): string {
  return `${name}-${device}`;
}

export function subscriberName({ name }: Load, receiver: number): string {
  return `${name}-subscriber-${receiver}`;
}

export function sensorName(sensor: number): string {
  const bytes = Buffer.alloc(SENSOR_DIGITS);
  writeDigits(bytes, 0, SENSOR_DIGITS, sensor);
  return bytes.toString();
}

/** Queues or subscribers. */
export function receiverCount(load: Load): number {
  return load.perDevice ? load.devices : load.copies;
}

export function receiverFilter(load: Load, receiver: number, sensor = '+'): string {
  return `${load.name}/${load.perDevice ? deviceName(load, receiver) : '+'}/${sensor}`;
}

export function queueName({ name }: Load, receiver = 0): string {
  return `causeway-${name}-${receiver}`;
}
