import { join } from 'node:path';
import { Command, Option } from 'commander';
import { ROOT } from '../scripts/bundle-program.js';
import { failureOf } from '../shared/base/errors.js';
import { runDemo } from './demo.js';
import { hasMariadb, SOURCES, type SourceChoice } from './sources.js';

const { source } = new Command('npm run demo --')
  .description(
    'Mirrors a small shop from a throwaway database in demo/out, changes it, and mirrors it again.',
  )
  .addOption(
    new Option('--source <server>', 'by default MariaDB if it is installed').choices(Object.keys(SOURCES)),
  )
  .parse()
  .opts<{ source?: SourceChoice }>();

try {
  if (source === 'mariadb' && !hasMariadb()) throw new Error('MariaDB is not installed. Leave out --source.');
  await runDemo({
    program: join(ROOT, 'dist', 'bin', 'sailfan.cjs'),
    folder: join('demo', 'out'),
    source: source ?? (hasMariadb() ? 'mariadb' : 'pglite'),
    print: console.log,
  });
} catch (error) {
  console.error(`The demo failed. ${failureOf(error).message}`);
  process.exitCode = 1;
}
