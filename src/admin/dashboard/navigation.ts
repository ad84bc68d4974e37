// Each entry of the history keeps its view, so that Back returns to the same rows, scroll position and focus.

import { find } from './dom.js';
import type { View } from './view.js';

const MAX_KEPT = 20;

interface Visit {
  readonly view: View;
  scrollY: number;
  focused: Element | null;
}

const visits = new Map<string, Visit>();
let current: Visit | undefined;

/** Shows the view that the address names, and returns it. */
export function navigate(create: (page: string, query: URLSearchParams) => View): View {
  const main = find('main');
  const [page = '', query] = location.hash.slice(1).split(/\?(.*)/);
  if (current) Object.assign(current, { scrollY, focused: document.activeElement });
  const known = visits.get(history.state);
  const visit = known ?? { view: create(page, new URLSearchParams(query)), scrollY: 0, focused: null };
  if (!known) {
    history.scrollRestoration = 'manual';
    history.replaceState(String(Math.random()), '');
    visits.set(history.state, visit);
    for (const key of [...visits.keys()].slice(0, -MAX_KEPT)) visits.delete(key);
  }

  for (const link of document.querySelectorAll<HTMLAnchorElement>('nav a')) {
    link.ariaCurrent = link.hash === `#${page || 'overview'}` ? 'page' : null;
  }
  const hadFocus = main.contains(document.activeElement);
  main.replaceChildren(visit.view.element);
  const { focused } = visit;
  if (focused instanceof HTMLElement && main.contains(focused)) focused.focus({ preventScroll: true });
  else if (hadFocus) main.focus({ preventScroll: true });
  scrollTo(0, visit.scrollY);
  known?.view.resume?.();
  current = visit;
  return visit.view;
}
