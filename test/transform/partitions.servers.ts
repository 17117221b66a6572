import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { NULL_PARTITION, partitionValues } from '../../shared/transform/partition-path.js';
import { duckdb, python } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';
import { partitioning } from './partitioning.js';

const READ_WITH_PYARROW = `
import json, sys, pyarrow.dataset as ds
print(json.dumps(ds.dataset(sys.argv[1], partitioning='hive').to_table().sort_by('id')['k'].to_pylist()))`;

describe('partitions', () => {
  it('read back unchanged in DuckDB and pyarrow', async () => {
    const marks = Array.from({ length: 128 }, (_, code) => `a${String.fromCharCode(code)}b`);
    const awkward = [
      'k=v',
      '5%',
      '%2F',
      '..',
      '../x',
      ' ',
      'NULL',
      'null',
      '\\N',
      '007',
      'é😀',
      'x'.repeat(253),
    ];
    const values = [null, ...marks, ...awkward, NULL_PARTITION.toLowerCase()];
    const { paths } = partitioning('string')(values);
    const folder = scratchFolder();
    for (const path of paths!) mkdirSync(join(folder, path));
    await duckdb(
      paths!.map((path, id) => `COPY (SELECT ${id} AS id) TO '${folder}/${path}/${id}.parquet'`).join(';'),
    );

    const rows = await duckdb(
      `SELECT k FROM read_parquet('${folder}/*/*.parquet', hive_partitioning = true) ORDER BY id`,
    );
    expect(rows.map(({ k }) => k)).toEqual(values);
    expect(JSON.parse(await python(READ_WITH_PYARROW, [folder]))).toEqual(values);
    expect(paths!.flatMap(partitionValues)).toEqual(values.map((value) => value ?? NULL_PARTITION));
  });
});
