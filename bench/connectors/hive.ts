import { linkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { duckdb } from '../../test/rig/readers.js';
import { scratchFolder } from '../../test/rig/scratch.js';
import { lakeChecksum } from '../checksum.js';
import { lineitemSql } from '../lineitem.js';
import { measureNode } from '../measure.js';
import { SAILFAN } from '../sailfan.js';
import type { Outcome, Settings } from '../scenarios.js';
import { SHIP_DAYS, TABLE } from '../source.js';
import { atMost, memoryTarget } from '../targets.js';
import { copyMeasurer, DUCKDB } from './files.js';

/** Of `--rows`, which leaves time for ten times as many. */
const ROW_SHARE = 1 / 4;
const MOST_PASSES = 2;

export const HIVE = { title: `Parquet to Parquet, in at most ${MOST_PASSES} passes`, measure: measureHive };

/** sailfan in one lane and DuckDB on one thread each read the same files, and write their rows again. */
async function measureHive(settings: Settings): Promise<Outcome> {
  const rows = Math.ceil(settings.rows * ROW_SHARE);
  const [theirs, warehouse, tenfold] = [scratchFolder(), scratchFolder(), scratchFolder()];
  const statements = lineitemSql('duckdb', { name: TABLE, firstId: 1, rows, shipDays: SHIP_DAYS });
  await duckdb([...statements, `COPY ${TABLE} TO '${theirs}/rows.parquet'`, `DROP TABLE ${TABLE}`].join(';'));
  const measure = copyMeasurer(rows, await lakeChecksum(theirs), Math.min(settings.passes, MOST_PASSES));
  await measureNode(sailfanArgs(theirs)(warehouse), {});

  const results = [];
  const targets = [];
  for (const [name, folder] of [
    ["sailfan's files", `${warehouse}/lake/${TABLE}`],
    ["DuckDB's files", theirs],
  ] as const) {
    const ours = await measure(`sailfan, ${name}`, sailfanArgs(folder));
    const peer = await measure(`DuckDB, ${name}`, (output) => [
      DUCKDB,
      `COPY (FROM '${folder}/*.parquet') TO '${output}/rows.parquet'`,
    ]);
    results.push(ours, peer);
    targets.push(atMost(2, `CPU time for ${name}, against DuckDB`, ours.cpuSeconds / peer.cpuSeconds));
  }

  for (let copy = 0; copy < 10; copy++) linkSync(`${theirs}/rows.parquet`, `${tenfold}/${copy}.parquet`);
  const large = await measure("sailfan, DuckDB's files, 10x the rows", sailfanArgs(tenfold), 10);
  return { results: [...results, large], targets: [...targets, memoryTarget(large)] };
}

function sailfanArgs(folder: string): (warehouse: string) => string[] {
  const reader = { class: 'hive', file_path: folder, reader_parallelism_num: 1 };
  const writer = { class: 'hive', db_name: 'lake', table_name: TABLE };
  const jobFile = join(scratchFolder(), 'job.json');
  writeFileSync(jobFile, JSON.stringify({ job: { reader, writer } }));
  return (warehouse) => [SAILFAN, 'run', jobFile, '--warehouse', warehouse, '--json'];
}
