import { ByteReader } from '../../message/byte-reader.js';
import type { ByteWriter } from '../../message/byte-writer.js';
import { Message } from '../../message/message.js';
import { type Claim, DamagedError } from '../storage.js';

/** Small enough that one old, unacknowledged message pins little, and that freed space is easy to reuse. */
export const MAX_PAGE_BYTES = 63 * 1024;
const MAX_PAGE_MESSAGES = 512;
const RECORD_HEADER_BYTES = 14;

/**
 * Consecutive messages of one lane, which are stored as one value:
 *
 *     page   = count u16, created at u64, body bytes of the lane before it u64, its own body bytes u32, record*
 *     record = size u32, [size before the body u32, expires at u48 (0: never), message | blob id u64]
 *
 * A record of size 0 stands for a message that left the queue before the page was written.
 */
export class Page {
  /** `new`: messages may be added. `written`: in a commit that is not flushed yet. */
  state: 'new' | 'written' | 'stored' = 'new';
  count = 0;
  /** Messages that have not left the queue. */
  live = 0;
  size = 0;
  bodyBytes = 0;
  /** `undefined` while they are only on disk. */
  messages: (Message | undefined)[] | undefined = [];
  /** By index, until it is stored. */
  claims: Claim[] | undefined;
  /** By index, for the messages that have one. */
  deadlines: number[] | undefined;
  settled: Uint8Array | undefined;
  hasSettledRecord = false;
  /** Its one message is kept in a blob, which other queues may share. */
  isPointer = false;
  blobId = 0;
  /** How many queues shared the blob when it was made. */
  copies = 1;
  /** Messages from this index on must not be delivered until the page is stored. */
  heldFrom = MAX_PAGE_MESSAGES;
  /** A message went from here to another queue, so this page may only change in the same commit as that queue. */
  hasMoved = false;

  constructor(
    readonly first: number,
    readonly createdAt: number,
    readonly bytesBefore: number,
  ) {}

  /** A stored page with its header read, and its messages not. A pointer's one deadline is read too. */
  static stored(first: number, value: Buffer, isPointer: boolean): Page {
    const input = new ByteReader(value);
    const count = input.u16();
    const page = new Page(first, input.u64(), input.u64());
    page.state = 'stored';
    page.count = page.live = count;
    page.bodyBytes = input.u32();
    page.messages = undefined;
    page.isPointer = isPointer;
    if (isPointer) {
      input.skip(8);
      page.#readDeadline(input, 0);
      page.blobId = input.u64();
    }
    return page;
  }

  /** How many messages a damaged page had, by its own word if that is plausible. */
  static countIn({ bytes }: DamagedError): number {
    const count = bytes && bytes.length >= 2 ? bytes.readUInt16BE() : 0;
    return count > 0 && count <= MAX_PAGE_MESSAGES ? count : 1;
  }

  get end(): number {
    return this.first + this.count;
  }

  accepts(message: Message): boolean {
    const fits = this.count < MAX_PAGE_MESSAGES && this.size + RECORD_HEADER_BYTES + message.size <= MAX_PAGE_BYTES;
    return fits && this.state === 'new' && !this.isPointer;
  }

  add(message: Message, expiresAt: number): void {
    if (expiresAt !== Infinity) this.#setDeadline(this.count, expiresAt);
    this.messages?.push(message);
    this.count++;
    this.live++;
    this.size += RECORD_HEADER_BYTES + message.size;
    this.bodyBytes += message.bodySize;
  }

  expiresAt(index: number): number {
    return this.deadlines?.[index] ?? Infinity;
  }

  isSettled(index: number): boolean {
    return ((this.settled?.[index >> 3] ?? 0) & (1 << (index & 7))) !== 0;
  }

  settle(index: number): void {
    this.settled ??= new Uint8Array(MAX_PAGE_MESSAGES / 8);
    this.settled[index >> 3] = (this.settled[index >> 3] as number) | (1 << (index & 7));
    this.live--;
    if (this.messages) this.messages[index] = undefined;
  }

  encode(out: ByteWriter): void {
    out.reserve(this.isPointer ? 0 : this.size + 22);
    out.u16(this.count);
    out.u64(this.createdAt);
    out.u64(this.bytesBefore);
    out.u32(this.bodyBytes);
    for (let index = 0; index < this.count; index++) {
      const message = this.messages?.[index];
      out.u32(message?.size ?? 0);
      if (!message) continue;
      const expiresAt = this.deadlines?.[index] ?? 0;
      out.u32(message.headSize);
      out.u16(Math.floor(expiresAt / 0x1_0000_0000));
      out.u32(expiresAt >>> 0);
      if (this.isPointer) {
        out.u64(this.blobId);
      } else {
        out.copy(message.bytes, message.start, message.headEnd);
        out.append(message.body);
      }
    }
  }

  /** Fills in `messages` from the stored value, and from the blob that it points to, if any. */
  decode(value: Buffer, blob: Buffer | undefined): void {
    const input = new ByteReader(value, 22);
    const messages: (Message | undefined)[] = [];
    for (let index = 0; index < this.count; index++) {
      const size = input.u32();
      if (size === 0) {
        messages.push(undefined);
        continue;
      }
      if (blob && blob.length !== size) throw new DamagedError('a large message is missing or incomplete');
      const headBytes = input.u32();
      this.#readDeadline(input, index);
      const start = blob ? 0 : input.skip(size);
      messages.push(Message.within(blob ?? value, start, start + headBytes, start + size));
    }
    this.messages = messages;
    this.size = (blob ?? value).length;
  }

  #readDeadline(input: ByteReader, index: number): void {
    const expiresAt = input.u16() * 0x1_0000_0000 + input.u32();
    if (expiresAt > 0) this.#setDeadline(index, expiresAt);
  }

  #setDeadline(index: number, expiresAt: number): void {
    this.deadlines ??= [];
    this.deadlines[index] = expiresAt;
  }
}
