const NO_BYTES = Buffer.alloc(0);

/** Smaller chunks are merged, since each costs a few hundred bytes of its own. */
const MIN_CHUNK_BYTES = 1024;

/**
 * The bytes that a peer has sent and no one has read yet. A packet that arrives whole is read where it lies; one that
 * does not is copied together once, when it is complete. Nothing is ever overwritten.
 */
export class Input {
  /** Reading goes on at `bytes[position]`. */
  bytes: Buffer = NO_BYTES;
  position = 0;
  #chunks: Buffer[] = [];
  #chunkBytes = 0;

  get length(): number {
    return this.bytes.length - this.position + this.#chunkBytes;
  }

  /** The memory that it keeps alive. */
  get heldBytes(): number {
    return this.bytes.length + this.#chunkBytes;
  }

  push(chunk: Buffer): void {
    if (this.length === 0) {
      this.#readFrom(chunk);
      return;
    }
    const last = this.#chunks.at(-1);
    if (last && last.length < MIN_CHUNK_BYTES) this.#chunks[this.#chunks.length - 1] = Buffer.concat([last, chunk]);
    else this.#chunks.push(chunk);
    this.#chunkBytes += chunk.length;
  }

  /** Whether the next `size` bytes have arrived. If so, they lie together from `bytes[position]`. */
  gather(size: number): boolean {
    return this.bytes.length - this.position >= size || this.#join(size);
  }

  #join(size: number): boolean {
    if (this.length < size) {
      // An idle connection holds no buffer.
      if (this.position === this.bytes.length) this.#readFrom(NO_BYTES);
      return false;
    }
    const parts = this.position < this.bytes.length ? [this.bytes.subarray(this.position)] : [];
    const { length } = this;
    let joinedBytes = parts[0]?.length ?? 0;
    let used = 0;
    for (; joinedBytes < size; used++) joinedBytes += (this.#chunks[used] as Buffer).length;
    for (const chunk of this.#chunks.splice(0, used)) parts.push(chunk);
    const last = parts.at(-1) as Buffer;
    if (parts.length > 1 && joinedBytes > size) this.#chunks.unshift(last.subarray(size - joinedBytes));
    this.#readFrom(parts.length > 1 ? Buffer.concat(parts, size) : last);
    this.#chunkBytes = length - this.bytes.length;
    return true;
  }

  #readFrom(bytes: Buffer): void {
    this.bytes = bytes;
    this.position = 0;
  }
}
