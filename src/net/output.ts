import type { Writable } from 'node:stream';
import { ByteWriter } from '../message/byte-writer.js';

/** From this size, a separate write costs less than a copy. */
const MIN_UNCOPIED_BYTES = 16 * 1024;

const FIRST_BUFFER_BYTES = 1024;
const MAX_SPARE_BYTES = 16 * 1024 * 1024;

/** What one link sends in one turn. It is only lent for that turn, so that an idle connection holds no buffer. */
export class Output {
  static readonly #spares: Output[] = [];
  static #spareBytes = 0;

  readonly writer = new ByteWriter(FIRST_BUFFER_BYTES);
  /** Buffers that are sent without a copy, each with its place among the writer's bytes. */
  readonly #inserts: [position: number, bytes: Uint8Array][] = [];
  #insertedBytes = 0;

  static borrow(): Output {
    const output = Output.#spares.pop() ?? new Output();
    Output.#spareBytes -= output.writer.bytes.length;
    return output;
  }

  get length(): number {
    return this.writer.length + this.#insertedBytes;
  }

  add(bytes: Uint8Array): void {
    if (bytes.length < MIN_UNCOPIED_BYTES) {
      this.writer.append(bytes);
      return;
    }
    this.#inserts.push([this.writer.length, bytes]);
    this.#insertedBytes += bytes.length;
  }

  /** Sends it all in one write, and must not be used afterwards. Returns what the stream has had to queue. */
  sendTo(stream: Writable): Uint8Array[] | undefined {
    // A few bytes in a long queue must not keep the whole buffer alive.
    const isCopied = stream.writableLength > 0;
    const written = this.writer.bytes.subarray(0, this.writer.end);
    const pieces = this.#interleave(isCopied ? Buffer.from(written) : written);
    if (pieces.length > 1) stream.cork();
    for (const piece of pieces) stream.write(piece);
    if (pieces.length > 1) stream.uncork();
    const isQueued = stream.writableLength > 0;
    if (isCopied || !isQueued) this.#giveBack();
    return isQueued ? pieces : undefined;
  }

  #interleave(written: Buffer): Uint8Array[] {
    if (this.#inserts.length === 0) return written.length > 0 ? [written] : [];
    const pieces: Uint8Array[] = [];
    let start = 0;
    for (const [position, insert] of this.#inserts.splice(0)) {
      if (position > start) pieces.push(written.subarray(start, position));
      pieces.push(insert);
      start = position;
    }
    if (written.length > start) pieces.push(written.subarray(start));
    return pieces;
  }

  #giveBack(): void {
    const { length } = this.writer.bytes;
    if (Output.#spareBytes + length > MAX_SPARE_BYTES) return;
    this.writer.discard();
    this.#insertedBytes = 0;
    Output.#spareBytes += length;
    Output.#spares.push(this);
  }
}
