import type { DeviceDetail } from '../answers.js';
import { actionButton } from './actions.js';
import { type ApiError, api } from './api.js';
import { card, el, fields, replaceIfChanged, setText } from './dom.js';
import { describeDevice, formatForgetting, formatSentence, named } from './format.js';
import type { Snapshot } from './snapshot.js';
import type { View } from './view.js';

/** One device: its session and its subscriptions. */
export class DevicePage implements View {
  readonly element: HTMLElement;
  readonly #notice = el('p', { class: 'notice', role: 'status' });
  readonly #content = el('div', { class: 'pair' });
  readonly #kick = actionButton('Disconnect', async () => {
    await api(named('devices', this.title, 'kick'), {});
    return `Disconnected ${this.title}.`;
  });
  readonly #forget = actionButton('Forget', async () => {
    if (!confirm(`${formatForgetting(await api<DeviceDetail>(named('devices', this.title)))} Go ahead?`))
      return undefined;
    await api(named('devices', this.title, 'forget'), {});
    return `Forgot ${this.title}.`;
  });

  /** `title` is its client id. */
  constructor(readonly title: string) {
    const heading = el('h1', {}, el('a', { href: '#devices' }, 'Devices'), ' / ', el('bdi', {}, title));
    const header = el('header', { class: 'tools' }, heading, this.#kick, this.#forget);
    this.element = el('div', { class: 'view' }, header, this.#notice, this.#content);
  }

  async refresh({ status }: Snapshot): Promise<void> {
    const device = await api<DeviceDetail>(named('devices', this.title)).catch((error: ApiError) => {
      if (error.status !== 404) throw error;
      setText(this.#notice, formatSentence(error.message));
    });
    this.#kick.hidden = !device?.isOnline;
    this.#forget.hidden = !device;
    if (!device) return this.#content.replaceChildren();
    setText(this.#notice, '');
    const filters = fields(device.filters.map(({ filter, qos }) => [`QoS ${qos}`, filter]));
    replaceIfChanged(this.#content, [
      card('Session', [], fields(describeDevice(device, status.now))),
      card('Subscriptions', [], device.filters.length > 0 ? filters : 'None.'),
    ]);
  }
}
