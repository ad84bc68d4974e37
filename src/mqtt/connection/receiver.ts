import { appended } from '../../message/appended.js';
import { type ByteReader, MalformedError } from '../../message/byte-reader.js';
import type { Link } from '../../net/link.js';
import { isTopic } from '../../topic/filter.js';
import { HELD_BACK } from '../dispatcher.js';
import type { Session } from '../session/session.js';
import { type Publish, qosOf } from '../wire/decode.js';
import { writeAcknowledgement } from '../wire/encode.js';
import { readPacketId } from '../wire/fields.js';
import { ALLOWED, NO_PROPERTIES, readProperties } from '../wire/properties.js';
import { Header, ProtocolError, RECEIVE_MAXIMUM, Reason, TOPIC_ALIAS_MAXIMUM } from '../wire/protocol.js';
import type { Context } from './context.js';

/** What a receiver needs from its protocol handler. */
interface Owner {
  readonly version: number;
  storeFailed(): void;
}

/** Takes one client's PUBLISH and PUBREL packets, and acknowledges them in order once they are stored or consumed. */
export class Receiver {
  /** Batches of acknowledgements that wait for a commit. */
  uncommitted = 0;
  readonly #link: Link;
  readonly #session: Session;
  readonly #context: Context;
  readonly #owner: Owner;
  readonly #isV5: boolean;
  /** Each is the packet's first byte, its reason code and its identifier, as 8, 8 and 16 bits. */
  #batch: number[] | undefined;
  /** Identifiers whose PUBREC waits for a commit. */
  #unanswered: Set<number> | undefined;
  #aliases: Map<number, string> | undefined;
  #lastTopic = '';
  #hasFailed = false;

  constructor(link: Link, session: Session, context: Context, owner: Owner) {
    this.#link = link;
    this.#session = session;
    this.#context = context;
    this.#owner = owner;
    this.#isV5 = owner.version === 5;
  }

  /** The flags in `header` are, from the top: duplicate, QoS (2 bits), retain. */
  read(header: number, input: ByteReader): Publish & { readonly id: number } {
    const qos = qosOf(header >> 1);
    if (qos === 0 && header & 0x08 && this.#owner.version > 3) {
      throw new MalformedError('a QoS 0 publish is marked as a duplicate');
    }
    const name = this.#readTopic(input);
    const id = qos > 0 ? readPacketId(input) : 0;
    const properties = this.#isV5 ? readProperties(input, ALLOWED.publish) : NO_PROPERTIES;
    const topic = properties.topicAlias === undefined ? name : this.#resolve(name, properties.topicAlias);
    if (topic === '') throw new ProtocolError('a publish has no topic');
    return { topic, payload: input.slice(input.remaining), qos, retain: (header & 1) === 1, properties, id };
  }

  /** Returns `false`, and changes nothing, if the publish would be set aside and there is no room for it. */
  take(packet: Publish, id: number): boolean {
    const session = this.#session;
    const { qos } = packet;
    if (qos < 2) {
      const code = this.#context.dispatcher.fromDevice(session, packet, qos === 1);
      if (code === HELD_BACK) return false;
      if (qos === 1) this.#acknowledge(Header.puback, id, code);
      session.published++;
      return true;
    }

    // [MQTT-4.3.3-10] The receipt joins the same commit as the message, so a resend finds both or neither.
    let code: number = Reason.success;
    if (!session.hasReceipt(id)) {
      if (this.#isV5 && session.receiptCount >= RECEIVE_MAXIMUM) {
        throw new ProtocolError('too many QoS 2 publishes are unreleased', Reason.receiveMaximumExceeded);
      }
      code = this.#context.dispatcher.fromDevice(session, packet, true);
      if (code === HELD_BACK) return false;
      if (code < Reason.failure) session.addReceipt(id);
    }
    this.#unanswered ??= new Set();
    this.#unanswered.add(id);
    this.#acknowledge(Header.pubrec, id, code);
    session.published++;
    return true;
  }

  /** A stored receipt must be gone from the disk before the client may use its identifier again. */
  release(id: number): void {
    const code = this.#session.deleteReceipt(id) || !this.#isV5 ? Reason.success : Reason.packetIdNotFound;
    if (this.#session.mailbox || this.#unanswered?.has(id)) this.#acknowledge(Header.pubcomp, id, code);
    else writeAcknowledgement(this.#link.out, Header.pubcomp, id, code);
  }

  /** Call it at the end of each run of packets. */
  commit(): void {
    const batch = this.#batch;
    if (!batch) return;
    this.#batch = undefined;
    this.uncommitted++;
    this.#context.storage.whenSafe((stored) => {
      this.uncommitted--;
      this.#hasFailed ||= !stored;
      if (this.#hasFailed) this.#owner.storeFailed();
      else this.#write(batch);
    });
  }

  #acknowledge(header: number, id: number, code: number): void {
    const packed = (header << 24) | (this.#isV5 ? code << 16 : 0) | id;
    this.#batch = appended(this.#batch, packed);
  }

  #write(batch: readonly number[]): void {
    const { out } = this.#link;
    for (const packed of batch) {
      const id = packed & 0xffff;
      if (packed >> 24 === Header.pubrec) this.#unanswered?.delete(id);
      writeAcknowledgement(out, packed >> 24, id, (packed >> 16) & 0xff);
    }
  }

  /** Most devices repeat their topic. Its string is then neither decoded, checked nor hashed again. */
  #readTopic(input: ByteReader): string {
    const size = input.u16();
    if (size === 0) return '';
    if (size <= input.remaining && spells(input.bytes, input.position, size, this.#lastTopic)) {
      input.skip(size);
      return this.#lastTopic;
    }
    const topic = input.text(size);
    if (!isTopic(topic)) throw new ProtocolError('a topic holds a wildcard or a null character', Reason.topicInvalid);
    this.#lastTopic = topic;
    return topic;
  }

  #resolve(name: string, alias: number): string {
    if (alias === 0 || alias > TOPIC_ALIAS_MAXIMUM) {
      throw new ProtocolError(`topic alias ${alias} is out of range`, Reason.topicAliasInvalid);
    }
    this.#aliases ??= new Map();
    if (name !== '') this.#aliases.set(alias, name);
    return this.#aliases.get(alias) ?? '';
  }
}

/** Whether the bytes are `text`, and that is ASCII. Topics tend to differ at the end. */
function spells(bytes: Buffer, start: number, size: number, text: string): boolean {
  if (size !== text.length) return false;
  for (let i = size - 1; i >= 0; i--) {
    const code = text.charCodeAt(i);
    if (code !== bytes[start + i] || code >= 0x80) return false;
  }
  return true;
}
