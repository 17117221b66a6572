import { readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { openJob, openLocalBackend } from '../../cli/options.js';
import { announce } from '../../test/rig/install.js';
import { duckdb } from '../../test/rig/readers.js';
import { scratchFolder } from '../../test/rig/scratch.js';
import { best, type Result } from '../measure.js';
import type { Outcome, Settings } from '../scenarios.js';
import { TABLE } from '../source.js';
import { atMost } from '../targets.js';
import { measureStatement, startTunedTrino } from './engines.js';
import { lineitemRows, parquetOf, runJob, updated, writeIcebergJob } from './inputs.js';
import { checkTable, COLUMNS, liveRows, quickChecksum } from './tables.js';

/** Of `--rows`, since each merge reads all of the table's keys. */
const ROW_SHARE = 1 / 3;
/** So a table of a million rows has 1,000 merges. Together they update one row in `CHANGE_SPACING`. */
const TABLE_ROWS_PER_MERGE = 1000;
const CHANGE_SPACING = 10;
const WARM_UP_PASSES = 12;

export async function measureScan(settings: Settings): Promise<Outcome> {
  const rows = Math.ceil(settings.rows * ROW_SHARE);
  const mergeCount = Math.ceil(rows / TABLE_ROWS_PER_MERGE);
  const original = `(FROM ${await lineitemRows(settings.rows)} WHERE id <= ${rows})`;
  const isChanged = `hash(id) % ${CHANGE_SPACING} = 0`;
  const final = updated(original, isChanged);

  const [merged, fresh] = [scratchFolder(), scratchFolder()];
  await runJob(writeIcebergJob(await parquetOf(original), 'overwrite'), merged);
  await mergeInParts(merged, updated(`(FROM ${original} WHERE ${isChanged})`), mergeCount);
  await runJob(writeIcebergJob(await parquetOf(final), 'overwrite'), fresh);

  const expected = await quickChecksum(final);
  const trino = await startTunedTrino();
  const tables = [];
  for (const [name, warehouse] of [
    ['a fresh copy', fresh],
    [`after ${mergeCount} merges`, merged],
  ] as const) {
    await checkTable(name, warehouse, expected);
    const sql = `SELECT count(*), ${COLUMNS.map((column) => `max(${column})`).join()} FROM ${await trino.attach(warehouse, TABLE)}`;
    const scans: Awaited<ReturnType<typeof measureStatement>>[] = [];
    tables.push({ name: `${name}, in ${(await liveRows(warehouse)).fileCount} files`, sql, scans });
  }
  // They take turns, so that neither has the warmer JVM.
  for (let pass = 0; pass < WARM_UP_PASSES + settings.passes; pass++)
    for (const { sql, scans } of tables) scans.push(await measureStatement(trino, sql));
  await trino.stop();

  const [ofFresh, ofMerged] = tables.map(
    ({ name, scans }) => ({ ...best(scans), name, rows }) satisfies Result,
  );
  if (!isDeepStrictEqual(ofFresh!.answer, ofMerged!.answer))
    throw new Error("Trino's answers for the two tables differ.");
  return {
    results: [ofFresh!, ofMerged!],
    targets: [
      atMost(1.3, "Trino's CPU time, against a fresh copy", ofMerged!.cpuSeconds / ofFresh!.cpuSeconds),
      atMost(1.3, "Trino's wall time, against a fresh copy", ofMerged!.wallSeconds / ofFresh!.wallSeconds),
    ],
  };
}

/** Deals the rows out at random among runs of one job. They run in this process, since they are not what is timed. */
async function mergeInParts(warehouse: string, changes: string, mergeCount: number): Promise<void> {
  announce(`making ${mergeCount} merges`);
  const parts = scratchFolder();
  const dealt = `SELECT *, hash(-id) % ${mergeCount} AS part FROM ${changes} ORDER BY part`;
  await duckdb(`COPY (${dealt}) TO '${parts}' (FORMAT parquet, PARTITION_BY part)`);

  const inbox = join(scratchFolder(), 'inbox');
  const backend = await openLocalBackend({ warehouse });
  const call = await openJob(backend, writeIcebergJob(inbox, 'merge'), {});
  for (const part of readdirSync(parts)) {
    renameSync(join(parts, part), inbox);
    const { error } = await backend.run(
      { ...call, trigger: 'manual' },
      { signal: new AbortController().signal },
    );
    if (error) throw new Error(error);
    rmSync(inbox, { recursive: true });
  }
}
