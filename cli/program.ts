import { Command } from 'commander';
import packageJson from '../package.json' with { type: 'json' };
import { backfillCommand } from './commands/backfill.js';
import { dirtyCommand } from './commands/dirty.js';
import { doctorCommand } from './commands/doctor.js';
import { dropSlotCommand } from './commands/drop-slot.js';
import { eraseCommand } from './commands/erase.js';
import { initCommand } from './commands/init.js';
import { planCommand } from './commands/plan.js';
import { previewCommand } from './commands/preview.js';
import { purgeCommand } from './commands/purge.js';
import { rollbackCommand } from './commands/rollback.js';
import { runCommand } from './commands/run.js';
import { runsCommand } from './commands/runs.js';
import { startCommand } from './commands/start.js';
import { statusCommand } from './commands/status.js';
import { stopCommand } from './commands/stop.js';
import { uiCommand } from './commands/ui.js';
import { validateCommand } from './commands/validate.js';
import { verifyCommand } from './commands/verify.js';
import { examples } from './options.js';
import { tell } from './terminal.js';

/** In the order of `--help`. Every start loads these files, so each imports the engine only when it runs. */
const COMMANDS = [
  runCommand,
  planCommand,
  validateCommand,
  initCommand,
  previewCommand,
  verifyCommand,
  startCommand,
  backfillCommand,
  uiCommand,
  runsCommand,
  statusCommand,
  stopCommand,
  dirtyCommand,
  rollbackCommand,
  purgeCommand,
  eraseCommand,
  dropSlotCommand,
  doctorCommand,
];

export function createProgram(): Command {
  const program = new Command('sailfan')
    .description(packageJson.description)
    .version(packageJson.version)
    .exitOverride()
    .configureOutput({ outputError: (text) => tell(text.replace(/^error:/, 'sailfan:').trimEnd()) })
    .addHelpText(
      'after',
      examples(
        'validate orders.json',
        'run orders.json --warehouse ./lake',
        'start orders --env prod --wait',
      ) + '\n\nExit status: 0 done, 1 failed, 2 invalid job or usage, 3 too many dirty rows.',
    );
  for (const command of COMMANDS) {
    command.copyInheritedSettings(program);
    command.option('--json', 'print the result as JSON');
    command.showHelpAfterError(`See: sailfan ${command.name()} --help`);
    program.addCommand(command);
  }
  return program;
}
