import { writeFile } from 'node:fs/promises';
import { Command } from 'commander';
import { InvalidJobError } from '../../shared/base/errors.js';
import { commandLine, counted } from '../../shared/base/wording.js';
import { tell } from '../terminal.js';
import { draftLines } from '../views/draft.js';
import * as common from '../options.js';

interface InitOptions {
  readonly connection: string;
  readonly database?: string;
  readonly table?: readonly string[];
  readonly output?: string;
  readonly json?: boolean;
}

export const initCommand = new Command('init')
  .summary('write a job for a connection')
  .description(
    'Looks at a database and writes a job that mirrors its tables in Iceberg. It says how each table is copied, and which ' +
      'columns look personal. The job names its connection, so it holds no password.',
  )
  .requiredOption(
    '--connection <name>',
    'a name defined by SAILFAN_CONNECTION_<NAME>, or a mysql:// or postgres:// URL',
  )
  .option('--database <name>', "the database (default: the connection's)")
  .option('--table <name...>', 'the tables to copy (default: all)')
  .option('-o, --output <file>', 'a new file to write (default: standard output)')
  .addHelpText(
    'after',
    common.examples(
      'init --connection shop -o shop.json',
      'init --connection shop --table orders > orders.json',
    ),
  )
  .action(async (options: InitOptions) => {
    const { draftJob } = await import('../../shared/operations/preview/draft-job.js');
    const { CONNECTORS } = await import('../../shared/registry.js');
    const { sourceServices } = await import('../runner/services.js');
    const drafted = await draftJob(options, process.env, sourceServices(new Map()), CONNECTORS);
    const { file, strategies, variable } = drafted;
    const text = JSON.stringify(file, null, 2);
    const { output } = options;
    if (output !== undefined) {
      await writeFile(output, `${text}\n`, { flag: 'wx' }).catch((error: NodeJS.ErrnoException) => {
        throw error.code === 'EEXIST'
          ? new InvalidJobError(`${output} exists. Remove it, or name another file.`)
          : error;
      });
    }
    common.show(options, file, () => (output === undefined ? [text] : []));
    tell(
      ...draftLines(drafted),
      `The job copies ${counted(strategies.length, 'table')}. With the connection's URL in ${variable}, run it:`,
      `  ${commandLine(['run', output ?? 'JOB', '--warehouse', './lake'])}`,
    );
  });
