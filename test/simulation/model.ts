// What the manual promises, checked against what clients saw. It knows nothing of how the gateway works: a feature says
// where each message must go, clients say what they sent and got, and faults say when they struck.

/** A fault may be noticed at the client's end this long after it had its effect at the gateway's. */
const NOTICE_MS = 4000;

/** Clocks are read in whole milliseconds. */
const ROUNDING_MS = 3;

export class Violation extends Error {
  constructor(
    text: string,
    /** What the history is narrowed to. */
    readonly subjects: readonly unknown[] = [],
  ) {
    super(text);
  }
}

/** Somewhere that messages must arrive: a queue's consumers, a subscriber, a shared subscription. */
export class Destination {
  /** When a connection of its clients ended, after which a delivery may come again. */
  readonly upsets: number[] = [];
  readonly arrivals = [];
  /** What it misses may be in `causeway.rejected` or `causeway.unrouted`. */
  maySetAside = false;
  /** How many messages the gateway has counted as dropped by a limit that was set for it. */
  dropped = () => 0;
  /** It gets one sender's messages of equal priority in order. */
  isOrdered = true;
  /** It may get a message twice with no fault, as when an upstream nacks what some of its queues have taken. */
  mayRepeat = false;
  /** Which faults excuse a loss: `crash` where it is kept in memory, `upset` where it ends with a connection. */
  losesAt: 'crash' | 'upset' | undefined;

  constructor(
    readonly name: string,
    options: Partial<Destination> = {},
  ) {
    Object.assign(this, options);
  }
}

export class Message {
  /** It must reach each of these once it is acknowledged. */
  to: Destination[] = [];
  /** It may also reach these. */
  mayReach: Destination[] = [];
  priority = 0;
  /** After this long it must not reach a device. */
  ttlMs = Infinity;
  /** It was published at QoS 2 in a session that lasts. */
  isExactlyOnce = false;
  /** If it has nowhere to go, it need not be set aside. */
  mayVanish = false;
  /** Copies that may be set aside although it arrived everywhere. */
  spareCopies = 0;
  sender: string | undefined;
  sends = 0;
  sentAt = Infinity;
  sentOrder = 0;
  acknowledgedAt: number | undefined;
  wasRefused = false;
  readonly arrivals = [];
  /** The headers of each copy that was set aside at the end. */
  readonly setAside = [];
  readonly body: Buffer;

  /** The body is JSON with the `fields`, padded to `size`. */
  constructor(
    readonly id: number,
    readonly createdAt: number,
    { fields = {}, size = 0, isEmpty = false, ...options },
  ) {
    Object.assign(this, options);
    this.body = Buffer.from(isEmpty ? '' : JSON.stringify({ message: id, ...fields }).padEnd(size));
  }

  toString(): string {
    return `#${this.id}`;
  }
}

export class Model {
  readonly messages: Message[] = [];
  readonly crashes: number[] = [];
  /** When a link between servers ended, after which anything may come again. */
  readonly upsets: number[] = [];
  /** When a replay or a change of routes let new messages overtake old ones. */
  readonly reorderings: number[] = [];
  /** When an operator first asked for expired messages to be replayed. */
  revivedAt = Infinity;
  /** When everything had drained. The connections that end after it excuse nothing. */
  drainedAt = Infinity;
  readonly #destinations: Destination[] = [];
  #sends = 0;

  constructor(readonly time) {}

  destination(name: string, options: Partial<Destination> = {}): Destination {
    this.#destinations.push(new Destination(name, options));
    return this.#destinations.at(-1);
  }

  message(options): Message {
    this.messages.push(new Message(this.messages.length, this.time.now, options));
    return this.messages.at(-1);
  }

