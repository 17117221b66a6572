import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { ROOT } from '../../scripts/bundle-program.js';
import { LAYER_VARIABLE, SETTINGS_FILE } from '../../shared/aws/settings.js';
import { lakeOrders, ordersJob, useShop } from '../cli/shop.js';
import { blocksOf, PAGES } from '../docs/pages.js';
import { scratchFolder } from '../rig/scratch.js';

const shop = useShop();
const project = scratchFolder();
let packed: string[];
let installed: string[];

async function run(cwd: string, command: string, args: string[], env = {}) {
  return (await promisify(execFile)(command, args, { cwd, env: { ...process.env, ...env } })).stdout;
}

beforeAll(async () => {
  // Packing clears dist/, which other tests are using.
  const clone = scratchFolder();
  const isSource = (path: string) => !['node_modules', 'dist', '.git', 'cdk.out'].includes(basename(path));
  cpSync(ROOT, clone, { recursive: true, filter: isSource });
  symlinkSync(join(ROOT, 'node_modules'), join(clone, 'node_modules'));
  const [{ filename, files }] = JSON.parse(await run(clone, 'npm', ['pack', '--json', '--silent']));
  packed = files.map(({ path }) => path);

  writeFileSync(join(project, 'package.json'), '{}');
  await run(project, 'npm', ['install', '--prefer-offline', '--no-audit', join(clone, filename)]);
  installed = readdirSync(join(project, 'node_modules')).filter((name) => !name.startsWith('.'));
});

it('holds only what is built, and brings no CDK or client with it', () => {
  expect(packed.filter((path) => !path.startsWith('dist/')).sort()).toEqual([
    'CHANGELOG.md',
    'LICENSE',
    'README.md',
    'job.schema.json',
    'package.json',
  ]);
  expect(installed).toEqual(['@napi-rs', 'sailfan', 'snappy', 'zod']);
});

// Some are for logins, such as AWS's single sign-on, that no other test reaches.
it('loads each chunk first, with nothing but what it installs', async () => {
  const chunks = packed.filter((path) => /-[\w-]{8}\.cjs$/.test(path));
  const script = `for (const chunk of process.argv.slice(1)) {
    for (const path in require.cache) if (path.endsWith('.cjs')) delete require.cache[path];
    require(chunk);
    console.log(chunk);
  }`;
  const paths = chunks.map((path) => `./node_modules/sailfan/${path}`);
  const layer = scratchFolder();
  mkdirSync(dirname(join(layer, SETTINGS_FILE)));
  writeFileSync(join(layer, SETTINGS_FILE), JSON.stringify({ warehouse: 's3://lake', environment: 'dev' }));
  const loaded = await run(project, process.execPath, ['-e', script, ...paths], { [LAYER_VARIABLE]: layer });
  expect(paths.length).toBeGreaterThan(50);
  expect(loaded.trim().split('\n')).toEqual(paths);
});

it('copies a table, and serves its page', async () => {
  const table = await shop.createOrders(30);
  writeFileSync(join(project, 'orders.json'), JSON.stringify({ job: ordersJob(table) }));
  const env = { SAILFAN_CONNECTION_SHOP: shop.database.url };
  await run(project, 'npx', ['sailfan', 'run', 'orders.json', '--warehouse', 'lake'], env);
  expect(await lakeOrders(project, 'lake', 'lake', 'orders')).toEqual(await shop.orders(table));

  const ui = spawn(join(project, 'node_modules', '.bin', 'sailfan'), [
    'ui',
    '--warehouse',
    join(project, 'lake'),
  ]);
  onTestFinished(() => void ui.kill());
  const [address] = /http:\S+/.exec(String(await once(ui.stdout, 'data')))!;
  expect(await (await fetch(address)).text()).toContain('/dashboard.js');
  expect(await (await fetch(new URL('/dashboard.js', address))).text()).toContain('Dirty rows');
});

it("type-checks and synthesizes the manual's CDK app", async () => {
  for (const name of ['aws-cdk-lib', 'constructs']) {
    symlinkSync(join(ROOT, 'node_modules', name), join(project, 'node_modules', name));
  }
  const [app] = blocksOf(PAGES.find(({ path }) => path.endsWith('installing.md'))!.text, 'ts');
  writeFileSync(join(project, 'app.ts'), app!);
  writeFileSync(join(project, 'wrong.ts'), app!.replace('databases:', 'databasez:'));
  mkdirSync(join(project, 'jobs'));
  writeFileSync(join(project, 'jobs', 'orders.json'), JSON.stringify({ job: ordersJob('orders') }));

  // This makes CommonJS, as a project from `cdk init` does.
  const tsc = [
    join(ROOT, 'node_modules/typescript/bin/tsc'),
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
  ];
  const faults = await run(project, process.execPath, [...tsc, 'app.ts', 'wrong.ts']).catch(
    (error) => error.stdout,
  );
  expect(faults.trim().split('\n')).toEqual([
    expect.stringMatching(/^wrong\.ts.*'databasez' does not exist/),
  ]);

  await run(project, process.execPath, ['app.js'], { CDK_OUTDIR: 'cdk.out' });
  expect(readFileSync(join(project, 'cdk.out', 'Lake.template.json'), 'utf8')).toContain(
    'AWS::StepFunctions::StateMachine',
  );
});
