const KiB = 1024;
const MiB = 1024 * KiB;

/** Every stated limit, with its default. The `limits:` block of the configuration overrides them. */
export const DEFAULT_LIMITS = {
  /** An MQTT packet, or the body of an AMQP message. */
  messageBytes: 16 * MiB,
  /** What a peer may send before it has logged in. */
  loginBytes: 128 * KiB,
  /** From accepting a connection to a finished login. */
  loginMs: 30_000,
  /** Open connections, on all listeners together. */
  connections: 100_000,
  /** Channels on one AMQP connection. */
  channels: 2047,
  /** Deliveries that one AMQP channel has not acknowledged. It acts as a prefetch count. */
  unacknowledged: 250_000,
  /** Publishes that one AMQP connection has begun, and the publishes and dead letters of its open transactions. */
  pendingBytes: 128 * MiB,
  /** Subscriptions of one MQTT client, or consumers on one AMQP channel. */
  subscriptions: 10_000,
  /** Retained messages whose latest publisher is one MQTT client. */
  retained: 250_000,
  /** Persistent MQTT sessions of one user. All anonymous clients are one user. */
  sessions: 250_000,
  /** Milliseconds for which a session that names no expiry of its own outlives its connection. */
  sessionExpiry: Infinity,
  /** Messages waiting in one MQTT session. */
  offlineMessages: 100_000,
  /** Bytes waiting in one MQTT session. */
  offlineBytes: 256 * MiB,
  /** Bytes in `causeway.rejected`: a quarter of the file system unless set. One client, session or queue gets a tenth. */
  rejectedBytes: Infinity,
  /** Depth of an AMQP field table or a JSON payload. */
  nesting: 100,
  /** The work of one rule on one message, in steps of about one operator each. */
  ruleSteps: 2_000_000,
  /** Messages that one `forEach` may make of one publish. */
  parts: 10_000,
  /** Keys that one `dedupe`, `onChange` or `silence` remembers. */
  ruleKeys: 1_000_000,
  /** Output waiting for one peer that does not read. */
  outputBytes: 32 * MiB,
  /** What waits for all peers and from them, together. By default it follows from the heap: see `MemoryBudget`. */
  memoryBytes: Infinity,
  /** Publishes per second from one device. A faster device is slowed. */
  publishRate: Infinity,
  /** Publishers stop when less disk space than this remains, or a tenth of the file system if that is less. */
  diskReserveBytes: 128 * MiB,
};

export type Limits = Readonly<typeof DEFAULT_LIMITS>;
export type LimitName = keyof Limits;

/** Those that apply to one client once it has logged in, and that its role may override. */
export const CLIENT_LIMITS: readonly LimitName[] = [
  'messageBytes',
  'unacknowledged',
  'pendingBytes',
  'subscriptions',
  'retained',
  'sessions',
  'sessionExpiry',
  'offlineMessages',
  'offlineBytes',
  'outputBytes',
  'publishRate',
];
