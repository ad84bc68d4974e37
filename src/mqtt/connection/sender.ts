import type { Clock } from '../../monitor/clock.js';
import type { Link } from '../../net/link.js';
import type { Publication } from '../publication.js';
import type { ClientOutput } from '../session/send-queue.js';
import { writeAcknowledgement } from '../wire/encode.js';
import { varintBytes, writeVarint } from '../wire/fields.js';
import { type Properties, PropertyId } from '../wire/properties.js';
import { Header, MAX_PACKET_BYTES, NEVER_EXPIRES, Reason, TOPIC_ALIAS_MAXIMUM } from '../wire/protocol.js';

/** Unacknowledged messages per client, unless its Receive Maximum is lower. */
const WINDOW = 1024;

const ALIAS_BYTES = 3;
const EXPIRY_BYTES = 5;

/** Writes PUBLISH and PUBREL packets to one client, within the limits that it announced. */
export class Sender implements ClientOutput {
  readonly window: number;
  /** What was unsent just after the last PUBLISH. Congestion bounds that, so only answers can add to it. */
  backlogBytes = 0;
  readonly #link: Link;
  readonly #clock: Clock;
  readonly #counts: { sent: number };
  readonly #isV5: boolean;
  readonly #maxBytes: number;
  readonly #maxAliases: number;
  /** The first topics keep their aliases for the whole connection. */
  readonly #aliases: Map<string, number> | undefined;

  constructor(link: Link, version: number, limits: Properties, clock: Clock, counts: { sent: number }) {
    this.window = Math.min(limits.receiveMaximum ?? WINDOW, WINDOW);
    this.#link = link;
    this.#clock = clock;
    this.#counts = counts;
    this.#isV5 = version === 5;
    this.#maxBytes = Math.min(limits.maximumPacketSize ?? MAX_PACKET_BYTES, MAX_PACKET_BYTES);
    this.#maxAliases = Math.min(limits.topicAliasMaximum ?? 0, TOPIC_ALIAS_MAXIMUM);
    this.#aliases = this.#maxAliases > 0 ? new Map() : undefined;
  }

  get isCongested(): boolean {
    return this.#link.isClosed || this.#link.isCongested;
  }

  send(publication: Publication, id: number, isDuplicate: boolean): boolean {
    const known = this.#aliases?.get(publication.topic);
    if (known) return this.#write(publication, id, isDuplicate, '', known);
    const alias = (this.#aliases?.size ?? 0) + 1;
    if (alias <= this.#maxAliases && this.#write(publication, id, isDuplicate, publication.topic, alias)) {
      this.#aliases?.set(publication.topic, alias);
      return true;
    }
    return this.#write(publication, id, isDuplicate, publication.topic, 0);
  }

  release(id: number, code: number): void {
    writeAcknowledgement(this.#link.out, Header.pubrel, id, this.#isV5 ? code : Reason.success);
  }

  #write(publication: Publication, id: number, isDuplicate: boolean, topic: string, alias: number): boolean {
    const { qos, payload } = publication;
    const topicBytes = Buffer.byteLength(topic);
    const propertyBytes = this.#isV5 ? sizeOfProperties(publication, alias) : 0;
    const allPropertyBytes = this.#isV5 ? varintBytes(propertyBytes) + propertyBytes : 0;
    const remaining = 2 + topicBytes + (qos > 0 ? 2 : 0) + allPropertyBytes + payload.length;
    const size = 1 + varintBytes(remaining) + remaining;
    // [MQTT-3.1.2-24]
    if (size > this.#maxBytes) return false;

    const { out } = this.#link;
    out.u8(Header.publish | (isDuplicate ? 0x08 : 0) | (qos << 1) | (publication.retain ? 1 : 0));
    writeVarint(out, remaining);
    out.u16(topicBytes);
    out.text(topic);
    if (qos > 0) out.u16(id);
    if (this.#isV5) writeVarint(out, propertyBytes);
    if (propertyBytes > 0) this.#writeProperties(publication, alias);
    this.#link.write(payload);
    this.backlogBytes = this.#link.unsentBytes;
    this.#counts.sent++;
    return true;
  }

  #writeProperties({ properties, expiresAt, identifiers }: Publication, alias: number): void {
    const { out } = this.#link;
    if (expiresAt !== Infinity) {
      // [MQTT-3.3.2-6]
      out.u8(PropertyId.messageExpiryInterval);
      out.u32(Math.min(Math.max(Math.ceil((expiresAt - this.#clock.now()) / 1000), 0), NEVER_EXPIRES));
    }
    if (alias > 0) {
      out.u8(PropertyId.topicAlias);
      out.u16(alias);
    }
    for (const identifier of identifiers) {
      out.u8(PropertyId.subscriptionIdentifier);
      writeVarint(out, identifier);
    }
    out.append(properties);
  }
}

function sizeOfProperties({ properties, expiresAt, identifiers }: Publication, alias: number): number {
  let size = properties.length + (expiresAt === Infinity ? 0 : EXPIRY_BYTES) + (alias > 0 ? ALIAS_BYTES : 0);
  for (const identifier of identifiers) size += 1 + varintBytes(identifier);
  return size;
}
