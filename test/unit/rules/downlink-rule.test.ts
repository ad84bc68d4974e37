import { expect, test } from 'vitest';
import { parseConfig } from '../../../src/config/load.js';
import { Tagged } from '../../../src/message/field-value.js';
import { Message } from '../../../src/message/message.js';

function topicOf(template, key, headers = {}) {
  const message = Message.of('commands', key, { headers: new Map(Object.entries(headers)) }, Buffer.alloc(0));
  const command = parseConfig({ queues: { q: {} }, downlink: [{ queue: 'q', topic: template }] }).downlink[0].apply(
    message,
  );
  return command.topic ?? command;
}

test.each([
  [undefined, 'cmd/10.1/reboot'],
  ['out/${topic}', 'out/cmd/10.1/reboot'],
  ['out/${routingKey}', 'out/cmd.10%2E1.reboot'],
  ['${exchange}/${words[1]}', 'commands/10.1'],
  ['d/${headers.device}/${headers.slot + 1}', 'd/pump/8'],
])('the topic %s becomes %s', (template, topic) => {
  const headers = { device: 'pump', slot: new Tagged('b', Buffer.of(7)) };
  expect(topicOf(template, 'cmd.10%2E1.reboot', headers)).toBe(topic);
});

test.each(['a/b', '+', '#', '\0', '$SYS', '', 'x'.repeat(65_536), undefined, ['list']])(
  'a value cannot add levels or wildcards, or leave no valid topic: %#',
  (device) => {
    expect(topicOf('${headers.device}', 'key', device === undefined ? {} : { device })).toHaveProperty('problem');
  },
);

test.each([undefined, 'out/${topic}', 'out/${routingKey}', 'out/${words[0]}'])(
  'a key with a / in it has no topic under %s',
  (template) => {
    expect(topicOf(template, 'a/b')).toHaveProperty('problem');
  },
);
