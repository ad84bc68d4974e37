// Looking into a queue. A message is named by its position, which holds while those around it come and go.

import type { Place, Position } from '../broker/backlog/lane.js';
import type { Queue } from '../broker/queue.js';
import { withoutRecord } from '../broker/set-aside-record.js';
import { DamagedError } from '../broker/storage.js';
import { type FieldValue, isList, isTable, NO_FIELDS, Tagged, toJson } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import type { Clock } from '../monitor/clock.js';
import type { Fields, MessageAnswer, Page } from './answers.js';
import { preview } from './preview.js';
import { type MessagesQuery, notFound } from './requests.js';

/** Looking into a queue holds up everything else, so one request reads no more than this from the store. */
const MAX_READ_BYTES = 96 * 1024 * 1024;

/**
 * Waiting messages in order of delivery. They stay where they are.
 * @throws HttpError
 */
export function browseQueue(queue: Queue, query: MessagesQuery, clock: Clock): Page<MessageAnswer> {
  const { backlog } = queue;
  const total = backlog.depth;
  const { limit, bodyBytes, from, after, before, last } = query;
  const anchor = from ?? (after && { ...after, sequence: after.sequence + 1 });
  const end = before ? backlog.offsetOf(before) : last ? total : undefined;
  const start = end === undefined ? (anchor ? backlog.offsetOf(anchor) : query.offset) : Math.max(end - limit, 0);
  const count = Math.min(limit, (end ?? total) - start);

  const items: MessageAnswer[] = [];
  let readBytes = 0;
  try {
    const places = placesAt(queue, start, count);
    // A page that is cut short keeps the side that it was asked from.
    for (const place of end === undefined ? places : places.reverse()) {
      const message = place.read();
      items.push(describeMessage(withoutRecord(message), place, bodyBytes, clock));
      readBytes += message.size;
      if (readBytes > MAX_READ_BYTES) break;
    }
  } catch (error) {
    if (!(error instanceof DamagedError) || items.length === 0) throw error;
  }
  return end === undefined
    ? { total, offset: start, items }
    : { total, offset: end - items.length, items: items.reverse() };
}

/** @throws HttpError */
export function messageAt(queue: Queue, position: Position): Message {
  const [place] = placesAt(queue, queue.backlog.offsetOf(position), 1);
  if (place?.level === position.level && place.sequence === position.sequence) return place.read();
  return notFound(`message ${formatPosition(position)} is no longer waiting in '${queue.name}'`);
}

function placesAt({ backlog }: Queue, offset: number, count: number): Place[] {
  const places: Place[] = [];
  if (count <= 0) return places;
  for (const place of backlog.places(offset)) if (places.push(place) === count) break;
  return places;
}

export function formatPosition({ level, sequence }: Position): string {
  return `${level}-${sequence}`;
}

function describeMessage(message: Message, place: Place, bodyBytes: number, clock: Clock): MessageAnswer {
  const { headers = NO_FIELDS, ...rest } = message.properties;
  const properties = Object.entries(rest).filter((entry): entry is [string, string] => entry[1] !== undefined);
  const withBytes = (fields: Iterable<[string, FieldValue]>) =>
    [...fields].filter(([, value]) => holdsBytes(value)).map(([name]) => name);
  return {
    position: formatPosition(place),
    arrivedAt: clock.toWall(place.arrivedAt),
    exchange: message.exchange,
    routingKey: message.routingKey,
    properties: toJson(new Map(properties)) as Fields,
    headers: toJson(headers) as Fields,
    binary: { properties: withBytes(properties), headers: withBytes(headers) },
    body: preview(message.body, bodyBytes),
  };
}

function holdsBytes(value: FieldValue): boolean {
  if (isList(value) || isTable(value)) return [...value.values()].some(holdsBytes);
  return Buffer.isBuffer(value instanceof Tagged ? value.value : value);
}
