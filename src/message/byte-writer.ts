const NO_BYTES = Buffer.alloc(0);

/** Below these sizes a loop in JavaScript beats a call into the runtime. */
const SHORT_COPY_BYTES = 256;
const SHORT_TEXT_LENGTH = 64;

const NO_VIEW = viewOf(NO_BYTES);

/** One copy after another comes from the same slab or page. */
let lastSource: Buffer = NO_BYTES;
let lastSourceView = NO_VIEW;

function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** A value is longer than the field that must hold it. */
export class TooLongError extends RangeError {}

/**
 * Appends big-endian fields to a slab. The piece being written is always `bytes[start, end)`.
 * Finished pieces are never overwritten, so they can be handed on without a copy.
 */
export class ByteWriter {
  bytes: Buffer = NO_BYTES;
  start = 0;
  end = 0;
  #view = NO_VIEW;
  readonly #slabBytes: number;

  constructor(slabBytes = 512) {
    this.#slabBytes = slabBytes;
  }

  /** The size of the current piece. It also serves as a position for `patchU32`. */
  get length(): number {
    return this.end - this.start;
  }

  /** Makes room for `size` more bytes. This may move the current piece to a new slab. */
  reserve(size: number): void {
    if (this.end + size > this.bytes.length) this.#grow(size);
  }

  u8(value: number): void {
    this.reserve(1);
    this.bytes[this.end++] = value;
  }

  u16(value: number): void {
    this.reserve(2);
    this.#view.setUint16(this.end, value);
    this.end += 2;
  }

  u32(value: number): void {
    this.reserve(4);
    this.#view.setUint32(this.end, value);
    this.end += 4;
  }

  /** Takes any safe integer; a negative one is written in two's complement. */
  u64(value: number): void {
    this.u32(Math.floor(value / 0x1_0000_0000));
    this.u32(value >>> 0);
  }

  f64(value: number): void {
    this.reserve(8);
    this.end = this.bytes.writeDoubleBE(value, this.end);
  }

  patchU32(position: number, value: number): void {
    this.#view.setUint32(this.start + position, value);
  }

  /** Leaves room for a 32-bit size, which `endSized` fills in. */
  beginSized(): number {
    this.u32(0);
    return this.length;
  }

  endSized(position: number): void {
    this.patchU32(position - 4, this.length - position);
  }

  append(source: Uint8Array): void {
    this.reserve(source.length);
    this.bytes.set(source, this.end);
    this.end += source.length;
  }

  copy(source: Buffer, start: number, end: number): void {
    const size = end - start;
    if (size > SHORT_COPY_BYTES) {
      this.append(source.subarray(start, end));
      return;
    }
    if (source !== lastSource) {
      lastSource = source;
      lastSourceView = viewOf(source);
    }
    this.reserve(size);
    const from = lastSourceView;
    const to = this.#view;
    const shift = this.end - start;
    let at = start;
    for (; at + 4 <= end; at += 4) to.setInt32(at + shift, from.getInt32(at, true), true);
    for (; at < end; at++) to.setUint8(at + shift, from.getUint8(at));
    this.end += size;
  }

  /** Writes UTF-8 with no length before it. */
  text(value: string): void {
    const { length } = value;
    if (length <= SHORT_TEXT_LENGTH) {
      this.reserve(length);
      const { bytes, end } = this;
      let seen = 0;
      for (let i = 0; i < length; i++) {
        const code = value.charCodeAt(i);
        seen |= code;
        bytes[end + i] = code;
      }
      if (seen < 0x80) {
        this.end += length;
        return;
      }
    }
    this.reserve(Buffer.byteLength(value));
    this.end += this.bytes.write(value, this.end);
  }

  /** @throws TooLongError past 255 bytes. */
  shortString(value: string | Uint8Array): void {
    this.u8(0);
    const position = this.length;
    this.#string(value);
    const size = this.length - position;
    if (size > 255) throw new TooLongError(`${size} bytes do not fit an AMQP short string (255 bytes)`);
    this.bytes[this.start + position - 1] = size;
  }

  longString(value: string | Uint8Array): void {
    const position = this.beginSized();
    this.#string(value);
    this.endSized(position);
  }

  /** Ends the current piece and returns it. */
  take(): Buffer {
    const piece = this.bytes.subarray(this.start, this.end);
    this.next();
    return piece;
  }

  /** Ends the current piece, for a caller that has noted where it lies. */
  next(): void {
    if (this.bytes.length > this.#slabBytes) {
      // An outsize slab belongs to the one piece that needed it.
      this.bytes = NO_BYTES;
      this.#view = NO_VIEW;
      this.end = 0;
    }
    this.start = this.end;
  }

  /** Forgets the current piece. */
  discard(): void {
    this.end = this.start;
  }

  #string(value: string | Uint8Array): void {
    if (typeof value === 'string') this.text(value);
    else this.append(value);
  }

  #grow(size: number): void {
    const { length } = this;
    const bytes = Buffer.allocUnsafeSlow(Math.max(this.#slabBytes, length * 2 + size));
    this.bytes.copy(bytes, 0, this.start, this.end);
    this.bytes = bytes;
    this.#view = viewOf(bytes);
    this.start = 0;
    this.end = length;
  }
}
