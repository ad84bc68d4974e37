import type { SessionAnswer } from '../answers.js';

/** The most of the gateway's time that polling may take. */
const MAX_SHARE = 0.02;
const MIN_PAUSE_MS = 1000;
const TIMEOUT_MS = 30_000;
/** Several gateways may be behind one origin. */
const TOKEN_KEY = `session ${location.pathname}`;

let workMs = 0;

/** `status` is unset if the gateway gave no answer of its own. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

/** GETs a path under `/api/`, or POSTs `body` to it. */
export async function api<T>(path: string, body?: object): Promise<T> {
  const answer = await (await send(path, body)).json().catch(() => undefined);
  if (answer === undefined) throw new ApiError("The answer was cut short, or is not the gateway's.");
  return answer;
}

export async function apiBytes(path: string): Promise<Uint8Array<ArrayBuffer>> {
  return new Uint8Array(await (await send(path)).arrayBuffer());
}

async function send(path: string, body?: object): Promise<Response> {
  // `fetch` refuses an address with a login in it, which the page's own may have.
  const response = await fetch(new URL(`api/${path}`, location.origin + location.pathname), {
    headers: { 'content-type': 'application/json', 'causeway-session': localStorage.getItem(TOKEN_KEY) ?? '' },
    ...(body ? { method: 'POST', body: JSON.stringify(body) } : { signal: AbortSignal.timeout(TIMEOUT_MS) }),
  }).catch(() => {
    throw new ApiError('The gateway does not answer.');
  });
  workMs += Number(response.headers.get('server-timing')?.split('dur=')[1] ?? 0);
  if (response.ok) return response;
  const error = (await response.json().catch(() => undefined))?.error;
  if (typeof error === 'string') throw new ApiError(error, response.status);
  throw new ApiError(`The gateway does not answer: a proxy in front of it says HTTP ${response.status}.`);
}

/** How long to wait before polling again, given what the requests since the last call cost the gateway. */
export function nextPauseMs(): number {
  const pause = Math.max(workMs / MAX_SHARE, MIN_PAUSE_MS);
  workMs = 0;
  return pause;
}

export function isSignedIn(): boolean {
  return localStorage.getItem(TOKEN_KEY) !== null;
}

export async function signIn(username: string, password: string): Promise<void> {
  const { token = '' } = await api<SessionAnswer>('sign-in', { username, password });
  localStorage.setItem(TOKEN_KEY, token);
}

export function forgetSession(): void {
  localStorage.removeItem(TOKEN_KEY);
}
