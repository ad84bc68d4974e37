import { randomBytes } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { AdminRight, Authenticator, Credentials, Login } from '../auth/login.js';
import type { Cancel, Clock } from '../monitor/clock.js';
import { peerOf } from '../net/peer.js';
import { HttpError } from './requests.js';

/**
 * The dashboard sends this with every request, empty until it has signed in. Unlike a cookie, it never reaches
 * another port of the same host, and no other site can make a browser send it.
 */
const SESSION_HEADER = 'causeway-session';
const SESSION_MS = 12 * 3_600_000;
const MAX_SESSIONS_PER_USER = 32;

const SETTINGS: Readonly<Record<AdminRight, string>> = {
  metrics: '`admin: metrics`, `admin: read` or `admin: true`',
  read: '`admin: read` or `admin: true`',
  act: '`admin: true`',
};

/** Someone who has logged in. `revoked` is aborted, with the reason, when that no longer holds. */
export class Caller {
  readonly #revocation = new AbortController();
  readonly revoked: AbortSignal = this.#revocation.signal;

  constructor(readonly login: Login) {
    login.watch((reason) => this.#revocation.abort(reason));
  }

  end(reason: string): void {
    this.#revocation.abort(reason);
    this.login.release();
  }
}

/** Admits admins. A connection keeps its login, so that a script that polls does not hash a password each time. */
export class HttpLogin {
  readonly #auth: Authenticator;
  readonly #clock: Clock;
  readonly #bySocket = new WeakMap<Socket, { readonly authorization: string | undefined; readonly caller: Caller }>();
  /** Those who signed in, oldest first. A revoked one stays until it expires, to say why it ended. */
  readonly #byToken = new Map<string, { readonly caller: Caller; readonly cancelExpiry: Cancel }>();

  constructor(auth: Authenticator, clock: Clock) {
    this.#auth = auth;
    this.#clock = clock;
  }

  /** @throws HttpError */
  async admit(request: IncomingMessage, right: AdminRight): Promise<Caller> {
    const token = tokenOf(request);
    const caller = token ? this.#byToken.get(token)?.caller : await this.#callerOn(request);
    if (token && (!caller || caller.revoked.aborted)) {
      throw unauthorized(request, `your session has ended${caller ? `: ${caller.revoked.reason}` : ''}`);
    }
    return authorize(request, caller?.revoked.aborted ? undefined : caller, right);
  }

  /**
   * Resolves to the token of a new session.
   * @throws HttpError
   */
  async signIn(request: IncomingMessage, username: string, password: string): Promise<[token: string, Caller]> {
    const given = { username: username || undefined, password: Buffer.from(password), certificateName: undefined };
    const login = await this.#auth.login({ ...credentialsOf(request), ...given });
    if (login?.username === undefined) throw unauthorized(request, 'the user name or the password is wrong');
    const caller = new Caller(login);
    try {
      authorize(request, caller, 'read');
    } catch (error) {
      caller.end('it may not look');
      throw error;
    }
    const own = [...this.#byToken].filter(([, session]) => session.caller.login.principal === login.principal);
    for (const [old] of own.slice(0, 1 - MAX_SESSIONS_PER_USER)) this.#endSession(old, 'a newer one took its place');
    const token = randomBytes(32).toString('base64url');
    const cancelExpiry = this.#clock.after(SESSION_MS, () => this.#endSession(token, 'it has expired'));
    this.#byToken.set(token, { caller, cancelExpiry });
    return [token, caller];
  }

  signOut(request: IncomingMessage): void {
    this.#endSession(tokenOf(request) ?? '', 'the user signed out');
  }

  close(): void {
    for (const token of this.#byToken.keys()) this.#endSession(token, 'the gateway is stopping');
  }

  #endSession(token: string, reason: string): void {
    const session = this.#byToken.get(token);
    session?.cancelExpiry();
    session?.caller.end(reason);
    this.#byToken.delete(token);
  }

  async #callerOn(request: IncomingMessage): Promise<Caller | undefined> {
    const { socket } = request;
    const { authorization } = request.headers;
    const known = this.#bySocket.get(socket);
    if (known && known.authorization === authorization && !known.caller.revoked.aborted) return known.caller;
    const login = await this.#auth.login(credentialsOf(request));
    if (!login || socket.destroyed) {
      login?.release();
      return undefined;
    }
    const endLogin = () => this.#bySocket.get(socket)?.caller.end('the login has ended');
    if (this.#bySocket.has(socket)) endLogin();
    else socket.once('close', endLogin);
    const caller = new Caller(login);
    this.#bySocket.set(socket, { authorization, caller });
    return caller;
  }
}

function authorize(request: IncomingMessage, caller: Caller | undefined, right: AdminRight): Caller {
  if (caller?.login.mayAdminister(right)) return caller;
  const message = `this needs the login of a user whose role has ${SETTINGS[right]}`;
  throw caller?.login.username === undefined ? unauthorized(request, message) : new HttpError(403, message);
}

/** The dashboard has a sign-in page, so it gets no Basic challenge, which would open the browser's own prompt. */
function unauthorized(request: IncomingMessage, message: string): HttpError {
  const basic = tokenOf(request) === undefined ? ['Basic realm="Causeway", charset="UTF-8"'] : [];
  return new HttpError(401, message, { 'www-authenticate': [...basic, 'Bearer realm="Causeway"'] });
}

function tokenOf({ headers }: IncomingMessage): string | undefined {
  return headers[SESSION_HEADER]?.toString();
}

function credentialsOf({ socket, headers }: IncomingMessage): Credentials {
  const [, scheme = '', value = ''] = /^(basic|bearer) +(\S+)$/i.exec(headers.authorization ?? '') ?? [];
  let username: string | undefined;
  let password = value === '' ? undefined : Buffer.from(value);
  if (scheme.toLowerCase() === 'basic') {
    // RFC 7617: the first colon ends the name, and the password may hold more.
    const pair = Buffer.from(value, 'base64');
    const colon = pair.includes(':') ? pair.indexOf(':') : pair.length;
    username = pair.toString('utf8', 0, colon) || undefined;
    password = pair.subarray(colon + 1);
  }
  const { address, certificateName } = peerOf(socket);
  return { protocol: 'http', address, username, password, certificateName };
}
