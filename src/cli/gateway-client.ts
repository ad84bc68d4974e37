import { request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest, type RequestOptions } from 'node:https';
import { json } from 'node:stream/consumers';
import type { Command } from 'commander';
import { SCHEMES } from '../net/listener-options.js';
import { readListeners, readOptionFile } from './options.js';
import { after } from './timers.js';

const ANSWER_TIMEOUT_MS = 10_000;
/** Like an action, these are answered only when all is read, however long that takes. */
const SLOW = /^(retained\?|replay\/)/;
const LOGIN_HINT = 'Pass --username and --password, or set CAUSEWAY_USERNAME and CAUSEWAY_PASSWORD.';

type ConnectionOptions = Partial<Record<'url' | 'username' | 'password' | 'token' | 'ca' | 'cert' | 'key', string>>;

/** The gateway has answered with an error. */
export class Refused extends Error {
  constructor(
    url: string,
    readonly status: number | undefined,
    readonly reason: string,
  ) {
    super(`The gateway at ${url} refused: ${reason}${status === 401 ? `\n${LOGIN_HINT}` : ''}`);
  }
}

/** Asks a running gateway's API. Its errors are ready to print, and never hold the login. */
export class GatewayClient {
  /** Without its login. */
  readonly url: string;
  readonly #base: URL;
  readonly #options: RequestOptions;

  static async for(command: Command): Promise<GatewayClient> {
    const options = command.opts<ConnectionOptions>();
    return new GatewayClient(options.url || (await configuredUrl(command)), options);
  }

  constructor(url: string, { username, password = '', token, ca, cert, key }: ConnectionOptions) {
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) throw new Error('--url must look like http://127.0.0.1:9672');
    this.#base = new URL(url);
    this.#base.pathname = this.#base.pathname.replace(/\/?$/, '/');
    this.url = this.#base.origin + this.#base.pathname.slice(0, -1);
    const read = (option: string, path: string | undefined) => (path ? readOptionFile(option, path) : undefined);
    this.#options = {
      ...(username && { auth: `${username}:${password}` }),
      headers: { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) },
      ca: read('--ca', ca),
      cert: read('--cert', cert),
      key: read('--key', key),
    };
  }

  /** GETs a path under `/api/`, or POSTs `body` to it. */
  async ask<T>(path: string, body?: object): Promise<T> {
    return this.#read(await this.open(path, body));
  }

  /** Resolves once the gateway has begun a successful answer. */
  async open(path: string, body?: object): Promise<IncomingMessage> {
    const response = await this.#send(path, body).catch((error: NodeJS.ErrnoException) => {
      const hint = /CERT|SIGNATURE/.test(error.code ?? '')
        ? 'Name its authority with --ca, and the host in its certificate with --url.'
        : 'Start one with `causeway start`, or say where it is with -c or --url.';
      throw new Error(`No gateway answers at ${this.url}: ${error.message.trim() || error.code}\n${hint}`);
    });
    if (response.statusCode === 200) return response;
    const { error = `HTTP ${response.statusCode}` } = await this.#read<{ error?: string }>(response);
    throw new Refused(this.url, response.statusCode, error);
  }

  #send(path: string, body: object | undefined): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      const send = this.#base.protocol === 'https:' ? httpsRequest : httpRequest;
      const request = send(new URL(`api/${path}`, this.#base), { ...this.#options, method: body ? 'POST' : 'GET' });
      const giveUp = () => request.destroy(new Error('timed out'));
      const cancel = body || SLOW.test(path) ? undefined : after(ANSWER_TIMEOUT_MS, giveUp);
      request.on('error', reject).on('response', (response) => {
        cancel?.();
        resolve(response);
      });
      request.end(body && JSON.stringify(body));
    });
  }

  async #read<T>(response: IncomingMessage): Promise<T> {
    try {
      return (await json(response)) as T;
    } catch {
      throw new Error(`The answer from ${this.url} (HTTP ${response.statusCode}) is not that of Causeway's API.`);
    }
  }
}

async function configuredUrl(command: Command): Promise<string> {
  const listeners = await readListeners(command).catch((error: Error) => {
    throw new Error(`${error.message}\nWith --url, the configuration is not read.`);
  });
  const candidates = listeners.filter(({ scheme }) => SCHEMES[scheme].protocol === 'http');
  const listener = candidates.find(({ scheme }) => scheme === 'http') ?? candidates[0];
  if (!listener) throw new Error('The configuration has no http:// listener. Add one, or pass --url.');
  if (listener.port === 0) throw new Error('The http:// listener picks its port when it starts, so pass --url.');
  const host = listener.host.replace(/^0\.0\.0\.0$/, '127.0.0.1').replace(/^::$/, '::1');
  return `${listener.scheme}://${host.includes(':') ? `[${host}]` : host}:${listener.port}`;
}
