import { Duplex } from 'node:stream';

/** What the kernels at both ends hold for a reader that has stopped. */
const WINDOW_BYTES = 64 * 1024;

const failure = (code: string) => Object.assign(new Error(code), { code });

/** One end of a TCP connection, with its delay, its window, and the ways in which it can end. */
export class Socket extends Duplex {
  remoteAddress = '127.0.0.1';
  localAddress = '127.0.0.1';
  remotePort = 0;
  connecting = false;
  /** When the peer wrote the bytes that were read last. */
  writtenAt = 0;
  /** A fault ended it, and not a decision of either side. */
  wasCut = false;
  peer: Socket | undefined;
  delayMs = 0;
  readonly #network: Network;
  /** Arrived and not yet read. The last may be the end of the stream, with or without an error. */
  #arrived = [];
  #unreadBytes = 0;
  #wantsMore = false;
  #isReset = false;
  #isSilenced = false;
  #blockedWrite: (() => void) | undefined;
  #cancelTimeout: (() => void) | undefined;

  constructor(
    network: Network,
    /** The name of the gateway at this end, if it is one. */
    readonly owner: string | undefined,
  ) {
    super({ allowHalfOpen: false, highWaterMark: 16 * 1024 });
    this.#network = network;
    network.sockets.add(this);
  }

  /** The link fails, with all that is on the wire. Each end learns of it after its own delay. */
  cut(hereAfterMs = 0, thereAfterMs = 0): void {
    const ends = this.peer ? [this, this.peer] : [this];
    for (const end of ends) {
      end.wasCut = true;
      this.#network.time.after(end === this ? hereAfterMs : thereAfterMs, () => end.#reset());
    }
  }

  /** Its process is killed. What it wrote still arrives, and it hears nothing more. */
  silence(): void {
    this.#isSilenced = true;
    this.#network.sockets.delete(this);
    this.#network.time.after(this.delayMs, () => this.peer?.cut());
  }

  setTimeout(ms: number, action?: () => void): this {
    this.#cancelTimeout?.();
    if (ms > 0) this.#cancelTimeout = this.#network.time.after(ms, () => this.emit('timeout'));
    return action ? this.once('timeout', action) : this;
  }

  setNoDelay = () => this;
  setKeepAlive = () => this;
  ref = () => this;
  unref = () => this;
  resetAndDestroy = () => this.destroy();

