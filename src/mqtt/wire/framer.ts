import { ByteReader, MalformedError } from '../../message/byte-reader.js';
import { Input } from '../../net/input.js';
import { readVarint } from './fields.js';

/** The first byte, and up to four of length. */
const MAX_HEADER_BYTES = 5;

/** Cuts a stream into packets. */
export class Framer extends Input {
  /** The first byte of the packet that `peek` last saw. */
  header = 0;
  /** Its declared size with the fixed header, known before the rest arrives, or 0 while that is incomplete. */
  size = 0;

  /** The body of the next packet, if it is all here. It stays the next packet until `consume`. */
  peek(): ByteReader | undefined {
    this.size = 0;
    let headerBytes = 1;
    do {
      if (!this.gather(++headerBytes)) return undefined;
    } while (headerBytes < MAX_HEADER_BYTES && (this.bytes[this.position + headerBytes - 1] as number) >= 0x80);
    const header = new ByteReader(this.bytes, this.position);
    this.header = header.u8();
    this.size = headerBytes + readVarint(header);
    if (!this.gather(this.size)) return undefined;
    return new ByteReader(this.bytes, this.position + headerBytes, this.position + this.size);
  }

  /** How many of the whole packets that wait here start with this byte. */
  count(header: number): number {
    const ahead = new Framer();
    this.gather(this.length);
    ahead.push(this.bytes.subarray(this.position));
    let count = 0;
    try {
      for (; ahead.peek(); ahead.consume()) if (ahead.header === header) count++;
    } catch (error) {
      // It ends the connection when its turn comes.
      if (!(error instanceof MalformedError)) throw error;
    }
    return count;
  }

  consume(): void {
    this.position += this.size;
  }
}
