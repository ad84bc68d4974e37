import { Refusal } from '../broker/refusal.js';
import { ByteReader, MalformedError } from '../message/byte-reader.js';
import { Message } from '../message/message.js';
import { type Properties, readProperties } from '../message/properties.js';
import type { Method } from './codec.js';
import { ConnectionError } from './errors.js';
import { BASIC_CLASS } from './frames.js';
import type { Session } from './session.js';

type Publish = Method<'basic.publish'>;

const NO_BYTES: Buffer = Buffer.alloc(0);

/** Puts a message together from its method, its header frame and its body frames. */
export class ContentAssembler {
  readonly #session: Session;
  readonly #complete: (method: Publish, message: Message) => void;
  #method: Publish | undefined;
  /** The property list, once the header has come, and what it decodes to until `compact`. */
  #encoded = NO_BYTES;
  #properties: Properties | undefined;
  #missingBytes = 0;
  /** Only for a body of several frames. */
  #body = NO_BYTES;
  /** A client that is still writing may never read our `channel.close`, so a refused body is read to its end first. */
  #refusal: Refusal | undefined;

  constructor(session: Session, complete: (method: Publish, message: Message) => void) {
    this.#session = session;
    this.#complete = complete;
  }

  get isIdle(): boolean {
    return this.#method === undefined;
  }

  get #hasHeader(): boolean {
    return this.#missingBytes > 0;
  }

  begin(method: Publish): void {
    if (method.immediate) throw new ConnectionError('NOT_IMPLEMENTED', 'immediate=true');
    this.#method = method;
  }

  header(payload: ByteReader): void {
    if (!this.#method || this.#hasHeader) throw new ConnectionError('UNEXPECTED_FRAME', 'unexpected content header');
    if (payload.u16() !== BASIC_CLASS) throw new ConnectionError('UNEXPECTED_FRAME', 'expected a header of class 60');
    payload.skip(2);
    const size = payload.u64();
    this.#missingBytes = size;
    const { monitor, client } = this.#session;
    const { messageBytes, nesting } = this.#session.login.limits;
    if (size > messageBytes) {
      monitor.limitReached('messageBytes', client, size, messageBytes);
      const problem = `message size ${size} is larger than configured max size ${messageBytes}`;
      this.#refuse(new Refusal('PRECONDITION_FAILED', problem));
      return;
    }
    const start = payload.position;
    // The lowest flag announces a second word of flags, which the basic class has no use for.
    const hasMoreFlags = (payload.bytes[start + 1] as number) & 0b11;
    this.#properties = readProperties(payload, nesting);
    if (hasMoreFlags || payload.remaining > 0) throw new MalformedError('a content header has unknown properties');
    if (!this.#hold(payload.end - start)) return;
    this.#encoded = payload.bytes.subarray(start, payload.end);
    if (size === 0) this.#finish(NO_BYTES);
  }

  body({ bytes, position, end }: ByteReader): void {
    if (!this.#hasHeader) throw new ConnectionError('UNEXPECTED_FRAME', 'unexpected content body');
    const part = bytes.subarray(position, end);
    if (part.length > this.#missingBytes) throw new MalformedError('a body is longer than its header says');
    if (this.#body === NO_BYTES && !this.#refusal) {
      if (part.length === this.#missingBytes) {
        this.#finish(part);
        return;
      }
      if (this.#hold(this.#missingBytes)) this.#body = Buffer.allocUnsafeSlow(this.#missingBytes);
    }
    if (!this.#refusal) this.#body.set(part, this.#body.length - this.#missingBytes);
    this.#missingBytes -= part.length;
    if (this.#missingBytes === 0) this.#finish(this.#body);
  }

  /** Keeps only bytes while the rest is awaited: decoded tables can take forty times as much memory. */
  compact(): void {
    if (this.#properties) this.#encoded = Buffer.from(this.#encoded);
    this.#properties = undefined;
  }

  reset(): void {
    this.#session.free(this.#encoded.length + this.#body.length);
    this.#method = this.#properties = this.#refusal = undefined;
    this.#missingBytes = 0;
    this.#encoded = this.#body = NO_BYTES;
  }

  #hold(bytes: number): boolean {
    const refusal = this.#session.hold(bytes);
    if (refusal) this.#refuse(refusal);
    return !refusal;
  }

  #refuse(refusal: Refusal): void {
    if (this.#missingBytes === 0) throw refusal;
    this.#refusal = refusal;
    this.#properties = undefined;
  }

  #finish(body: Buffer): void {
    if (this.#refusal) throw this.#refusal;
    const method = this.#method as Publish;
    const { exchange, routingKey } = method;
    const properties = this.#properties ?? readProperties(new ByteReader(this.#encoded));
    const message = Message.received(exchange, routingKey, properties, this.#encoded, body);
    this.reset();
    this.#complete(method, message);
  }
}
