// The commands that talk to a running gateway, and the demo.

import { type Command, InvalidArgumentError, Option } from 'commander';
import type { GatewayClient } from './gateway-client.js';
import { addProperty, wholeNumber, wholeNumberOrZero } from './options.js';

/** For a command that can destroy data. */
const ASKS = { asks: true };

export function addLiveCommands(program: Command): void {
  addWatching(program);
  addQueues(program);
  addDevices(program.command('devices').description("list, show, disconnect or forget a running gateway's devices"));
  addRetained(program.command('retained').description("list, show or delete a running gateway's retained messages"));
  addPublish(program);

  live(
    program,
    'reload',
    'make the gateway read its file again, and print what changed; exits with 1 if it refuses',
  ).action(withClient(async () => (await import('./reload.js')).reload));

  live(
    program,
    'retire',
    'take a gateway out of its group: hand over its sessions, drain it and delete its queues',
    ASKS,
  )
    .argument('[gatewayId]', 'another gateway, which is gone for good (default: the one that is asked)')
    .action(withClient(async () => (await import('./retire.js')).retire));

  program
    .command('demo')
    .description('run the example configuration with a simulated fleet and a consumer; nothing is kept')
    .option('--devices <number>', 'the size of the fleet', wholeNumber, 24)
    .option('--seconds <number>', 'stop after this long (default: at Ctrl+C)', wholeNumber)
    .action(async (options) => {
      const { runDemo } = await import('./demo.js');
      await runDemo(options);
    });
}

function addWatching(program: Command): void {
  live(program, 'status', "show a running gateway's figures and what is wrong; exits with 1 unless it is ready").action(
    withClient(async () => (await import('./status.js')).showStatus),
  );

  live(program, 'tail', 'show live publishes and their routes, without consuming or slowing them')
    .argument('[filter]', "an MQTT topic filter, such as 'site/+/#' (default: every topic)")
    .option('-n, --count <number>', 'stop after this many publishes', wholeNumber)
    .option('--body-bytes <number>', 'show this much of each payload, up to 65536', wholeNumber, 1024)
    .action(withClient(async () => (await import('./tail.js')).showTail));
}

function addQueues(program: Command): void {
  live(program, 'consumers', 'show who consumes, what each holds and for how long; or close one', ASKS)
    .argument('[queue]', 'only those of this queue')
    .option('--close <id>', "close this consumer's connection, which requeues what it holds", wholeNumber)
    .action(withClient(async () => (await import('./queues.js')).consumers));

  live(program, 'purge', "delete a queue's waiting messages", ASKS)
    .argument('<queue>', 'its name')
    .action(withClient(async () => (await import('./queues.js')).purge));

  const choices = ['rule', 'group', 'message', 'limit', 'includeExpired', 'discard'];
  live(program, 'replay', 'list, replay or discard messages that were set aside; exits with 1 if any fails', ASKS)
    .argument('[queue]', 'which messages: rejected or unrouted', setAsideQueue, 'rejected')
    .addOption(new Option('-l, --list', 'only show them, grouped by cause').conflicts(choices))
    .option('--group <id>', 'only this group, as --list shows it')
    .option('--message <position>', 'only this message, as --list or the dashboard shows it')
    .option('--rule <name>', 'only the messages of this rule')
    .option('-n, --limit <number>', 'at most this many, oldest first', wholeNumber)
    .option('--include-expired', 'also those whose time to live has passed')
    .option('--discard', 'delete them instead')
    .action(withClient(async () => (await import('./replay.js')).replay));
}

function addDevices(devices: Command): void {
  const load = () => import('./devices.js');
  paged(
    live(devices, 'list', 'list connected clients, stored sessions, and clients that have lately left', {
      isDefault: true,
    }),
  )
    .argument('[search]', 'part of a client id, user or address', '')
    .addOption(new Option('--state <state>', 'which devices').choices(['all', 'online', 'offline']).default('all'))
    .addOption(new Option('--sort <order>', 'their order').choices(['id', 'backlog']).default('id'))
    .action(withClient(async () => (await load()).listDevices));
  live(devices, 'show', "show a device's session, subscriptions and backlog, and why it last left")
    .argument('<id>', 'its client id')
    .action(withClient(async () => (await load()).showDevice));
  live(devices, 'kick', 'disconnect a device, as if its link were lost', ASKS)
    .argument('<id>', 'its client id')
    .action(withClient(async () => (await load()).kickDevice));
  live(devices, 'forget', 'disconnect a device, and delete its session with all that waits in it', ASKS)
    .argument('<id>', 'its client id')
    .action(withClient(async () => (await load()).forgetDevice));
}

