import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { cellText } from '../../../shared/columns/text.js';
import { NO_SERVER_CONNECTION } from '../../../shared/contracts/connection.js';
import type { Source, SourceTable } from '../../../shared/contracts/source.js';
import { openSource } from '../../../shared/registry.js';
import { bind } from '../../job/jobs.js';
import { scratchFolder } from '../../rig/scratch.js';
import { describeOne, NEVER, throughJson } from '../sources.js';

export type Contents = Record<string, string | Buffer>;

/** Writes files under a folder, by default a new one, and returns it. */
export function folderWith(contents: Contents, folder = scratchFolder()): string {
  for (const [path, content] of Object.entries(contents)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return folder;
}

/** From `id long, name string`. */
export function typed(list: string) {
  return list.split(', ').map((column) => ({ name: column.split(' ')[0]!, type: column.split(' ')[1] }));
}

/** `keys` are the reader's, but for `common`. */
export function fileReader({ common, ...keys }: any, options?: object) {
  const reader = { class: 'file', connection: undefined, table_name: undefined, ...keys };
  return throughJson(bind({ common, reader }, options).job.readers[0]!);
}

export async function fileSource(keys: object, options?: object): Promise<Source> {
  const connection = NO_SERVER_CONNECTION;
  const reader = fileReader(keys, options);
  const source = await openSource({ reader, connection, endpoint: connection.replicas[0]! });
  onTestFinished(() => source.close());
  return source;
}

/** The clean rows as text, and each dirty row's place and first reason. */
export async function readTable(source: Source, table: SourceTable, wanted = 1) {
  const rows: (string | null)[][] = [];
  const dirty: Record<string, string>[] = [];
  const splits = await source.split(table, wanted);
  for (const { range } of splits) {
    for await (const batch of source.read(table, throughJson(range), { signal: NEVER })) {
      for (let row = 0; row < batch.rowCount; row++) {
        const fault = batch.dirty.find((cell) => cell.row === row);
        if (fault) dirty.push({ ...batch.placeOf!(row), reason: fault.reason });
        else rows.push(batch.columns.map((vector) => cellText(vector, row)));
      }
    }
  }
  return { names: table.fields.map(({ name }) => name), rows, dirty, splitCount: splits.length };
}

export async function readFiles(keys: object, wanted = 1, options?: object) {
  const source = await fileSource(keys, options);
  return readTable(source, await describeOne(source), wanted);
}

export function readText(content: string | Buffer, keys: object = {}, wanted = 1) {
  return readFiles({ file_path: folderWith({ data: content }), ...keys }, wanted);
}
