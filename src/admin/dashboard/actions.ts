import { ApiError } from './api.js';
import { button, el, find } from './dom.js';

/** Says what came of something, where it is seen however far the page is scrolled. */
export function notify(text: string, tone: 'good' | 'bad' = 'good'): void {
  const notice = find('#notice');
  const dismiss = button('Dismiss', () => notice.replaceChildren());
  notice.className = `banner ${tone}`;
  notice.replaceChildren(el('span', {}, text), dismiss);
}

/** For something that changes nothing. */
export function reportFailure(work: Promise<unknown>): void {
  work.catch((error: Error) => notify(error.message, 'bad'));
}

/** A button for those who may act. `act` resolves to what it did, or to nothing if the user thought better of it. */
export function actionButton(label: string, act: () => Promise<string | undefined>): HTMLButtonElement {
  const element = button(label, async () => {
    if (element.ariaDisabled === 'true') return;
    element.ariaDisabled = 'true';
    try {
      const outcome = await act();
      if (outcome !== undefined) notify(outcome);
    } catch (error) {
      const isUnknown = error instanceof ApiError && error.status === undefined;
      notify(`${label}: ${(error as Error).message}${isUnknown ? ' It may have been done all the same.' : ''}`, 'bad');
    } finally {
      element.ariaDisabled = null;
    }
  });
  element.className = 'action';
  return element;
}