function addRetained(retained: Command): void {
  const load = () => import('./retained.js');
  paged(live(retained, 'list', 'list retained messages', { isDefault: true }))
    .argument('[filter]', 'an MQTT topic filter', '#')
    .action(withClient(async () => (await load()).listRetained));
  live(retained, 'show', "show one topic's retained message")
    .argument('<topic>', 'its topic')
    .addOption(new Option('--raw', 'write only the payload, whole and as it is').conflicts('json'))
    .action(withClient(async () => (await load()).showRetained));
  live(retained, 'delete', 'delete the retained messages that match', ASKS)
    .argument('<filter>', 'a topic, or an MQTT topic filter')
    .action(withClient(async () => (await load()).deleteRetained));
}

function addPublish(program: Command): void {
  const forDevices = ['qos', 'retain', 'clientId', 'as', 'dryRun'];
  live(program, 'publish', 'publish as a device, or to an exchange; exits with 1 if it is refused or set aside')
    .argument('<topic>', 'an MQTT topic; with --exchange, a routing key')
    .option('-p, --payload <text>', 'the payload')
    .addOption(new Option('--payload-file <file>', 'read the payload from a file').conflicts('payload'))
    .option('--content-type <type>', 'its content type')
    .option('--property <name=value>', 'a user property, or a header; repeat it for more', addProperty)
    .option('--ttl <seconds>', 'its time to live', wholeNumber)
    .addOption(new Option('-q, --qos <level>', 'the quality of service (default: 1)').choices(['0', '1', '2']))
    .option('-r, --retain', 'set the retain flag')
    .option('--client-id <id>', "the device's client id")
    .option('--as <user>', 'the user that the device logged in as, whose rights then apply')
    .option('--dry-run', 'only say what would become of it now')
    .addOption(
      new Option('-e, --exchange <name>', "send it to this exchange; '' is the default one").conflicts(forDevices),
    )
    .option('--priority <number>', 'with --exchange, its priority', wholeNumberOrZero)
    .action(withClient(async () => (await import('./publish.js')).publish));
}

/** Adds a command that asks a running gateway. */
function live(parent: Command, name: string, description: string, { asks = false, isDefault = false } = {}): Command {
  const command = parent.command(name, { isDefault }).description(description).option('--json', 'print JSON');
  if (asks) command.option('-y, --yes', 'do not ask first');
  const fromEnvironment = (flags: string, help: string, variable: string) =>
    command.addOption(new Option(flags, help).env(`CAUSEWAY_${variable}`).helpGroup('Reaching the gateway:'));
  fromEnvironment('--url <url>', 'its address; by default, the http listener of the configuration', 'URL');
  fromEnvironment('-u, --username <name>', 'an admin user', 'USERNAME');
  fromEnvironment('--password <password>', 'their password', 'PASSWORD');
  fromEnvironment('--token <jwt>', 'a token, in place of a user', 'TOKEN');
  fromEnvironment('--ca <file>', 'the authority that signed its https certificate', 'CA');
  fromEnvironment('--cert <file>', 'a client certificate', 'CERT');
  return fromEnvironment('--key <file>', "the client certificate's key", 'KEY');
}

function paged(command: Command): Command {
  return command
    .option('-n, --limit <number>', 'show at most this many, up to 1000', wholeNumber, 100)
    .option('--offset <number>', 'skip this many', wholeNumberOrZero);
}

/** An action that loads its function, and calls it with a client and then the command's arguments and options. */
function withClient<Given extends unknown[]>(
  load: () => Promise<(client: GatewayClient, ...given: Given) => Promise<void>>,
) {
  return async function (this: Command, ...given: unknown[]): Promise<void> {
    const [run, { GatewayClient }] = await Promise.all([load(), import('./gateway-client.js')]);
    await run(await GatewayClient.for(this), ...(given as Given));
  };
}

/** `status` and the dashboard show the full name, so that is taken too. */
function setAsideQueue(text: string): string {
  const [, name] = /^(?:causeway\.)?(rejected|unrouted)$/.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError('It must be rejected or unrouted.');
  return name;
}
