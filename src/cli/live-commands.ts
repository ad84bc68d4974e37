import { type Command, InvalidArgumentError, Option } from 'commander';

/** For a command that can destroy data. */
const ASKS = { asks: true };

/** The commands that talk to a running gateway, and the demo. */
export function addLiveCommands(program: Command): void {
  live(
    program,
    'status',
    "show a running gateway's queues, rates, devices and upstream; exits with 1 unless it is ready",
  ).action(async (options, command: Command) => {
    const { showStatus } = await import('./status.js');
    await showStatus(await connect(command), options);
  });

  live(program, 'tail', 'show live publishes and their routes, without consuming or slowing them')
    .argument('[filter]', "an MQTT topic filter, such as 'site/+/#' (default: every topic)")
    .option('-n, --count <number>', 'stop after this many publishes', wholeNumber)
    .option('--body-bytes <number>', 'show this much of each payload, up to 65536', wholeNumber, 1024)
    .action(async (filter: string | undefined, options, command: Command) => {
      const { showTail } = await import('./tail.js');
      await showTail(await connect(command), filter, options);
    });

  live(
    program,
    'replay',
    'put rejected or unrouted messages through again, once the cause is fixed; exits with 1 if any fails',
  )
    .argument('[queue]', 'which messages: rejected or unrouted', parkingQueue, 'rejected')
    .option('-n, --limit <number>', 'replay at most this many, oldest first', wholeNumber)
    .option('--rule <name>', 'replay only the messages that this rule rejected')
    .action(async (queue: string, options, command: Command) => {
      const { requestReplay } = await import('./replay.js');
      await requestReplay(await connect(command), queue, options);
    });

  live(program, 'consumers', 'show who consumes, what each holds and for how long; or close one', ASKS)
    .argument('[queue]', 'only those of this queue')
    .option('--close <id>', "close this consumer's connection, which requeues what it holds", wholeNumber)
    .action(async (queue: string | undefined, options, command: Command) => {
      const { consumers } = await import('./queues.js');
      await consumers(await connect(command), queue, options);
    });

  live(program, 'purge', "delete a queue's waiting messages", ASKS)
    .argument('<queue>', 'its name')
    .action(async (queue: string, options, command: Command) => {
      const { purge } = await import('./queues.js');
      await purge(await connect(command), queue, options);
    });

  live(
    program,
    'reload',
    'make the gateway read its file again, and print what changed; exits with 1 if it refuses',
  ).action(async (options, command: Command) => {
    const { reload } = await import('./reload.js');
    await reload(await connect(command), options);
  });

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

/** Adds a command that asks a running gateway. */
function live(parent: Command, name: string, description: string, { asks = false } = {}): Command {
  const command = parent.command(name).description(description).option('--json', 'print JSON');
  if (asks) command.option('-y, --yes', 'do not ask first');
  addConnectionOptions(command);
  return command.optionsGroup('Options:');
}

function addConnectionOptions(command: Command): void {
  const fromEnvironment = (flags: string, description: string, name: string) =>
    command.addOption(new Option(flags, description).env(`CAUSEWAY_${name}`));
  command.optionsGroup('Reaching the gateway:');
  fromEnvironment('--url <url>', 'its address; by default, the http listener of the configuration', 'URL');
  fromEnvironment('-u, --username <name>', 'an admin user', 'USERNAME');
  fromEnvironment('--password <password>', 'their password', 'PASSWORD');
  fromEnvironment('--token <jwt>', 'a token, in place of a user', 'TOKEN');
  fromEnvironment('--ca <file>', 'the authority that signed its https certificate', 'CA');
  fromEnvironment('--cert <file>', 'a client certificate', 'CERT');
  fromEnvironment('--key <file>', "the client certificate's key", 'KEY');
}

async function connect(command: Command) {
  const { GatewayClient } = await import('./gateway-client.js');
  return GatewayClient.for(command);
}

/** `status` and the dashboard show the full name, so that is taken too. */
function parkingQueue(text: string): string {
  const [, name] = /^(?:causeway\.)?(rejected|unrouted)$/.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError('It must be rejected or unrouted.');
  return name;
}

function wholeNumber(text: string): number {
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new InvalidArgumentError('It must be a whole number above 0.');
  return Number(text);
}
