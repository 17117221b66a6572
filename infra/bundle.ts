import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { SailfanError } from '../shared/base/errors.js';

export const FUNCTION_NAMES = [
  'plan',
  'lane',
  'snapshots',
  'finalize',
  'cleanup',
  'watchdog',
  'operations',
] as const;
export type FunctionName = (typeof FUNCTION_NAMES)[number];

const PACKAGE_MANIFEST = createRequire(import.meta.url).resolve('sailfan/package.json');
const SNAPPY_BINARY = '@napi-rs/snappy-linux-arm64-gnu';

/** Where `npm run build` puts the functions, with every connector. */
export const BUILT_FUNCTIONS = join(dirname(PACKAGE_MANIFEST), 'dist', 'functions');
export const FILES_BY_NEED = 'files-by-need.json';
export const METASTORE = 'metastore';

export interface FilesByNeed {
  readonly always: readonly string[];
  /** By a connector's kind, or `METASTORE`. */
  readonly optional: Readonly<Record<string, readonly string[]>>;
}

export interface BundleContents {
  readonly connectors: readonly string[];
  readonly hasMetastore: boolean;
}

/** Fills a folder with the built functions, less the clients that the deployment never loads. */
export function copyFunctions(folder: string, { connectors, hasMetastore }: BundleContents): void {
  const list = join(BUILT_FUNCTIONS, FILES_BY_NEED);
  if (!existsSync(list)) throw new SailfanError('The functions are not built. Run: npm run build');
  const { always, optional } = JSON.parse(readFileSync(list, 'utf8')) as FilesByNeed;
  const needs = hasMetastore ? [...connectors, METASTORE] : connectors;

  rmSync(folder, { recursive: true, force: true });
  for (const name of new Set([...always, ...needs.flatMap((need) => optional[need] ?? [])])) {
    cpSync(join(BUILT_FUNCTIONS, name), join(folder, name));
  }
  addSnappy(folder);
}

function addSnappy(folder: string): void {
  const manifest = findManifest('snappy', PACKAGE_MANIFEST)!;
  const binary = findManifest(SNAPPY_BINARY, manifest) ?? fetchBinary(manifest, dirname(folder));
  for (const [name, path] of [
    ['snappy', manifest],
    [SNAPPY_BINARY, binary],
  ] as const) {
    cpSync(dirname(path), join(folder, 'node_modules', name), { recursive: true, dereference: true });
  }
}

function findManifest(name: string, from: string): string | undefined {
  const folders = createRequire(from).resolve.paths(name)!;
  return folders.map((each) => join(each, name, 'package.json')).find((path) => existsSync(path));
}

/** npm installs only this machine's binary, so on any other than Linux on Arm, Lambda's is fetched once. */
function fetchBinary(snappyManifest: string, parent: string): string {
  const { version } = JSON.parse(readFileSync(snappyManifest, 'utf8')) as { version: string };
  const cache = join(parent, `snappy-${version}`);
  const manifest = join(cache, 'node_modules', SNAPPY_BINARY, 'package.json');
  if (existsSync(manifest)) return manifest;

  mkdirSync(cache, { recursive: true });
  const flags = ['--prefix=.', '--no-save', '--ignore-scripts', '--prefer-offline', '--no-audit'];
  const args = ['install', ...flags, '--os=linux', '--cpu=arm64', '--libc=glibc', `snappy@${version}`];
  // On Windows npm is a script, which only a shell can start.
  execFileSync('npm', args, {
    cwd: cache,
    stdio: ['ignore', 'ignore', 'inherit'],
    shell: process.platform === 'win32',
  });
  if (existsSync(manifest)) return manifest;
  throw new SailfanError(
    `npm did not install ${SNAPPY_BINARY}, which Lambda needs. Check that npm is version 10 or later, can reach ` +
      'its registry, and is not set to omit optional packages.',
  );
}
