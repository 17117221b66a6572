import { appendFileSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import type { Field } from '../../shared/columns/types.js';
import type { Codec } from '../../shared/contracts/job.js';
import type { Upload } from '../../shared/contracts/store.js';
import { readParquet } from '../../shared/formats/parquet/read-file.js';
import { TableWriter } from '../../shared/formats/parquet/table-writer.js';
import { batchOf, rowsOf, type Value } from '../columns/vectors.js';
import { scratchFolder } from '../rig/scratch.js';

export const LANE_MEMORY_BYTES = 128 * 1024 * 1024;

/** Takes bytes late, so that a writer that uses them again too soon spoils its file. */
export function uploadTo(path: string): Upload {
  const chunks: Uint8Array[] = [];
  return {
    write: async (more) => {
      await setImmediate();
      chunks.push(Buffer.concat(more));
    },
    async finish() {
      appendFileSync(path, Buffer.concat(chunks));
      return { key: path, uploadId: path, sizeBytes: statSync(path).size };
    },
    abort: async () => rmSync(path, { force: true }),
  };
}

export interface WriteOptions {
  codec?: Codec;
  memoryBytes?: number;
  batchRows?: number;
  partitionOf?: (row: Value[], index: number) => string;
}

export async function writeRows(fields: Field[], rows: Value[][], options: WriteOptions = {}) {
  const { codec = 'snappy', memoryBytes = LANE_MEMORY_BYTES, batchRows = 1000, partitionOf } = options;
  const folder = scratchFolder();
  let fileCount = 0;
  const openFile = async () => uploadTo(join(folder, `${fileCount++}.parquet`));
  const writer = new TableWriter({ fields, codec, memoryBytes, openFile });
  const paths: string[] = [];
  const known = new Map<string, number>();
  const idOf = (path: string) => known.get(path) ?? known.set(path, paths.push(path) - 1).get(path)!;
  for (let from = 0; from < rows.length; from += batchRows) {
    const some = rows.slice(from, from + batchRows);
    const batch = batchOf(fields, some);
    const ids = partitionOf && Int32Array.from(some, (row, index) => idOf(partitionOf(row, from + index)));
    await writer.write(batch, ids && { ids, paths });
    // A source uses a batch's memory again.
    for (const vector of batch.columns) {
      for (let part: typeof vector | undefined = vector; part; part = part.elements) {
        for (const memory of [part.words, part.present, part.bytes]) memory.fill(0x77);
      }
    }
  }
  return writer.finish();
}

export async function writeFile(fields: Field[], rows: Value[][], options?: WriteOptions): Promise<string> {
  const written = await writeRows(fields, rows, options);
  if (written.length !== 1) throw new Error(`There are ${written.length} files, not one.`);
  return written[0]!.file.key;
}

export async function readRows(path: string, fields: Field[]): Promise<Value[][]> {
  const bytes = readFileSync(path);
  const store = {
    get: async (_key: string, range?: { start: number; end: number }) =>
      bytes.subarray(range?.start, range?.end),
    locationOf: (key: string) => key,
  };
  const rows: Value[][] = [];
  for await (const batch of readParquet(store, { key: path, sizeBytes: bytes.length }, fields)) {
    rows.push(...rowsOf(batch));
  }
  return rows;
}
