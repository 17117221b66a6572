import { mkdir, readdir, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Plugin } from 'rolldown';
import { bundleDashboard } from './bundle-dashboard.js';
import {
  type BuiltFile,
  bundle,
  bundleProgram,
  filesOf,
  groupOf,
  LANE_GROUP,
  ROOT,
  sourcesOf,
} from './bundle-program.js';
import { licensesOf } from './licenses.js';

/** In the order in which they are written: whoever finds the program finds all that it needs. */
const ENTRIES = { 'lane-thread': 'cli/runner/lane-thread.ts', sailfan: 'cli/main.ts' };

/** A module goes to the first group that holds or imports it, so a command loads only as many as it needs. */
const GROUPS = [
  groupOf('common', /^shared\/(base\/(errors|collections|wording)|engine\/run\/summary)\.ts$/),
  groupOf('commands', /^cli\/program\.ts$/),
  groupOf('job', /^shared\/(job\/|registry\.ts$)/),
  LANE_GROUP,
  groupOf(
    'run',
    /^(shared\/(engine\/(plan|finalize|run|maintenance)|store\/directory)\/|cli\/runner\/(?!lane-thread))/,
  ),
];

/** A program that is running loads its chunks as it needs them, so an earlier build's stay for a while. */
const KEEP_STALE_MS = 30 * 60_000;

/** The command line with its libraries, and the dashboard's files beside it. */
export async function bundleCommandLine(folder: string): Promise<void> {
  const chunks = await bundleProgram(ENTRIES, GROUPS);
  const rankOf = ({ name }: { name: string }) => Object.keys(ENTRIES).indexOf(name);
  chunks.sort((a, b) => rankOf(a) - rankOf(b));
  const dashboard = await bundleDashboard(ROOT, folder);
  const sources = [...sourcesOf(chunks), ...Object.keys(dashboard.metafile.inputs)];
  await replaceFiles(folder, [
    await licensesOf(sources, folder),
    ...dashboard.outputFiles,
    ...filesOf(chunks, folder),
  ]);
}

const NO_CLIENT = '\0no-client';

/** The construct checks job files and connects to nothing, so what `shared/` loads with `import()` is left out. */
const WITHOUT_CLIENTS: Plugin = {
  name: 'without-clients',
  resolveId: (_id, importer, { kind }) =>
    kind === 'dynamic-import' && importer?.startsWith(join(ROOT, 'shared')) ? NO_CLIENT : undefined,
  load: (id) => (id === NO_CLIENT ? 'throw new Error("The construct opens no connection.");' : undefined),
};

/** The CDK construct. Its types are inferred from zod, which is therefore installed beside it. */
export async function bundleConstruct(folder: string): Promise<void> {
  const chunks = await bundle({
    input: 'infra/index.ts',
    external: /^(aws-cdk-lib|constructs|zod)(\/|$)/,
    plugins: [WITHOUT_CLIENTS],
  });
  await replaceFiles(folder, [await licensesOf(sourcesOf(chunks), folder), ...filesOf(chunks, folder)]);
}

/** Writes the files in their order. Two builds may run at once. */
export async function replaceFiles(folder: string, files: readonly BuiltFile[]): Promise<void> {
  await mkdir(folder, { recursive: true });
  for (const { path, text } of files) {
    const draft = `${path}.${process.pid}.tmp`;
    await writeFile(draft, text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
    await rename(draft, path);
  }
  for (const name of await readdir(folder)) {
    const path = join(folder, name);
    const found = await stat(path).catch(() => undefined);
    if (found && Date.now() - found.mtimeMs > KEEP_STALE_MS) await rm(path, { force: true });
  }
}
