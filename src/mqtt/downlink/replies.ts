import { isUtf8 } from 'node:buffer';
import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { REPLIES_QUEUE } from '../../broker/specs.js';
import type { Storage } from '../../broker/storage.js';
import { Table } from '../../broker/table.js';
import type { ReplyAddress } from '../../message/device-publish.js';
import type { Monitor } from '../../monitor/monitor.js';
import { readOrSkip } from '../stored/read-or-skip.js';

const PREFIX = `${REPLIES_QUEUE}.`;
const SHORT_STRING_BYTES = 255;
const SIGNATURE_BYTES = 16;

/** What still fits a short string after the prefix, the signature and base64. */
const MAX_INLINE_BYTES = Math.floor(((SHORT_STRING_BYTES - PREFIX.length) * 3) / 4) - SIGNATURE_BYTES;

/** The addresses that fit no token share this much of the store, or less of a small disk. The oldest are deleted first. */
const MAX_KEPT_BYTES = 64 * 1024 * 1024;
const DISK_SHARE = 1 / 32;

/** Where a device expects the answer to a request. */
export interface ReturnAddress {
  readonly responseTopic: string;
  readonly correlationData: Buffer | undefined;
}

/**
 * Turns a return address into a token that AMQP can carry, and back. A token is the base64url of a signature and
 * the address itself, so that most requests store nothing:
 *
 *     address   = response topic [, 0, correlation data]
 *     reference = 0, row number in decimal      (for an address that is too long)
 */
export class Replies {
  /** The upstream queue that `reply_to` must name, where there is an upstream. */
  replyQueue: string | undefined;
  readonly #storage: Storage;
  readonly #monitor: Monitor;
  readonly #table: Table;
  readonly #secret: Buffer;
  readonly #kept: { first: number; end: number; bytes: number };

  constructor(storage: Storage, monitor: Monitor) {
    this.#storage = storage;
    this.#monitor = monitor;
    this.#table = new Table(storage, 'mqtt.replies');
    const secret = readOrSkip(monitor, () => this.#table.get('secret'));
    this.#secret = secret ?? randomBytes(32);
    if (!secret) this.#table.put('secret', this.#secret);
    const kept = readOrSkip(monitor, () => this.#table.get('kept'));
    this.#kept = JSON.parse(kept?.toString() ?? '{"first":0,"end":0,"bytes":0}');
  }

  addressFor(responseTopic: string, correlationData: Buffer | undefined): ReplyAddress {
    const address = correlationData
      ? Buffer.concat([Buffer.from(`${responseTopic}\0`), correlationData])
      : Buffer.from(responseTopic);
    const content = address.length <= MAX_INLINE_BYTES ? address : Buffer.from(`\0${this.#keep(address)}`);
    const token = Buffer.concat([this.#sign(content), content]).toString('base64url');
    if (this.replyQueue !== undefined) return { replyTo: this.replyQueue, correlationId: token };
    // Client libraries read a correlation id as text, and would not copy anything else faithfully.
    const isText = !correlationData || (correlationData.length <= SHORT_STRING_BYTES && isUtf8(correlationData));
    return { replyTo: PREFIX + token, correlationId: isText ? undefined : token };
  }

  /** The address behind a `reply_to` and `correlation_id`, if either holds a token of this gateway's. */
  addressOf(replyTo: string, correlationId: string | Buffer | undefined): ReturnAddress | undefined {
    const named = replyTo.startsWith(PREFIX) ? this.#open(replyTo.slice(PREFIX.length)) : undefined;
    return named ?? (typeof correlationId === 'string' ? this.#open(correlationId) : undefined);
  }

  #open(token: string): ReturnAddress | undefined {
    const bytes = Buffer.from(token, 'base64url');
    const content = bytes.subarray(SIGNATURE_BYTES);
    if (content.length === 0 || !timingSafeEqual(bytes.subarray(0, SIGNATURE_BYTES), this.#sign(content)))
      return undefined;
    const address = content[0] === 0 ? this.#row(content.toString(undefined, 1)) : content;
    if (!address) return undefined;
    const end = address.indexOf(0);
    if (end < 0) return { responseTopic: address.toString(), correlationData: undefined };
    return { responseTopic: address.toString(undefined, 0, end), correlationData: address.subarray(end + 1) };
  }

  #sign(content: Buffer): Buffer {
    return createHmac('sha256', this.#secret).update(content).digest().subarray(0, SIGNATURE_BYTES);
  }

  #keep(address: Buffer): number {
    const kept = this.#kept;
    const maxBytes = Math.min(MAX_KEPT_BYTES, this.#storage.diskBytes * DISK_SHARE);
    for (kept.bytes += address.length; kept.bytes > maxBytes && kept.first < kept.end; kept.first++) {
      kept.bytes -= this.#row(String(kept.first))?.length ?? 0;
      this.#table.delete(String(kept.first));
    }
    const row = kept.end++;
    this.#table.put(String(row), address);
    this.#table.put('kept', Buffer.from(JSON.stringify(kept)));
    return row;
  }

  #row(key: string): Buffer | undefined {
    return readOrSkip(this.#monitor, () => this.#table.get(key));
  }
}
