// frame                = type u8, channel u16, size u32, payload, 0xCE
// header frame payload = class id u16, weight u16, body size u64, property list

import { ByteReader, MalformedError } from '../message/byte-reader.js';
import { ByteWriter } from '../message/byte-writer.js';
import { writeField } from '../message/field-table.js';
import type { FieldValue } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import { Input } from '../net/input.js';
import type { Link } from '../net/link.js';

export const FrameType = { method: 1, header: 2, body: 3, heartbeat: 8 } as const;
export const PROTOCOL_HEADER = Buffer.from('AMQP\x00\x00\x09\x01', 'latin1');

/** The bounds of `frame_max`. */
export const MIN_FRAME_BYTES = 4096;
export const MAX_FRAME_BYTES = 128 * 1024;

const HEAD_BYTES = 7;
export const FRAME_OVERHEAD = HEAD_BYTES + 1;
const FRAME_END = 0xce;
const NO_PAYLOAD = new ByteReader(Buffer.alloc(0));

/** Returns the position to pass to `endFrame`. */
export function beginFrame(out: ByteWriter, type: number, channel: number): number {
  out.u8(type);
  out.u16(channel);
  return out.beginSized();
}

export function endFrame(out: ByteWriter, position: number): void {
  out.endSized(position);
  out.u8(FRAME_END);
}

/** A large payload is not copied, so it must never change. */
function sendFrame(link: Link, type: number, channel: number, payload: Uint8Array): void {
  const { out } = link;
  out.patchU32(beginFrame(out, type, channel) - 4, payload.length);
  link.write(payload);
  link.out.u8(FRAME_END);
}

/** Cuts a stream into frames. */
export class FrameReader extends Input {
  /** The current frame. */
  type = 0;
  channel = 0;
  payload = NO_PAYLOAD;
  #frameStart = 0;

  /** The next `size` bytes outside any frame, once they have arrived. */
  take(size: number): Buffer | undefined {
    if (!this.gather(size)) return undefined;
    this.position += size;
    return this.bytes.subarray(this.position - size, this.position);
  }

  /**
   * Moves to the next frame, if all of it has arrived.
   * @throws MalformedError, for an oversized frame as soon as its size is known.
   */
  next(maxPayloadBytes: number): boolean {
    if (!this.gather(HEAD_BYTES)) {
      this.payload = NO_PAYLOAD;
      return false;
    }
    const size = this.bytes.readUInt32BE(this.position + 3);
    if (size > maxPayloadBytes)
      throw new MalformedError(`a frame of ${size} bytes is over the limit of ${maxPayloadBytes}`);
    if (!this.gather(size + FRAME_OVERHEAD)) return false;

    const { bytes, position: start } = this;
    const end = start + HEAD_BYTES + size;
    if (bytes[end] !== FRAME_END) throw new MalformedError('a frame lacks its end marker');
    this.type = bytes[start] as number;
    this.channel = ((bytes[start + 1] as number) << 8) | (bytes[start + 2] as number);
    this.payload = new ByteReader(bytes, start + HEAD_BYTES, end);
    this.#frameStart = start;
    this.position = end + 1;
    return true;
  }

  /** Has `next` yield the current frame again. */
  putBack(): void {
    this.position = this.#frameStart;
  }
}

export const BASIC_CLASS = 60;
const HEADER_OVERHEAD = FRAME_OVERHEAD + 12;

/** A body may take many frames, but the properties must fit one. */
export function fitsFrame(message: Message, frameMax: number): boolean {
  return message.propertiesSize + HEADER_OVERHEAD <= frameMax;
}

/** Writes the header frame and the body frames that follow a method. */
export function writeContent(link: Link, channel: number, whole: Message, frameMax: number): void {
  const message = fitsFrame(whole, frameMax) ? whole : trimmed(whole, frameMax);
  const { body } = message;
  const step = frameMax - FRAME_OVERHEAD;
  const { out } = link;

  const header = beginFrame(out, FrameType.header, channel);
  out.u32(BASIC_CLASS << 16);
  out.u64(body.length);
  out.copy(message.bytes, message.propertiesStart, message.headEnd);
  endFrame(out, header);
  for (let start = 0; start < body.length; start += step) {
    sendFrame(link, FrameType.body, channel, body.length <= step ? body : body.subarray(start, start + step));
  }
}

/** Keeps the headers that fit, Causeway's own first. The other properties always fit the smallest frame. */
function trimmed(message: Message, frameMax: number): Message {
  const headers = new Map<string, FieldValue>([['causeway-trimmed', true]]);
  const bare = message.with({ headers });
  let room = frameMax - HEADER_OVERHEAD - bare.propertiesSize;
  const isOwn = (name: string): number => Number(/^(causeway|mqtt)-/.test(name));
  const scratch = new ByteWriter();
  for (const [name, value] of [...(message.properties.headers ?? [])].sort(([a], [b]) => isOwn(b) - isOwn(a))) {
    writeField(scratch, name, value);
    if (scratch.length <= room && !headers.has(name)) {
      room -= scratch.length;
      headers.set(name, value);
    }
    scratch.discard();
  }
  return message.with({ headers });
}
