import { randomUUID } from 'node:crypto';
import type { Broker } from '../../broker/broker.js';
import type { Consumer } from '../../broker/consumers.js';
import { type Delivery, requeue } from '../../broker/delivery.js';
import { CARRIES_SESSION, GROUP_INBOX, GROUP_MESSAGE, GROUP_OUTBOX, TO_ALL } from '../../broker/group-queues.js';
import type { Queue } from '../../broker/queue.js';
import { Table } from '../../broker/table.js';
import { Message } from '../../message/message.js';
import { costOf } from '../../monitor/scheduler.js';
import { readOrSkip } from '../stored/read-or-skip.js';
import { NO_BYTES } from '../wire/protocol.js';

const PING_MS = 200;

export interface GroupOptions {
  readonly name: string;
  readonly gatewayId: string;
}

/** A message's body is this as JSON, a line feed, and any payload. */
interface Envelope {
  readonly group: string;
  readonly from: string;
  readonly kind: string;
  readonly data: unknown;
  /** Names the question that it asks or answers. */
  readonly question?: string | undefined;
}

export interface Received<T> {
  readonly from: string;
  readonly data: T;
  readonly payload: Buffer;
  /** Answers a question, with a message of this kind. */
  answer(kind: string, data: unknown): void;
}

/** A question to all peers. */
export interface Question {
  /** Those that have yet to answer. */
  readonly awaited: Set<string>;
  /** Stops listening, and takes the peers that have sent nothing at all since to be silent. */
  giveUp(): void;
}

/**
 * The other gateways of the group, and messages to and from them. A message arrives at least once, and those of one
 * sender in order. It waits on RabbitMQ for a gateway that is down.
 */
export class Peers implements Consumer {
  readonly self: string;
  /** All that are known, silent or not, and this one once its own greeting has come back. Sorted. */
  members: readonly string[];
  isStopped = false;
  readonly #broker: Broker;
  readonly #group: string;
  readonly #table: Table;
  readonly #inbox: Queue;
  readonly #handlers = new Map<string, (received: Received<never>) => Promise<void> | void>();
  readonly #questions = new Map<string, { awaited: Set<string>; onAnswer(): void }>();
  readonly #heardAt = new Map<string, number>();
  readonly #silent = new Set<string>();
  readonly #open = new Set<Delivery>();
  readonly #listeners: ((peer: string, hasJoined: boolean) => void)[] = [];
  /** Until another gateway has told it who else is in the group. */
  #isNew: boolean;
  #pingedAt = 0;
  readonly #resume = (): void => this.#inbox.resume(this);

