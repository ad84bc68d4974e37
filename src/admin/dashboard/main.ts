import type { SessionAnswer, StatusAnswer } from '../answers.js';
import { ApiError, api, forgetSession, isSignedIn, nextPauseMs } from './api.js';
import { ConsumerList } from './consumer-list.js';
import { DeviceList } from './device-list.js';
import { DevicePage } from './device-page.js';
import { find, setText } from './dom.js';
import { ExplainForm } from './explain-form.js';
import { formatAmount, formatBytes, formatDuration, formatSentence } from './format.js';
import { navigate } from './navigation.js';
import { Overview } from './overview.js';
import { QueueList } from './queue-list.js';
import { QueuePage } from './queue-page.js';
import { RetainedList } from './retained-list.js';
import { signInPage } from './sign-in.js';
import { Sampler, type Snapshot } from './snapshot.js';
import { troublesOf } from './troubles.js';
import type { View } from './view.js';

/** A gateway that hangs keeps its connections open, so an answer this late counts as none. */
const LATE_MS = 3000;

const sampler = new Sampler(api);
const overview = new Overview();
/** Unset while the sign-in page shows. */
let view: View | undefined;
let latest: Snapshot | undefined;
let answeredAt: Date | undefined;
let isStale = false;
/** Set between polls. */
let timer: number | undefined;

function viewAt(page: string, query: URLSearchParams): View {
  const [name, id] = [query.get('name'), query.get('id')];
  if (page === 'queues') return name === null ? new QueueList(query.get('sort')) : new QueuePage(name);
  if (page === 'consumers') return new ConsumerList(query.get('queue') ?? undefined);
  if (page === 'devices') return id === null ? new DeviceList(query) : new DevicePage(id);
  if (page === 'retained') return new RetainedList();
  return page === 'explain' ? new ExplainForm(query) : overview;
}

function open(): void {
  view = navigate(viewAt);
  find('#notice').replaceChildren();
  document.title = `${view.title} · Causeway`;
  if (latest) show(latest);
}

async function show(snapshot: Snapshot): Promise<void> {
  view?.show?.(snapshot);
  if (isStale) return;
  const { status } = snapshot;
  const troubles = troublesOf(snapshot);
  setText(find('#vitals'), describeVitals(status));
  if (status.problems.length > 0) showHealth('bad', 'Not ready');
  else if (troubles[0]) showHealth(troubles[0].tone, formatAmount(troubles.length, 'problem'));
  else showHealth('good', 'Ready');
  try {
    await view?.refresh?.(snapshot);
    if (!isStale) setText(find('#problems'), status.problems.map(formatSentence).join('\n'));
  } catch (error) {
    if (!isStale) setText(find('#problems'), formatSentence((error as Error).message));
  }
}

function describeVitals({ uptimeMs, store }: StatusAnswer): string {
  return `up ${formatDuration(uptimeMs)} · store ${formatBytes(store.fileBytes)}, ${formatBytes(store.freeBytes)} free`;
}

function showHealth(tone: string, label: string): void {
  find('#health').className = `badge ${tone}`;
  setText(find('#health'), label);
}

function setStale(value: boolean): void {
  isStale = value;
  document.body.classList.toggle('stale', value);
  if (!value) return;
  setText(find('#vitals'), '');
  latest = sampler.interrupt();
  if (latest) show(latest);
}

function showSilence(cause: string): void {
  setStale(true);
  showHealth('bad', 'No answer');
  const age = answeredAt ? ` What you see is from ${answeredAt.toLocaleTimeString()}.` : '';
  setText(find('#problems'), formatSentence(cause) + age);
}

function askToSignIn(reason: string): void {
  forgetSession();
  view = undefined;
  document.body.className = 'signed-out';
  document.title = 'Sign in · Causeway';
  setText(find('#problems'), '');
  find('#notice').replaceChildren();
  // Loading afresh leaves nothing of an earlier user on the page.
  find('main').replaceChildren(signInPage(reason, () => location.reload()));
  find('main input').focus();
}

async function poll(): Promise<void> {
  timer = undefined;
  const lateness = setTimeout(() => showSilence('The gateway does not answer.'), LATE_MS);
  try {
    if (!latest || isStale) showSession(await api<SessionAnswer>('session'));
    const snapshot = await sampler.take();
    if (!view) return;
    [latest, answeredAt] = [snapshot, new Date()];
    setStale(false);
    overview.record(snapshot);
    await show(snapshot);
  } catch (error) {
    const { status, message } = error as ApiError;
    if (status === 401 || status === 403) askToSignIn(isSignedIn() || latest ? message : '');
    else showSilence(error instanceof ApiError ? message : `The dashboard has failed: ${message}`);
  } finally {
    clearTimeout(lateness);
    const pauseMs = nextPauseMs();
    sampler.maxGapMs = pauseMs + LATE_MS;
    if (view) timer = setTimeout(() => (document.hidden ? setStale(true) : poll()), pauseMs);
  }
}

/** A hidden page asks nothing, so it asks at once when it shows again. */
function wake(): void {
  if (document.hidden || !view || timer === undefined) return;
  clearTimeout(timer);
  poll();
}

function showSession({ username, mayAct }: SessionAnswer): void {
  document.body.classList.toggle('may-act', mayAct);
  // A visitor whom `auth.anonymous` lets look is never asked to sign in, and needs a way to.
  const control = find('#sign-out');
  control.hidden = mayAct && !isSignedIn();
  control.title = username === undefined ? '' : `Signed in as ${username}`;
  setText(control, isSignedIn() ? 'Sign out' : 'Sign in');
}

async function signOut(): Promise<void> {
  const ended = api('sign-out', {}).catch(() => {});
  clearTimeout(timer);
  askToSignIn('');
  await ended;
}

function switchTheme(): void {
  const { dataset } = document.documentElement;
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  dataset.theme = (dataset.theme || system) === 'dark' ? 'light' : 'dark';
  localStorage.setItem('theme', dataset.theme === system ? '' : dataset.theme);
}

function focusSearch(event: KeyboardEvent): void {
  const search = document.querySelector<HTMLElement>('input[type=search]');
  if (event.key !== '/' || !search || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.focus();
}

addEventListener('hashchange', () => view && open());
addEventListener('keydown', focusSearch);
document.addEventListener('visibilitychange', wake);
find('#theme').addEventListener('click', switchTheme);
find('#sign-out').addEventListener('click', signOut);
open();
poll();
document.documentElement.dataset.theme = localStorage.getItem('theme') ?? '';
