import { join } from 'node:path';
import { condaInstall, run } from '../rig/install.js';

// As with moto, the noarch packages are taken apart from their needs, not all of which are built for Arm.
const NEEDS = [
  ...['python=3.13', 'regex', 'pyyaml', 'sympy', 'networkx', 'jsonpatch', 'jsonschema', 'pydantic', 'boto3'],
  'typing_extensions',
];

/** cfn-lint's findings, as `RULE resource: message`. */
export async function cfnLint(templates: readonly string[]): Promise<string[]> {
  const python = join(await condaInstall('cfn-lint-python', NEEDS), 'bin', 'python');
  const packages = await condaInstall('cfn-lint', ['cfn-lint=1.47.1', 'aws-sam-translator'], {
    platform: 'linux-64',
    noDeps: true,
  });
  const flags = ['--format', 'json', '--non-zero-exit-code', 'none', '--template', ...templates];
  const output = await run(python, ['-s', '-c', 'from cfnlint.runner import main; main()', ...flags], {
    env: { PYTHONPATH: packages },
  });
  return JSON.parse(output).map(
    ({ Rule, Location, Message }: any) => `${Rule.Id} ${Location.Path?.[1]}: ${Message}`,
  );
}
