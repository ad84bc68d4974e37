import { Readable } from 'node:stream';
import type { Storage } from '../../broker/storage.js';
import { Table } from '../../broker/table.js';
import { decodePublication, encodePublication } from '../publication.js';
import type { StoredMessage } from '../session/mailbox.js';
import type { Session } from '../session/session.js';
import type { Sessions } from '../session/sessions.js';
import { fromWill, toWill } from '../session/will.js';
import type { FilterRequest } from '../wire/decode.js';
import { type Extra, fromPacket, type Packet, toPacket } from './packets.js';

interface Client {
  readonly id: string;
}

interface Subscriber {
  readonly clientId: string;
}

/**
 * aedes's whole persistence interface, as a view of the gateway's sessions and retained messages. Every change joins
 * the store's next commit and resolves at once, so a failed commit never becomes a rejection inside aedes.
 * In the gateway, aedes uses the methods for one client's subscriptions: the front reaches the rest directly.
 */
export class Persistence {
  broker: { id: string } | undefined;
  readonly #storage: Storage;
  readonly #sessions: Sessions;
  readonly #sessionOf: (id: string) => Session | undefined;
  /** aedes asks for a QoS 2 publish back, where the front needs only its receipt. */
  readonly #incoming: Table;

  constructor(storage: Storage, sessions: Sessions, sessionOf: (id: string) => Session | undefined) {
    this.#storage = storage;
    this.#sessions = sessions;
    this.#sessionOf = sessionOf;
    this.#incoming = new Table(storage, 'mqtt.incoming');
  }

  async setup(broker: { id: string }): Promise<void> {
    this.broker = broker;
  }

  async destroy(): Promise<void> {
    await this.#committed();
  }

  async addSubscriptions({ id }: Client, requests: readonly FilterRequest[]): Promise<void> {
    for (const request of requests) this.#sessionOf(id)?.subscribe({ ...request });
  }

  async removeSubscriptions({ id }: Client, topics: readonly string[]): Promise<void> {
    for (const topic of topics) this.#sessionOf(id)?.unsubscribe(topic);
  }

  async cleanSubscriptions({ id }: Client): Promise<void> {
    this.#sessionOf(id)?.unsubscribeAll();
  }

