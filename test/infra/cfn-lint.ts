import { spawnSync } from 'node:child_process';
import { aptInstall, condaInstall, run } from '../rig/install.js';

const PYTHON = '/usr/bin/python3';

// These come from Debian, since conda-forge has no one Python on Arm for which all of them are built.
const MODULES = [
  'regex',
  'yaml',
  'sympy',
  'networkx',
  'jsonpatch',
  'jsonschema',
  'pydantic',
  'boto3',
  'typing_extensions',
];

function findPython(): string | undefined {
  const script = 'import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))';
  return spawnSync(PYTHON, ['-s', '-c', script, ...MODULES]).status === 0 ? PYTHON : undefined;
}

/** cfn-lint's findings, as `RULE resource: message`. */
export async function cfnLint(templates: readonly string[]): Promise<string[]> {
  const python = await aptInstall(
    MODULES.map((name) => `python3-${name.replace('_', '-')}`),
    findPython,
  );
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
