import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { Authenticator, Credentials, Login } from '../auth/login.js';
import { peerOf } from '../net/peer.js';
import { HttpError } from './requests.js';

const NOT_ADMIN = 'this needs the login of a user whose role has `admin: true`';
const CHALLENGE = { 'www-authenticate': ['Basic realm="Causeway", charset="UTF-8"', 'Bearer realm="Causeway"'] };

interface Session {
  readonly authorization: string | undefined;
  readonly login: Login;
  readonly revocation: AbortController;
}

/** Admits admins. A connection keeps its login, so that a dashboard that polls does not hash a password each time. */
export class HttpLogin {
  readonly #auth: Authenticator;
  readonly #sessions = new WeakMap<Socket, Session>();

  constructor(auth: Authenticator) {
    this.#auth = auth;
  }

  /**
   * Resolves to a signal that is aborted, with the reason, when the login is revoked.
   * @throws HttpError
   */
  async admit(request: IncomingMessage): Promise<AbortSignal> {
    const known = this.#sessions.get(request.socket);
    const isKnown = known?.authorization === request.headers.authorization && !known?.revocation.signal.aborted;
    const session = (isKnown && known) || (await this.#logIn(request));
    if (!session || session.revocation.signal.aborted) throw new HttpError(401, NOT_ADMIN, CHALLENGE);
    const { username } = session.login;
    if (session.login.mayAdminister('act')) return session.revocation.signal;
    throw username === undefined ? new HttpError(401, NOT_ADMIN, CHALLENGE) : new HttpError(403, NOT_ADMIN);
  }

  async #logIn(request: IncomingMessage): Promise<Session | undefined> {
    const { socket } = request;
    const login = await this.#auth.login(credentialsOf(request));
    if (!login || socket.destroyed) {
      login?.release();
      return undefined;
    }
    const session = { authorization: request.headers.authorization, login, revocation: new AbortController() };
    login.watch((reason) => session.revocation.abort(reason));
    if (this.#sessions.has(socket)) this.#end(socket);
    else socket.once('close', () => this.#end(socket));
    this.#sessions.set(socket, session);
    return session;
  }

  #end(socket: Socket): void {
    const session = this.#sessions.get(socket);
    session?.revocation.abort('the login has ended');
    session?.login.release();
  }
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
