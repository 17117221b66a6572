import { join } from 'node:path';
import type { Source } from '../../shared/contracts/source.js';
import { TableWriter } from '../../shared/formats/parquet/table-writer.js';
import { rowsOf, type Value } from '../columns/vectors.js';
import { LANE_MEMORY_BYTES, uploadTo } from '../parquet/files.js';
import { scratchFolder } from '../rig/scratch.js';
import { describeOne, NEVER } from './sources.js';

/** Writes a table to Parquet, with NULL for each dirty cell, and lists those as [id, column, reason, value]. */
export async function copyToParquet(source: Source, name = 't') {
  const table = await describeOne(source, name);
  const { fields } = table;
  const file = join(scratchFolder(), 'table.parquet');
  const writer = new TableWriter({
    fields,
    codec: 'snappy',
    memoryBytes: LANE_MEMORY_BYTES,
    openFile: async () => uploadTo(file),
  });
  const dirty: Value[][] = [];
  let zeroDates = 0;
  for await (const batch of source.read(table, {}, { signal: NEVER })) {
    const rows = batch.dirty.length > 0 ? rowsOf(batch) : [];
    dirty.push(
      ...batch.dirty.map(({ row, column, reason, value }) => [
        rows[row]![0]!,
        fields[column]!.name,
        reason,
        value,
      ]),
    );
    zeroDates += batch.zeroDates;
    await writer.write(batch);
  }
  await writer.finish();
  return { table, file, dirty, zeroDates };
}
