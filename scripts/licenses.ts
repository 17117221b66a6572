import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { unique } from '../shared/base/collections.js';
import { type BuiltFile, ROOT } from './bundle-program.js';

/** The libraries are not installed beside the package, so their licences must travel with it. */
export async function licensesOf(sources: readonly string[], folder: string): Promise<BuiltFile> {
  const packages = unique(
    sources.flatMap((path) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
  );
  const namesByText = new Map<string, string[]>();
  for (const path of packages.sort()) {
    const read = (file: string) => readFile(join(ROOT, path, file), 'utf8');
    const { name, version, license } = JSON.parse(await read('package.json')) as Record<string, string>;
    const files = (await readdir(join(ROOT, path))).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    const text = (await Promise.all(files.map(read))).join('\n') || `Licensed under ${license}.`;
    namesByText.set(text, [...(namesByText.get(text) ?? []), `${name} ${version}`]);
  }
  const sections = [...namesByText].map(([text, names]) => `${names.join('\n')}\n\n${text.trim()}\n`);
  return { path: join(folder, 'LICENSES.txt'), text: sections.join(`\n${'-'.repeat(80)}\n\n`) };
}
