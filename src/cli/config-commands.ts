import { type Command, Option } from 'commander';
import { addProperty, configPath, readConfig } from './options.js';

export function addConfigCommands(program: Command): void {
  program
    .command('init')
    .description('write a commented starter configuration')
    .argument('[file]', 'where to write it (default: what -c names, or ./causeway.yaml)')
    .option('--force', 'replace the file if it exists')
    .action(async (file: string | undefined, options, command: Command) => {
      const { init } = await import('./init.js');
      init(file ?? configPath(command), options);
    });

  program
    .command('import')
    .description("turn an export of RabbitMQ's definitions into a configuration, and list what it leaves out")
    .argument('<file>', 'what rabbitmqctl export_definitions wrote, or - for standard input')
    .option('-o, --output <file>', 'write it to this new file (default: print it)')
    .option('--vhost <name>', 'the virtual host to take (default: the one with the most queues)')
    .action(async (file: string, options) => {
      const { importFile } = await import('./import.js');
      importFile(file, options);
    });

  program
    .command('check')
    .description('report every problem in the configuration, and run its tests')
    .argument('[file]', 'the file to check (default: what -c names, or ./causeway.yaml)')
    .option('--strict', 'fail on warnings too')
    .option('--json', 'print JSON')
    .action(async (file: string | undefined, options, command: Command) => {
      const { check } = await import('./check.js');
      check(file ?? configPath(command), options);
    });

  program
    .command('explain')
    .description('show what the rules and bindings make of a publish; it needs no running gateway')
    .argument('<topic>', 'an MQTT topic, such as site/oslo/fridge-1/alarm')
    .option('-p, --payload <text>', 'the payload, such as \'{"severity":9}\'')
    .addOption(new Option('--payload-file <file>', 'read the payload from a file').conflicts('payload'))
    .addOption(new Option('--payload-hex <digits>', 'a binary payload').conflicts(['payload', 'payloadFile']))
    .addOption(
      new Option('--payload-base64 <text>', 'a binary payload').conflicts(['payload', 'payloadFile', 'payloadHex']),
    )
    .addOption(new Option('-q, --qos <level>', 'the quality of service').choices(['0', '1', '2']).default('1'))
    .option('-r, --retain', 'set the retain flag')
    .option('--from <bridge>', 'the bridge that it comes through, in place of a device')
    .option('--client-id <id>', "the device's client id", 'explain')
    .option('--username <name>', 'the user that the device logged in as')
    .option('--claims <json>', 'the claims of its token or login')
    .option('--content-type <type>', 'the MQTT 5 content type')
    .option('--property <name=value>', 'an MQTT 5 user property; repeat it for more', addProperty)
    .option('--json', 'print JSON')
    .action(async (topic: string, options, command: Command) => {
      const { showExplanation } = await import('./explain.js');
      const { defaultFile } = await import('../config/load.js');
      if (!(configPath(command) ?? defaultFile()))
        console.error('No causeway.yaml here, so the defaults apply. -c names a file.');
      showExplanation(await readConfig(command), topic, options);
    });

  program
    .command('schema')
    .description('print the JSON Schema of the configuration, for completion in editors')
    .action(async () => {
      const { jsonSchema } = await import('../config/json-schema.js');
      console.log(JSON.stringify(jsonSchema(), undefined, 2));
    });
}
