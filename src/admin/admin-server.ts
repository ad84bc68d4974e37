import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import type { Queue } from '../broker/queue.js';
import type { ReplayAnswer, SnapshotAnswer } from './answers.js';
import { CommitTimes } from './commit-times.js';
import { dashboardFile } from './dashboard-files.js';
import { findDevices } from './devices.js';
import { describeExchange } from './exchanges.js';
import { HttpLogin } from './http-login.js';
import type { Observed } from './observed.js';
import { browseQueue, describeQueue, detailQueue } from './queues.js';
import {
  DEVICES_QUERY,
  EXPLAIN_BODY,
  HttpError,
  MESSAGES_QUERY,
  REPLAY_BODY,
  type ReplayRequest,
  readBody,
  readQuery,
  TAIL_QUERY,
} from './requests.js';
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

const SNAPSHOT_PARTS: readonly (keyof SnapshotAnswer)[] = ['status', 'queues', 'exchanges', 'rules', 'downlink'];

interface Reply {
  readonly status?: number;
  readonly type: string;
  readonly body: string | Buffer;
}

/** Health, metrics, the JSON API and the dashboard. */
export class AdminServer {
  readonly #observed: Observed;
  readonly #login: HttpLogin;
  readonly #tail: Tail;
  readonly #commits = new CommitTimes();
  readonly #startedAt: number;
  #isReplaying = false;

  constructor(observed: Observed) {
    const { clock } = observed.broker.monitor;
    this.#observed = observed;
    this.#login = new HttpLogin(observed.auth);
    this.#tail = new Tail(observed.uplink, clock);
    this.#startedAt = clock.now();
    observed.store.onCommit = (seconds) => this.#commits.observe(seconds);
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
  }

  /** Resolves to `undefined` once it has begun a stream. */
  async #serve(request: IncomingMessage, response: ServerResponse): Promise<Reply | undefined> {
    const [, path = '', search] = /^([^?]*)(.*)$/s.exec(request.url ?? '') ?? [];
    const query = new URLSearchParams(search);
    if (path === '/healthz' || path === '/readyz') {
      allow(request, 'GET', 'HEAD');
      const problems = path === '/readyz' ? readinessProblems(this.#observed) : [];
      const body = `${problems.join('\n') || 'ok'}\n`;
      return { status: problems.length > 0 ? 503 : 200, type: 'text/plain; charset=utf-8', body };
    }

    const revoked = await this.#login.admit(request);
    if (path === '/api/explain' || path === '/api/replay') {
      allow(request, 'POST');
      if (path === '/api/explain') return json(this.#observed.explain(await readBody(EXPLAIN_BODY, request)));
      return json(await this.#replay(await readBody(REPLAY_BODY, request)));
    }
    if (path === '/api/tail') {
      allow(request, 'GET');
      if (!response.socket) throw new HttpError(400, 'a tail cannot be pipelined behind another request');
      this.#tail.watch(readQuery(TAIL_QUERY, query), response, revoked);
      return undefined;
    }

    allow(request, 'GET', 'HEAD');
    if (path === '/metrics') {
      const { renderMetrics } = await import('./metrics.js');
      return renderMetrics(this.#observed, describeStatus(this.#observed, this.#startedAt), this.#commits);
    }
    if (!path.startsWith('/api/')) return (await dashboardFile(path)) ?? notFound();
    const { clock } = this.#observed.broker.monitor;
    const began = clock.precise();
    const reply = json(this.#read(path.slice('/api/'.length), query));
    // The dashboard asks less often the more its questions cost.
    response.setHeader('server-timing', `work;dur=${(clock.precise() - began).toFixed(2)}`);
    return reply;
  }

  #read(path: string, query: URLSearchParams): object {
    const observed = this.#observed;
    const { broker } = observed;
    switch (path) {
      case 'status':
        return describeStatus(observed, this.#startedAt);
      case 'queues':
        return Array.from(broker.router.queues.values(), describeQueue);
      case 'exchanges':
        return Array.from(broker.router.exchanges.values(), (exchange) => describeExchange(broker.router, exchange));
      case 'rules':
        return observed.rules();
      case 'downlink':
        return observed.downlink();
      case 'snapshot':
        return Object.fromEntries(SNAPSHOT_PARTS.map((part) => [part, this.#read(part, query)]));
      case 'devices':
        return findDevices(observed.mqtt.devices(), readQuery(DEVICES_QUERY, query));
    }
    const [, segment = '', messages] = /^queues\/([^/]+)(\/messages)?$/.exec(path) ?? notFound();
    // Browsers resolve the names `.` and `..` out of a path, however they are escaped.
    const queue = this.#queue(query.get('name') ?? decodeSegment(segment));
    return messages ? browseQueue(queue, readQuery(MESSAGES_QUERY, query)) : detailQueue(broker, queue);
  }

  /** Two replays at once would take turns at the queue, and so change its order. */
  async #replay(request: ReplayRequest): Promise<ReplayAnswer> {
    if (this.#isReplaying) throw new HttpError(409, 'another replay is running');
    this.#isReplaying = true;
    try {
      const answer = await this.#observed.replay(request);
      this.#observed.broker.monitor.log('info', 'messages replayed', { ...request, ...answer });
      return answer;
    } catch (error) {
      throw new HttpError(503, (error as Error).message);
    } finally {
      this.#isReplaying = false;
    }
  }

  #queue(name: string): Queue {
    return this.#observed.broker.router.queues.get(name) ?? notFound(`there is no queue '${name}'`);
  }

  #refuse(error: Error, response: ServerResponse): Reply {
    if (error instanceof HttpError) {
      for (const [name, value] of Object.entries(error.headers)) response.setHeader(name, value);
      return json({ error: error.message }, error.status);
    }
    if (!response.req.socket.destroyed) {
      this.#observed.broker.monitor.log('error', 'an HTTP request failed', { cause: error.stack });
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

function notFound(message = 'there is nothing at this path'): never {
  throw new HttpError(404, message);
}

function decodeSegment(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    throw new HttpError(400, 'the name in the path is not percent-encoded UTF-8');
  }
}
