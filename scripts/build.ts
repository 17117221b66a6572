import { spawnSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { bundleCommandLine, ROOT } from './bundle.js';

const { values } = parseArgs({ options: { 'bin-only': { type: 'boolean' } } });

await bundleCommandLine(join(ROOT, 'dist', 'bin'));

if (!values['bin-only']) {
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  const args = [tsc, '--project', join(ROOT, 'tsconfig.build.json')];
  process.exitCode = spawnSync(process.execPath, args, { stdio: 'inherit' }).status ?? 1;
}
