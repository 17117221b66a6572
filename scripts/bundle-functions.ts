import { basename, join } from 'node:path';
import type { OutputChunk } from 'rolldown';
import { FILES_BY_NEED, FUNCTION_NAMES, METASTORE, type FilesByNeed } from '../infra/bundle.js';
import { SERVER_CONNECTORS } from '../shared/registry.js';
import { bundleProgram, filesOf, groupOf, LANE_GROUP, sourcesOf } from './bundle-program.js';
import { replaceFiles } from './bundle.js';
import { licensesOf } from './licenses.js';

/** What a deployment may do without: the folders that each hold one client. */
const OPTIONAL = new Map([
  ...SERVER_CONNECTORS.map(({ kind }) => [kind, new RegExp(`^shared/connectors/${kind}/`)] as const),
  [METASTORE, /^shared\/destinations\/hive\/catalog\/metastore\//],
]);

/** What every function loads at its start, in one file instead of twenty. */
const RUNTIME_GROUP = groupOf('runtime', /^functions\/runtime\.ts$/);

/** One bundle serves every function. A deployment copies only the part of it that it needs. */
export async function bundleFunctions(folder: string): Promise<void> {
  const entries = Object.fromEntries(FUNCTION_NAMES.map((name) => [name, `./functions/${name}`]));
  const chunks = await bundleProgram(entries, [LANE_GROUP, RUNTIME_GROUP]);
  const licenses = await licensesOf(sourcesOf(chunks), folder);
  const files: FilesByNeed = {
    always: [basename(licenses.path), ...reachableFiles(chunks)],
    optional: Object.fromEntries([...OPTIONAL.keys()].map((need) => [need, reachableFiles(chunks, need)])),
  };
  const list = { path: join(folder, FILES_BY_NEED), text: JSON.stringify(files) };
  await replaceFiles(folder, [licenses, ...filesOf(chunks, folder), list]);
}

/** The chunks that the handlers can load, with no optional client but `need`. */
function reachableFiles(chunks: readonly OutputChunk[], need?: string): string[] {
  const leftOut = [...OPTIONAL].flatMap(([other, folder]) => (other === need ? [] : [folder]));
  const isNeeded = (chunk: OutputChunk) =>
    !sourcesOf([chunk]).some((source) => leftOut.some((folder) => folder.test(source)));
  const named = (names: readonly string[]) => chunks.filter(({ fileName }) => names.includes(fileName));
  const reached = new Set(chunks.filter(({ isEntry }) => isEntry));
  for (const { imports, dynamicImports } of reached) {
    for (const chunk of [...named(imports), ...named(dynamicImports).filter(isNeeded)]) reached.add(chunk);
  }
  return [...reached].map(({ fileName }) => fileName);
}
