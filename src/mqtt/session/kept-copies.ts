import type { Rights } from '../../auth/login.js';
import type { MemoryHolder } from '../../monitor/memory.js';
import type { Monitor } from '../../monitor/monitor.js';
import type { Command, Loss } from '../downlink/command.js';
import { type Publication, sizeOfPublication } from '../publication.js';
import { NO_BYTES } from '../wire/protocol.js';

/** What a message costs in memory beside its bytes. */
const OVERHEAD_BYTES = 256;

/** A smaller payload is charged to each client that it waits for, and a larger one once to them all. */
const SHARED_BYTES = 4096;

/** One subscriber's copy of a message. */
export interface Copy {
  readonly publication: Publication;
  /** Set while the message is still in its queue. */
  readonly command: Command | undefined;
}

export interface LostCopy extends Copy {
  readonly loss: Loss;
}

/** Counts what is kept in memory for one connection, against its own bound and the budget of the process. */
export class KeptCopies {
  bytes = 0;
  readonly #holder: MemoryHolder;
  readonly #client: { readonly rights: Rights };
  readonly #monitor: Monitor;
  /** The copies whose payloads are charged once to all who hold them. */
  #shared: Set<Copy> | undefined;

  constructor(holder: MemoryHolder, client: { readonly rights: Rights }, monitor: Monitor) {
    this.#holder = holder;
    this.#client = client;
    this.#monitor = monitor;
  }

  /** The share of its bound that one more message would fill. There is always room for one. */
  loadWith(bytes: number): number {
    return this.bytes === 0 ? 0 : (this.bytes + OVERHEAD_BYTES + bytes) / this.#client.rights.limits.outputBytes;
  }

  /** A refusal is counted. */
  hasRoomFor(publication: Publication): boolean {
    const bytes = sizeOfPublication(publication);
    if (this.loadWith(bytes) <= 1) return true;
    this.#monitor.limitReached(
      'outputBytes',
      this.#holder.name,
      this.bytes + bytes,
      this.#client.rights.limits.outputBytes,
    );
    return false;
  }

  /** One `free` must follow, or `freeAll`. */
  keep(publication: Publication, command: Command | undefined): Copy {
    const copy = { publication: compacted(publication, command), command };
    this.#charge('take', copy);
    return copy;
  }

  /** Like `keep`, for a message that awaits its acknowledgement: only as much as its loss would need. */
  keepSent(publication: Publication, command: Command | undefined): Copy | undefined {
    if (isKeptWhole(publication, command)) return this.keep(publication, command);
    return command && { publication: { ...publication, ...NO_CONTENT }, command };
  }

  free(copy: Copy): void {
    if (copy.publication.topic !== '') this.#charge('free', copy);
  }

  /** It does not look at the small messages, of which there may be very many. */
  freeAll(): void {
    for (const copy of this.#shared ?? []) this.free(copy);
    this.bytes = this.#monitor.memory.resize(this.#holder, this.bytes, 0);
  }

  #charge(change: 'take' | 'free', copy: Copy): void {
    const { payload } = copy.publication;
    const bytes = OVERHEAD_BYTES + sizeOfPublication(copy.publication);
    this.bytes += change === 'take' ? bytes : -bytes;
    if (payload.length < SHARED_BYTES) {
      this.#monitor.memory[change](this.#holder, bytes);
      return;
    }
    this.#monitor.memory[change](this.#holder, bytes - payload.length, payload);
    if (change === 'take') this.#shared = (this.#shared ?? new Set()).add(copy);
    else this.#shared?.delete(copy);
  }
}

const NO_CONTENT = { topic: '', payload: NO_BYTES, properties: NO_BYTES, origin: undefined };

/** Whether a message that was sent may yet be needed, and cannot be had from its queue. */
export function isKeptWhole({ share, origin }: Publication, command: Command | undefined): boolean {
  return share !== undefined || (origin !== undefined && command === undefined);
}

/** A small message must not keep alive the large buffer that it arrived in. */
function compacted(publication: Publication, command: Command | undefined): Publication {
  const { payload, properties, origin } = publication;
  if (payload.buffer.byteLength <= 4 * sizeOfPublication(publication) || (origin && !command)) return publication;
  const copied = properties.length > 0 ? Buffer.from(properties) : properties;
  return { ...publication, payload: Buffer.from(payload), properties: copied, origin: undefined };
}