  /** The message that has this body, which must be whole. */
  find(body: Buffer): Message {
    const message = this.messages[/^{"message":(\d+)/.exec(body.toString('latin1', 0, 20))?.[1]];
    if (!message?.body.equals(body)) throw new Violation(`no one sent this body: ${body.subarray(0, 80)}`);
    return message;
  }

  sent(message: Message, sender: string): void {
    if (message.sends++ === 0) Object.assign(message, { sender, sentAt: this.time.now, sentOrder: ++this.#sends });
  }

  acknowledged(message: Message): void {
    message.acknowledgedAt ??= this.time.now;
  }

  /**
   * A client has taken the message for good. `how` may hold its `messageId`, `qos` and `writtenAt`, and the flags
   * `isRedelivered` and `isDead`, for a dead letter that stands in for the delivery.
   */
  arrived(message: Message, destination: Destination, how = {}): void {
    const arrival = { message, destination, at: this.time.now, ...how };
    if (!message.to.includes(destination) && !message.mayReach.includes(destination)) {
      throw new Violation(`astray: ${message} reached ${destination.name}`, [message]);
    }
    const lateMs = arrival.writtenAt - (message.acknowledgedAt + message.ttlMs);
    if (lateMs > ROUNDING_MS && message.sends === 1 && arrival.at < this.revivedAt) {
      const text = `expired: ${message} was sent to ${destination.name} ${Math.round(lateMs)} ms after it expired`;
      throw new Violation(text, [message]);
    }
    message.arrivals.push(arrival);
    destination.arrivals.push(arrival);
  }

  /** Once everything has drained. */
  check(): void {
    const dropped = new Map(this.#destinations.map((destination) => [destination, []]));
    for (const message of this.messages) {
      for (const destination of this.#unaccounted(message)) dropped.get(destination).push(message);
      this.#checkRepeats(message);
      const isGone = message.to.length + message.arrivals.length + message.setAside.length === 0;
      if (isGone && message.acknowledgedAt !== undefined && message.mayReach.length === 0 && !message.mayVanish) {
        throw new Violation(`lost: ${message} had nowhere to go, and is not set aside`, [message]);
      }
    }
    for (const [destination, messages] of dropped) {
      const counted = destination.dropped();
      if (messages.length > counted) {
        const text = `lost: ${messages.slice(0, 10).join(' ')} never reached ${destination.name}`;
        throw new Violation(`${text} (${messages.length} missing, ${counted} counted)`, [messages[0], destination]);
      }
      if (destination.isOrdered) this.#checkOrder(destination);
    }
  }

  /** The destinations that an acknowledged message missed, with no copy set aside for them and no excuse. */
  #unaccounted(message: Message): Destination[] {
    if (message.acknowledgedAt === undefined) return [];
    const unexcused = this.#missed(message, message.to).filter((destination) => {
      const faults = { crash: this.crashes, upset: [...this.crashes, ...destination.upsets] }[destination.losesAt];
      return !faults?.some((time) => time >= message.createdAt);
    });
    let copies = message.setAside.length;
    // A copy that stands for a destination which cannot drop leaves the fewest drops to explain.
    const byNeed = unexcused.toSorted((a, b) => Math.sign(a.dropped()) - Math.sign(b.dropped()));
    return byNeed.filter((destination) => !(destination.maySetAside && copies-- > 0));
  }

  #missed(message: Message, destinations: readonly Destination[]): Destination[] {
    return destinations.filter((destination) => !message.arrivals.some((one) => one.destination === destination));
  }

  #checkRepeats(message: Message): void {
    const all = [...message.to, ...message.mayReach];
    const isUpset = (destinations, until) =>
      message.sends > 1 ||
      [this.crashes, this.upsets, ...destinations.map(({ upsets }) => upsets)].some((times) =>
        times.some((time) => time >= message.sentAt && time <= Math.min(until + NOTICE_MS, this.drainedAt)),
      );
    for (const destination of all) {
      const arrivals = message.arrivals.filter((arrival) => arrival.destination === destination);
      if (arrivals.length < 2 || destination.mayRepeat) continue;
      const isSecondCopy =
        new Set(arrivals.map(({ messageId }) => messageId)).size > 1 || arrivals.every(({ qos }) => qos === 2);
      if ((message.isExactlyOnce && isSecondCopy) || !isUpset([destination], arrivals[1].at)) {
        const text = `repeated: ${message} reached ${destination.name} ${arrivals.length} times`;
        throw new Violation(text, [message, destination]);
      }
    }
    const missed = this.#missed(message, all).filter(({ maySetAside }) => maySetAside);
    const most = (all.length > 0 ? missed.length : 1) + message.spareCopies;
    if (message.setAside.length > most && !isUpset(all, Infinity)) {
      const text = `astray: ${message.setAside.length} copies of ${message} are set aside, where ${most} may be`;
      throw new Violation(text, [message]);
    }
  }

  #checkOrder(destination: Destination): void {
    const latest = new Map<string, Message>();
    for (const arrival of destination.arrivals) {
      const { message, at, isRedelivered, isDead } = arrival;
      const isFirst = message.arrivals.find((one) => one.destination === destination) === arrival;
      const isOvertaken = this.reorderings.some((time) => time >= message.sentAt && time <= at);
      // A publish that was nacked may still arrive, but has no place in the order.
      if (message.wasRefused) continue;
      if (!isFirst || isRedelivered || isDead || isOvertaken || message.sends > 1) continue;
      const stream = `${message.sender} ${message.priority}`;
      const earlier = latest.get(stream);
      if (earlier?.sentOrder > message.sentOrder) {
        throw new Violation(`order: ${earlier} reached ${destination.name} before ${message}`, [earlier, message]);
      }
      latest.set(stream, message);
    }
  }
}
