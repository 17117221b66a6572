import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Report } from '../shared/run/report.js';
import { scratchFolder } from '../test/rig/scratch.js';
import { bestOf, checkOutput, measureNode, parquetBytes, type Result } from './measure.js';
import { type Source, TABLE } from './source.js';

export const SAILFAN = fileURLToPath(new URL('../dist/bin/sailfan.js', import.meta.url));
export const CONNECTION_VARIABLE = 'SAILFAN_CONNECTION_BENCH';
const LAKE_DATABASE = 'lake';

/** A job, by what sets it apart from a plain copy of `lineitem`. */
export interface Variant {
  readonly name: string;
  readonly tables?: readonly string[];
  readonly partitionBy?: readonly string[];
}

export const PLAIN: Variant = { name: 'sailfan' };

/** Writes the job, for one lane, and returns its path. */
export function writeJobFile({ database }: Source, { tables, partitionBy }: Variant): string {
  const tableName = tables ? undefined : TABLE;
  const job = {
    common: { job_name: 'bench' },
    reader: {
      class: database.engine === 'postgres' ? 'postgres' : 'mysql',
      connection: 'bench',
      db_name: database.database,
      tables,
      table_name: tableName,
      reader_parallelism_num: 1,
    },
    writer: {
      class: 'hive',
      db_name: LAKE_DATABASE,
      table_name: tableName,
      partition_by: partitionBy,
      writer_parallelism_num: 1,
    },
  };

  const file = join(scratchFolder(), 'job.json');
  writeFileSync(file, JSON.stringify({ job }, null, 2));
  return file;
}

/** Measures the built command, and checks what each pass wrote. */
export function measureSailfan(source: Source, variant: Variant, passes: number): Promise<Result> {
  const jobFile = writeJobFile(source, variant);
  return bestOf(passes, async (warehouse) => {
    const { output, ...usage } = await measureNode(
      [SAILFAN, 'run', jobFile, '--warehouse', warehouse, '--json'],
      {
        [CONNECTION_VARIABLE]: source.database.url,
      },
    );
    const report = JSON.parse(output) as Report;
    if (report.lanes.length !== 1) throw new Error(`sailfan ran ${report.lanes.length} lanes, not one.`);

    const lake = join(warehouse, LAKE_DATABASE);
    await checkOutput(variant.name, lake, source.checksum);
    return { ...usage, name: variant.name, rows: source.dataset.rows, fileBytes: parquetBytes(lake) };
  });
}