  constructor(broker: Broker, { name, gatewayId }: GroupOptions) {
    this.self = gatewayId;
    this.#broker = broker;
    this.#group = name;
    this.#table = new Table(broker.storage, 'mqtt.group');
    this.#inbox = broker.router.queue(GROUP_INBOX);
    this.members = JSON.parse(readOrSkip(broker.monitor, () => this.#table.get(this.#row))?.toString() ?? '[]');
    this.#isNew = this.others.length === 0;
    // A gateway that is down cannot greet a new one, and may hold sessions all the same.
    this.on<string[] | null>('hello', ({ data }) => {
      if (!this.#isNew || !data?.length) return;
      this.#isNew = false;
      for (const id of data) this.#add(id);
    });
    this.on('roll call', ({ answer }) => answer('present', null));
    this.on<string>('leave', ({ data }) => this.remove(data));
  }

  get others(): string[] {
    return this.members.filter((id) => id !== this.self);
  }

  /** The others that are worth waiting for. */
  get responsive(): string[] {
    return this.others.filter((id) => !this.#silent.has(id));
  }

  get hasSilent(): boolean {
    return this.#silent.size > 0;
  }

  heardAt(peer: string): number {
    return this.#heardAt.get(peer) ?? 0;
  }

  /** Asks the responsive ones for a sign of life, unless that has just been done. */
  ping(): void {
    const now = this.#broker.monitor.clock.now();
    if (now < this.#pingedAt + PING_MS) return;
    this.#pingedAt = now;
    for (const peer of this.responsive) this.send(peer, 'roll call', null);
  }

  /** A message stays in the inbox until the promise of its handler resolves, so a crash repeats it. */
  on<T>(kind: string, handler: (received: Received<T>) => Promise<void> | void): void {
    this.#handlers.set(kind, handler);
  }

  /** `listener` hears of each gateway that joins or leaves. */
  watch(listener: (peer: string, hasJoined: boolean) => void): void {
    this.#listeners.push(listener);
  }

  start(): void {
    this.#inbox.subscribe(this);
    this.send(TO_ALL, 'hello', null);
    this.#broker.monitor.scheduler.soon(this.#resume);
  }

  send(to: string, kind: string, data: unknown): void {
    this.#post(to, { kind, data });
  }

  /** Sends it only once this run of code is committed. */
  sendStored(to: string, kind: string, data: unknown, payload = NO_BYTES): void {
    this.#post(to, { kind, data }, true, payload);
  }

  /** `onAnswer` is called whenever one of `awaited` has answered or left, after the answer's handler has begun. */
  ask(kind: string, data: unknown, peers: readonly string[], onAnswer: () => void): Question {
    const question = randomUUID();
    const awaited = new Set(peers);
    const askedAt = this.#broker.monitor.clock.now();
    if (awaited.size > 0) this.#questions.set(question, { awaited, onAnswer });
    this.#post(TO_ALL, { kind, data, question });
    const giveUp = (): void => {
      this.#questions.delete(question);
      for (const peer of awaited) {
        if (this.#silent.has(peer) || (this.#heardAt.get(peer) ?? 0) > askedAt) continue;
        this.#silent.add(peer);
        this.#broker.monitor.log('warn', 'a gateway of the group does not answer', { gateway: peer });
      }
    };
    return { awaited, giveUp };
  }

  remove(peer: string): void {
    if (peer === this.self || !this.members.includes(peer)) return;
    this.#setMembers(this.members.filter((id) => id !== peer));
    this.#silent.delete(peer);
    this.#heardAt.delete(peer);
    this.#broker.monitor.log('info', 'a gateway has left the group', { gateway: peer });
    for (const listener of this.#listeners) listener(peer, false);
    for (const question of [...this.#questions.keys()]) this.#answered(question, peer);
  }

  /** Tells the others, and sends nothing more. */
  leave(): void {
    this.send(TO_ALL, 'leave', this.self);
    this.#setMembers([]);
    this.stop();
  }

  stop(): void {
    this.isStopped = true;
    this.cancelled();
    this.#inbox.unsubscribe(this);
    requeue(this.#open);
    this.#open.clear();
  }

  ready(): boolean {
    return this.#broker.monitor.scheduler.admit('move', this.#resume, 0);
  }

  deliver(delivery: Delivery): void {
    const { monitor } = this.#broker;
    const { message } = delivery;
    monitor.scheduler.charge('move', costOf(message.size));
    this.#open.add(delivery);
    const settle = (): void => {
      if (this.#open.delete(delivery)) delivery.moved();
    };
    const fail = ({ message: cause }: Error): void => {
      if (!this.#open.has(delivery)) return;
      const reason = `it is no message of the group: ${cause}`;
      this.#broker.setAside.keep(
        { message, to: { kind: 'nowhere' }, reason, expiresAt: Infinity },
        { mayOverflow: true },
      );
      settle();
    };
    try {
      const handling = this.#handle(message);
      if (handling) handling.then(settle, fail);
      else settle();
    } catch (error) {
      fail(error as Error);
    }
  }

  cancelled(): void {
    this.#broker.monitor.scheduler.cancel(this.#resume);
  }

  get #row(): string {
    return `${this.#group}/${this.self}`;
  }

  #handle({ properties, body }: Message): Promise<void> | undefined {
    if (properties.type !== GROUP_MESSAGE) throw new Error(`its type is not ${GROUP_MESSAGE}`);
    const end = body.indexOf('\n');
    const { group, from, kind, data, question }: Envelope = JSON.parse(body.toString(undefined, 0, end));
    if (group !== this.#group) throw new Error('it is from another group');
    if (kind !== 'leave' || data !== from) this.#heardFrom(from);
    if (from === this.self) return undefined;
    const answer = (answerKind: string, content: unknown): void =>
      this.#post(from, { kind: answerKind, data: content, question });
    const handling = this.#handlers.get(kind)?.({ from, data: data as never, payload: body.subarray(end + 1), answer });
    if (question !== undefined) this.#answered(question, from);
    return handling ?? undefined;
  }

  #heardFrom(id: string): void {
    this.#heardAt.set(id, this.#broker.monitor.clock.now());
    this.#silent.delete(id);
    this.#add(id);
  }

  #add(id: string): void {
    if (this.members.includes(id)) return;
    const known = this.members;
    this.#setMembers([...new Set([...known, this.self, id])].sort());
    if (id === this.self) return;
    this.#broker.monitor.log('info', 'a gateway has joined the group', { gateway: id });
    this.send(id, 'hello', known);
    for (const listener of this.#listeners) listener(id, true);
  }

  #answered(id: string, peer: string): void {
    const question = this.#questions.get(id);
    if (!question?.awaited.delete(peer)) return;
    if (question.awaited.size === 0) this.#questions.delete(id);
    question.onAnswer();
  }

  #setMembers(members: readonly string[]): void {
    this.members = members;
    this.#table.put(this.#row, Buffer.from(JSON.stringify(members)));
  }

  #post(to: string, content: Omit<Envelope, 'group' | 'from'>, held = false, payload = NO_BYTES): void {
    if (this.isStopped) return;
    const envelope: Envelope = { group: this.#group, from: this.self, ...content };
    const body = Buffer.concat([Buffer.from(`${JSON.stringify(envelope)}\n`), payload]);
    const headers = payload.length > 0 ? new Map([[CARRIES_SESSION, true]]) : undefined;
    const message = Message.of('', to, { type: GROUP_MESSAGE, deliveryMode: 2, headers }, body);
    this.#broker.enqueue([this.#broker.router.queue(GROUP_OUTBOX)], message, held);
  }
}
