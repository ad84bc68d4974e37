import type { BodyPreview } from '../answers.js';
import { reportFailure } from './actions.js';
import { apiBytes } from './api.js';
import { button, el, setText } from './dom.js';
import { formatBody, formatBytes } from './format.js';

/** A browser cannot lay out much more. */
const MAX_SHOWN_BYTES = { text: 4 * 1024 * 1024, hex: 256 * 1024 };
const UNPRINTABLE = /(?![\t\n\r])\p{Cc}/u;

/** The bytes as text, unless they are not UTF-8 or hold characters that would not show. */
export function textOf(bytes: Uint8Array): string | undefined {
  try {
    const text = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
    return UNPRINTABLE.test(text) ? undefined : text;
  } catch {
    return undefined;
  }
}

export function bytesOf({ encoding, data }: Pick<BodyPreview, 'encoding' | 'data'>): Uint8Array {
  return encoding === 'utf8' ? new TextEncoder().encode(data) : Uint8Array.from(atob(data), (c) => c.charCodeAt(0));
}

export function hexOf(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join(' ');
}

/** The start of a body, as text or as marked hexadecimal. */
export function describeBody(body: BodyPreview): string {
  const bytes = bytesOf(body);
  return formatBody({ ...body, encoding: 'utf8', data: textOf(bytes) ?? `hex: ${hexOf(bytes)}` });
}

/** A body, with ways to see and to save all of it, which is at `path` in the API. */
export function bodyView(body: BodyPreview, path: string, fileName: string, others: HTMLElement[]): HTMLElement {
  const content = el('pre', { tabindex: '0' }, describeBody(body));
  const showAll = async (): Promise<void> => {
    const bytes = await apiBytes(path);
    const text = textOf(bytes);
    const limit = MAX_SHOWN_BYTES[text === undefined ? 'hex' : 'text'];
    const rest = bytes.length > limit ? '… Download it for the rest.' : '';
    setText(content, (text?.slice(0, limit) ?? `hex: ${hexOf(bytes.subarray(0, limit))}`) + rest);
  };
  const download = async (): Promise<void> => {
    const href = URL.createObjectURL(new Blob([await apiBytes(path)]));
    el('a', { href, download: fileName }).click();
    URL.revokeObjectURL(href);
  };
  const tools = [
    ...(body.truncated ? [button(`Show all ${formatBytes(body.size)}`, () => reportFailure(showAll()))] : []),
    button('Download', () => reportFailure(download())),
    ...others,
  ];
  return el('div', {}, content, el('p', { class: 'tools' }, ...tools));
}