  _writev(chunks, done) {
    if (this.#isReset && !this.#isSilenced) return done(failure('EPIPE'));
    const bytes = Buffer.concat(chunks.map(({ chunk }) => chunk));
    const { random, time } = this.#network;
    const split = random.chance(0.1) ? random.below(bytes.length) : 0;
    for (const part of split > 0 ? [bytes.subarray(0, split), bytes.subarray(split)] : [bytes]) {
      this.#send({ bytes: part, writtenAt: time.now });
    }
    if (this.peer) this.peer.#unreadBytes += bytes.length;
    if (this.peer && this.peer.#unreadBytes > WINDOW_BYTES) this.#blockedWrite = done;
    else done();
  }

  _final(done): void {
    this.#send({});
    done();
  }

  _destroy(error, done): void {
    this.#cancelTimeout?.();
    if (this.#network.sockets.delete(this)) this.#network.onClose(this);
    // Closing with input unread resets the connection.
    if (this.#unreadBytes > 0) this.#toPeer((peer) => peer.#reset());
    else this.#send({});
    this.#network.time.after(0, () => this.#isSilenced || done(error));
  }

  _read(): void {
    this.#wantsMore = true;
    if (this.#arrived.length > 0) this.#network.time.after(0, () => this.#pump());
  }

  #toPeer(action: (peer: Socket) => void): void {
    if (this.#isSilenced) return;
    this.#network.time.after(this.delayMs, () => this.peer && !this.peer.wasCut && action(this.peer));
  }

  #send(segment): void {
    this.#toPeer((peer) => {
      if (peer.#isReset) return;
      if (peer.destroyed && segment.bytes) peer.#toPeer((writer) => writer.#reset());
      peer.#arrived.push(segment);
      peer.#pump();
    });
  }

  /** What has arrived can still be read, but a write fails, and that closes the socket. */
  #reset(): void {
    if (this.#isReset || this.#isSilenced) return;
    this.#isReset = true;
    if (this.#blockedWrite || this.connecting) this.destroy(failure('ECONNRESET'));
    this.#arrived.push({ error: failure('ECONNRESET') });
    this.#pump();
  }

  #pump(): void {
    while (this.#wantsMore && this.#arrived.length > 0 && !this.destroyed && !this.#isSilenced) {
      const { bytes, writtenAt, error } = this.#arrived.shift();
      this.#wantsMore = false;
      if (error) this.destroy(error);
      else if (!bytes) this.push(null);
      else {
        this.writtenAt = writtenAt;
        this.#unreadBytes -= bytes.length;
        if (this.push(bytes)) this.#wantsMore = true;
        if (this.#unreadBytes <= WINDOW_BYTES && this.peer.#blockedWrite) this.#toPeer((peer) => peer.#unblock());
      }
    }
  }

  #unblock(): void {
    const done = this.#blockedWrite;
    this.#blockedWrite = undefined;
    done?.();
  }
}

/** Every listener and connection of one seed. Only the port chooses the listener. */
export class Network {
  readonly sockets = new Set<Socket>();
  /** The gateway that each port belongs to. */
  readonly owners = new Map<number, string>();
  /** Gateways that can open no connection at present. */
  readonly isolated = new Set<string>();
  onClose = (_socket: Socket): void => {};
  readonly #servers = new Map();
  #lastPort = 30_000;

  constructor(
    readonly time,
    readonly random,
  ) {}

  /** Makes one of Node's servers listen here in place of the operating system. */
  adopt(server) {
    const close = server.close.bind(server);
    let port = 0;
    return Object.assign(server, {
      listen: (options, listening = undefined) => {
        ({ port } = options);
        this.#servers.set(port, server);
        if (listening) server.once('listening', listening);
        this.time.after(0, () => server.emit('listening'));
        return server;
      },
      address: () => ({ address: '127.0.0.1', family: 'IPv4', port }),
      close: () => {
        if (this.#servers.get(port) === server) this.#servers.delete(port);
        return close();
      },
    });
  }

  server(port: number) {
    return this.#servers.get(port);
  }

  /** A gateway dials the host `from.NAME`, which tells whose connection it is. */
  connect({ host = '', port, signal = undefined, delayMs = this.random.pick([0.1, 0.1, 1, 5, 30]) }): Socket {
    const near = new Socket(this, /^from\.(.+)/.exec(host)?.[1]);
    Object.assign(near, { connecting: true, remotePort: Number(port), delayMs });
    signal?.addEventListener('abort', () => near.destroy(failure('ABORT_ERR')));
    this.time.after(delayMs, () => {
      const server = this.#servers.get(Number(port));
      if (!this.sockets.has(near) || near.wasCut) return;
      if (!server || this.isolated.has(near.owner)) return void near.destroy(failure('ECONNREFUSED'));
      this.join(near, server, this.owners.get(Number(port)));
    });
    return near;
  }

  /** Has a server accept a connection, whether it listens or not. */
  join(near: Socket, server, owner: string | undefined = undefined): Socket {
    const far = new Socket(this, owner);
    Object.assign(far, { peer: near, remotePort: ++this.#lastPort, delayMs: near.delayMs });
    Object.assign(near, { peer: far, connecting: false });
    server.emit('connection', far);
    near.emit('connect');
    return near;
  }

  /** Ends a gateway's listeners and connections as the death of its process does. */
  kill(owner: string): void {
    for (const [port, server] of this.#servers) if (this.owners.get(port) === owner) server.close();
    for (const socket of this.sockets) if (socket.owner === owner) socket.silence();
  }

  close(): void {
    for (const server of this.#servers.values()) server.close();
  }
}
