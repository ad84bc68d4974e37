import { signIn } from './api.js';
import { card, el, setText } from './dom.js';
import { formatSentence } from './format.js';

/** `reason` says why an earlier session ended. */
export function signInPage(reason: string, onSignedIn: () => void): HTMLElement {
  const username = el('input', { autocomplete: 'username', autofocus: '' });
  const password = el('input', { type: 'password', autocomplete: 'current-password', required: '' });
  const problem = el('p', { class: 'reason wide', role: 'alert' }, reason && formatSentence(reason));
  const form = el(
    'form',
    { spellcheck: 'false', autocapitalize: 'off' },
    el('label', { class: 'wide' }, 'User', username),
    el('label', { class: 'wide' }, 'Password or token', password),
    problem,
    el('button', { type: 'submit' }, 'Sign in'),
  );
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    setText(problem, '');
    signIn(username.value, password.value).then(onSignedIn, (error: Error) => {
      setText(problem, formatSentence(error.message));
      password.select();
    });
  });
  return el('div', { class: 'sign-in' }, card('Sign in', [], form));
}
