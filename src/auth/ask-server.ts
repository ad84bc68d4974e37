import type { Agent, IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { Clock } from '../monitor/clock.js';

const MAX_ANSWER_BYTES = 256 * 1024;

/** A fleet that logs in at once must not take the descriptors that the store needs. */
const MAX_SOCKETS = 32;

export interface Question {
  readonly url: string;
  readonly timeoutMs: number;
  readonly headers?: OutgoingHttpHeaders;
  /** With one it is a POST of JSON, and otherwise a GET. */
  readonly body?: string;
}

const agents = new Map<string, Agent>();

/**
 * One HTTP request, bounded in time and size. It follows no redirect, which could take a password elsewhere.
 * @throws an error whose message is fit for the log.
 */
export async function askServer(question: Question, clock: Clock): Promise<{ status: number; text: string }> {
  const { url, timeoutMs, body } = question;
  const { protocol } = new URL(url);
  const { request, Agent } = protocol === 'https:' ? await import('node:https') : await import('node:http');
  // An idle socket is closed before the usual servers would close it under a new request.
  const agent = agents.get(protocol) ?? new Agent({ keepAlive: true, maxSockets: MAX_SOCKETS, timeout: 1000 });
  agents.set(protocol, agent);
  const headers = {
    accept: 'application/json',
    ...(body && { 'content-type': 'application/json' }),
    ...question.headers,
  };
  const sent = request(url, { agent, headers, method: body ? 'POST' : 'GET' });
  return new Promise((resolve, reject) => {
    const fail = (error: Error): void => {
      cancel();
      sent.destroy();
      reject(error);
    };
    const cancel = clock.after(timeoutMs, () => fail(new Error(`no answer within ${timeoutMs} ms`)));
    sent.on('error', fail).on('response', (response: IncomingMessage) => {
      textOf(response).then((text) => {
        cancel();
        resolve({ status: response.statusCode ?? 0, text });
      }, fail);
    });
    sent.end(body);
  });
}

async function textOf(response: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response) {
    bytes += chunk.length;
    if (bytes > MAX_ANSWER_BYTES) throw new Error(`the answer is larger than ${MAX_ANSWER_BYTES} bytes`);
    chunks.push(chunk);
  }
  // Unlike `toString`, it drops a byte order mark.
  return new TextDecoder().decode(Buffer.concat(chunks));
}

/** `undefined` for text that is no JSON object. */
export function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === 'object' && value && !Array.isArray(value) ? (value as Record<string, unknown>) : undefined;
  } catch {
    return undefined;
  }
}
