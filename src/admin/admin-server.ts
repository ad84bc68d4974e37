import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { DamagedError } from '../broker/storage.js';
import { addressOf } from '../net/peer.js';
import type { SessionAnswer } from './answers.js';
import { CommitTimes } from './commit-times.js';
import { dashboardFile } from './dashboard-files.js';
import type { GatewayAccess } from './gateway-access.js';
import { type Caller, HttpLogin } from './http-login.js';
import { HttpError, NO_BODY, notFound, readBody, readQuery, SIGN_IN_BODY, TAIL_QUERY } from './requests.js';
import { apiRoutes, type Routes } from './routes.js';
import { describeStatus, readinessProblems } from './status.js';
import { Tail } from './tail.js';

const HEADERS = new Map([
  [
    'content-security-policy',
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
      "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  ],
  ['cross-origin-resource-policy', 'same-origin'],
  ['x-content-type-options', 'nosniff'],
  ['referrer-policy', 'same-origin'],
  ['cache-control', 'no-store'],
]);

interface Reply {
  readonly status?: number;
  readonly type: string;
  readonly body: string | Buffer;
}

/** Health, metrics, the JSON API and the dashboard. */
export class AdminServer {
  readonly #gateway: GatewayAccess;
  readonly #login: HttpLogin;
  readonly #tail: Tail;
  readonly #routes: Routes;
  readonly #commits = new CommitTimes();
  readonly #startedAt: number;

  constructor(gateway: GatewayAccess) {
    const { clock } = gateway.broker.monitor;
    this.#gateway = gateway;
    this.#login = new HttpLogin(gateway.auth, clock);
    this.#tail = new Tail(gateway.uplink, clock);
    this.#startedAt = clock.now();
    this.#routes = apiRoutes(gateway, this.#startedAt);
    gateway.store.onCommit = (seconds) => this.#commits.observe(seconds);
  }

  readonly handle: RequestListener = async (request, response) => {
    response.setHeaders(HEADERS);
    const reply = await this.#serve(request, response).catch((error) => this.#refuse(error, response));
    if (!reply) return;
    const { status = 200, type, body } = reply;
    response.writeHead(status, { 'content-type': type, 'content-length': Buffer.byteLength(body) }).end(body);
  };

  close(): void {
    this.#tail.close();
    this.#login.close();
  }

  /** Resolves to `undefined` once it has begun a stream. */
  async #serve(request: IncomingMessage, response: ServerResponse): Promise<Reply | undefined> {
    const [, path = '', search] = /^([^?]*)(.*)$/s.exec(request.url ?? '') ?? [];
    const query = new URLSearchParams(search);
    switch (path) {
      case '/healthz':
      case '/readyz': {
        allow(request, 'GET', 'HEAD');
        const problems = path === '/readyz' ? readinessProblems(this.#gateway) : [];
        const body = `${problems.join('\n') || 'ok'}\n`;
        return { status: problems.length > 0 ? 503 : 200, type: 'text/plain; charset=utf-8', body };
      }
      case '/metrics': {
        await this.#login.admit(request, 'metrics');
        allow(request, 'GET', 'HEAD');
        const { renderMetrics } = await import('./metrics.js');
        return renderMetrics(this.#gateway, describeStatus(this.#gateway, this.#startedAt), this.#commits);
      }
      case '/api/session':
        return json(describeSession(await this.#login.admit(request, 'read')));
      case '/api/sign-in':
        allow(request, 'POST');
        return json(await this.#signIn(request));
      case '/api/sign-out':
        allow(request, 'POST');
        await readBody(NO_BODY, request);
        this.#login.signOut(request);
        return json({});
      case '/api/tail': {
        const { revoked } = await this.#login.admit(request, 'read');
        allow(request, 'GET');
        if (!response.socket) throw new HttpError(400, 'a tail cannot be pipelined behind another request');
        this.#tail.watch(readQuery(TAIL_QUERY, query), response, revoked);
        return undefined;
      }
    }
    // The dashboard's files hold nothing of this gateway, and the sign-in page is among them.
    const file = path.startsWith('/api/') ? undefined : await dashboardFile(path);
    if (!file) return this.#answer(request, response, path, query);
    allow(request, 'GET', 'HEAD');
    return file;
  }

  async #answer(request: IncomingMessage, response: ServerResponse, path: string, query: URLSearchParams) {
    const { monitor } = this.#gateway.broker;
    const [, collection, segment, part = ''] = /^\/api\/([^/]+)(?:\/([^/]+)(\/[^/]+)?)?$/.exec(path) ?? [];
    const route = this.#routes.get(`${collection}${segment === undefined ? '' : '/NAME'}${part}`);
    const isAction = request.method === 'POST' && route?.act !== undefined;
    const { login } = await this.#login.admit(request, isAction ? 'act' : 'read');
    if (!route) notFound();
    allow(request, ...(route.get ? ['GET', 'HEAD'] : []), ...(route.act || route.post ? ['POST'] : []));
    const handler = (request.method === 'POST' ? (route.act ?? route.post) : route.get) ?? notFound();

    const by = { by: login.username ?? 'anonymous', address: addressOf(request.socket) };
    const began = monitor.clock.precise();
    const answer = await handler({
      // Browsers resolve the names `.` and `..` out of a path, however they are escaped.
      name: query.get('name') ?? decodeSegment(segment ?? ''),
      query: (schema) => readQuery(schema, query),
      body: (schema) => readBody(schema, request),
      by,
      audit: (message, fields) => monitor.audit('info', message, { ...by, ...fields }),
    });
    if (Buffer.isBuffer(answer)) {
      response.setHeader('content-disposition', 'attachment');
      return { type: 'application/octet-stream', body: answer };
    }
    const reply = json(answer);
    // The dashboard polls less often the longer its polls take.
    if (request.method !== 'POST' && !route.isScan)
      response.setHeader('server-timing', `work;dur=${(monitor.clock.precise() - began).toFixed(2)}`);
    return reply;
  }

  async #signIn(request: IncomingMessage): Promise<SessionAnswer> {
    const { username, password } = await readBody(SIGN_IN_BODY, request);
    const [token, caller] = await this.#login.signIn(request, username, password);
    const by = { by: caller.login.username, address: addressOf(request.socket) };
    this.#gateway.broker.monitor.log('info', 'signed in to the dashboard', by);
    return { ...describeSession(caller), token };
  }

  #refuse(error: Error, response: ServerResponse): Reply {
    if (error instanceof HttpError) {
      for (const [name, value] of Object.entries(error.headers)) response.setHeader(name, value);
      return json({ error: error.message }, error.status);
    }
    if (error instanceof DamagedError) return json({ error: `the store is damaged: ${error.message}` }, 500);
    if (!response.req.socket.destroyed) {
      this.#gateway.broker.monitor.log('error', 'an HTTP request failed', { cause: error.stack });
    }
    return json({ error: "the request failed: see the gateway's log" }, 500);
  }
}

function json(value: object, status = 200): Reply {
  return { status, type: 'application/json; charset=utf-8', body: `${JSON.stringify(value)}\n` };
}

function allow({ method = '' }: IncomingMessage, ...methods: string[]): void {
  if (!methods.includes(method)) throw new HttpError(405, `use ${methods[0]}`, { allow: methods.join(', ') });
}

function describeSession({ login }: Caller): SessionAnswer {
  return { username: login.username, mayAct: login.mayAdminister('act') };
}

function decodeSegment(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    throw new HttpError(400, 'the name in the path is not percent-encoded UTF-8');
  }
}