  async subscriptionsByClient({ id }: Client): Promise<FilterRequest[]> {
    return Array.from(this.#sessionOf(id)?.subscriptions.values() ?? [], ({ request }) => ({ ...request }));
  }

  async subscriptionsByTopic(topic: string): Promise<(FilterRequest & Subscriber)[]> {
    return this.#sessions.stores.index
      .matching(topic)
      .flatMap((match) => ('members' in match ? match.members : match))
      .filter(({ request }) => request.qos > 0)
      .map(({ session, request }) => ({ ...request, clientId: session.id }));
  }

  async countOffline(): Promise<{ subsCount: number; clientsCount: number }> {
    const subscribed = this.#all().filter(({ subscriptions }) => subscriptions.size > 0);
    const all = subscribed.flatMap(({ subscriptions }) => [...subscriptions.values()]);
    return { subsCount: all.filter(({ request }) => request.qos > 0).length, clientsCount: subscribed.length };
  }

  getClientList(topic: string): Readable {
    return Readable.from(this.#all().flatMap(({ id, subscriptions }) => (subscriptions.has(topic) ? id : [])));
  }

  async storeRetained(packet: Packet): Promise<void> {
    const [publication, extra] = fromPacket(packet);
    this.#sessions.stores.retained.set(publication, undefined, extra);
  }

  createRetainedStream(filter: string): Readable {
    return this.createRetainedStreamCombi([filter]);
  }

  createRetainedStreamCombi(filters: readonly string[]): Readable {
    return Readable.from(this.#retained(filters));
  }

  outgoingEnqueue(subscriber: Subscriber, packet: Packet): Promise<void> {
    return this.outgoingEnqueueCombi([subscriber], packet);
  }

  async outgoingEnqueueCombi(subscribers: readonly Subscriber[], packet: Packet): Promise<void> {
    const [publication, extra] = fromPacket({ dup: false, ...packet, messageId: undefined });
    for (const { clientId } of subscribers)
      this.#sessionOf(clientId)?.sendQueue.offer(publication, false, undefined, extra);
  }

  /** Gives a message its identifier, or puts a PUBREL in its place. */
  async outgoingUpdate(client: Client, { cmd, messageId, brokerId, brokerCounter }: Extra): Promise<void> {
    const letter = this.#find(client, (extra) =>
      cmd === 'pubrel'
        ? extra.messageId === messageId
        : extra.brokerId === brokerId && extra.brokerCounter === brokerCounter,
    );
    const mailbox = this.#sessionOf(client.id)?.mailbox;
    if (!letter || !mailbox) return;
    mailbox.remove(letter.slot);
    mailbox.put(letter.slot.sequence, letter.publication, { ...extraOf(letter), cmd, messageId });
  }

  async outgoingClearMessageId(client: Client, { messageId }: Extra): Promise<Extra | undefined> {
    const letter = this.#find(client, (extra) => extra.messageId === messageId);
    if (letter) this.#sessionOf(client.id)?.mailbox?.remove(letter.slot);
    return letter && outgoing(letter);
  }

  outgoingStream(client: Client): Readable {
    return Readable.from(Array.from(this.#letters(client), outgoing));
  }

  async incomingStorePacket({ id }: Client, packet: Packet & { messageId: number }): Promise<void> {
    this.#sessionOf(id)?.addReceipt(packet.messageId);
    this.#incoming.put(`${packet.messageId}/${id}`, encodePublication(...fromPacket(packet)));
  }

  /** The one rejection that the interface demands. */
  async incomingGetPacket({ id }: Client, { messageId }: { messageId: number }): Promise<Packet> {
    const value = this.#incoming.get(`${messageId}/${id}`);
    if (!value) throw new Error('no such packet');
    const publication = decodePublication(value);
    return toPacket(publication, publication.note);
  }

  async incomingDelPacket({ id }: Client, { messageId }: { messageId: number }): Promise<void> {
    this.#sessionOf(id)?.deleteReceipt(messageId);
    this.#incoming.delete(`${messageId}/${id}`);
  }

  async cleanIncoming(client: Client): Promise<void> {
    const receipts = [...(this.#sessionOf(client.id)?.mailbox?.receipts ?? [])];
    await Promise.all(receipts.map((messageId) => this.incomingDelPacket(client, { messageId })));
  }

  async putWill({ id }: Client, packet: Packet): Promise<void> {
    const session = this.#sessionOf(id);
    if (!session) return;
    const [{ properties: forwarded, ...publication }] = fromPacket(packet);
    const will = toWill({ ...publication, properties: { message: packet.properties, forwarded } });
    session.record.will = { ...will, ...(this.broker && { brokerId: this.broker.id }) };
    this.#sessions.save(session);
  }

  async getWill({ id }: Client): Promise<Packet | undefined> {
    return willOf(this.#sessionOf(id));
  }

  async delWill({ id }: Client): Promise<Packet | undefined> {
    const session = this.#sessionOf(id);
    const will = willOf(session);
    if (!session || !will) return undefined;
    session.record.will = undefined;
    this.#sessions.save(session);
    return will;
  }

  /** The wills that were left through brokers other than these. */
  streamWill(alive: Readonly<Record<string, unknown>> = {}): Readable {
    const wills = this.#all().flatMap((session) => {
      const brokerId = session.record.will?.brokerId;
      return brokerId === undefined || alive[brokerId] ? [] : { ...willOf(session), clientId: session.id, brokerId };
    });
    return Readable.from(wills);
  }

  async *#retained(filters: readonly string[]): AsyncGenerator<Packet> {
    await this.#committed();
    for (const filter of filters) {
      for (const message of this.#sessions.stores.retained.matching(filter)) {
        if (message) yield toPacket(message, message.note?.extra);
      }
    }
  }

  *#letters({ id }: Client): Generator<StoredMessage> {
    const mailbox = this.#sessionOf(id)?.mailbox;
    for (let sequence = mailbox?.first ?? 0; mailbox && sequence < mailbox.end; sequence++) {
      const letter = mailbox.get(sequence);
      if (letter) yield letter;
    }
  }

  #find(client: Client, matches: (extra: Extra) => boolean): StoredMessage | undefined {
    for (const letter of this.#letters(client)) if (matches(extraOf(letter))) return letter;
    return undefined;
  }

  #all(): Session[] {
    return [...this.#sessions.byId.values()];
  }

  #committed(): Promise<boolean> {
    return new Promise((resolve) => this.#storage.whenDurable(resolve));
  }
}

function extraOf({ publication }: StoredMessage): Extra {
  return publication.note ?? {};
}

function outgoing(letter: StoredMessage): Extra {
  const { cmd, messageId } = extraOf(letter);
  return cmd === 'pubrel' ? { cmd, messageId } : { ...toPacket(letter.publication, extraOf(letter)), messageId };
}

function willOf(session: Session | undefined): Packet | undefined {
  if (!session?.record.will) return undefined;
  const { properties, ...will } = fromWill(session.record.will);
  return { ...will, ...(properties.message && { properties: properties.message }) };
}
