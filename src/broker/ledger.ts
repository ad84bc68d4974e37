import type { Storage } from './storage.js';
import { Table } from './table.js';

/** The total is kept under a name that no share has. */
const TOTAL = '';

/** Past this many shares, the small ones are forgotten: they are far from any limit. */
const MAX_SHARES = 4096;

/** How many bytes a queue holds, counting whole messages, and whose they are. It commits with the queue. */
export class Ledger {
  readonly #table: Table;
  readonly #bytes = new Map<string, number>();

  constructor(storage: Storage, name: string) {
    this.#table = new Table(storage, name);
    for (const { key, value } of this.#table.rows()) this.#bytes.set(key, Number(value.toString()));
  }

  get total(): number {
    return this.of(TOTAL);
  }

  of(share: string): number {
    return this.#bytes.get(share) ?? 0;
  }

  /** The shares that hold at least `bytes`. */
  above(bytes: number): [share: string, bytes: number][] {
    return [...this.#bytes].filter(([share, held]) => share !== TOTAL && held >= bytes);
  }

  /** `bytes` is negative for a message that leaves. */
  add(bytes: number, share?: string): void {
    this.#set(TOTAL, this.total + bytes);
    if (share !== undefined) this.#set(share, this.of(share) + bytes);
    if (this.#bytes.size <= MAX_SHARES) return;
    const small = (this.total * 4) / MAX_SHARES;
    for (const [name, held] of this.#bytes) if (held < small) this.#set(name, 0);
  }

  clear(): void {
    for (const share of this.#bytes.keys()) this.#set(share, 0);
  }

  #set(share: string, bytes: number): void {
    if (bytes > 0) {
      this.#bytes.set(share, bytes);
      this.#table.put(share, Buffer.from(String(bytes)));
    } else if (this.#bytes.delete(share)) {
      this.#table.delete(share);
    }
  }
}
