// What the writers' scenarios share: sailfan feeds a server from the lake, beside the server's own bulk tool.
import type { Report } from '../../shared/contracts/report.js';
import { writeJob } from '../../test/cli/sailfan.js';
import { duckdb } from '../../test/rig/readers.js';
import { scratchFolder } from '../../test/rig/scratch.js';
import { lineitemSql } from '../lineitem.js';
import { best, measureNode, type Result } from '../measure.js';
import { SAILFAN } from '../sailfan.js';
import type { Settings } from '../scenarios.js';
import { TABLE } from '../source.js';
import { atMost, memoryTarget, type Target } from '../targets.js';

export const SHIP_DAYS = 2500;
const MOST_PASSES = 2;
export const PASSES = `in at most ${MOST_PASSES} passes`;

export const INTO_LAKE = { class: 'hive', db_name: 'lake', table_name: TABLE };

/** Parquet files, and a job's reader for them. */
export interface Lake {
  readonly folder: string;
  readonly reader: object;
  readonly rows: number;
}

export interface Run extends Result {
  /** From the last row read to the end of the run. It covers encoding the rows, and the commit. */
  readonly writeSeconds: number;
}

/** A share of `--rows` that has a whole tenth. */
export function shareOf(rows: number, share: number): number {
  return 10 * Math.ceil((rows * share) / 10);
}

export async function lakeOf(select: string, rows: number): Promise<Lake> {
  const folder = scratchFolder();
  await duckdb(`COPY (${select}) TO '${folder}/rows.parquet'`);
  return { folder, rows, reader: { class: 'hive', file_path: folder } };
}

/** The benchmark's table, with its times cut to seconds for a system that holds no finer ones. */
export async function lineitemLake(rows: number, { inSeconds = false } = {}): Promise<Lake> {
  await duckdb(lineitemSql('duckdb', { name: TABLE, firstId: 1, rows, shipDays: SHIP_DAYS }).join(';'));
  const columns = (await duckdb(`DESCRIBE ${TABLE}`)).map(({ column_name: name, column_type: type }) =>
    inSeconds && type === 'TIMESTAMP'
      ? `date_trunc('second', ${String(name)}) AS ${String(name)}`
      : String(name),
  );
  return lakeOf(`SELECT ${columns.join()} FROM ${TABLE}`, rows).finally(() => duckdb(`DROP TABLE ${TABLE}`));
}

/** Makes a bulk tool's input from the same rows. That work is in none of the tool's times. */
export async function readyMade({ folder }: Lake, options: string, select = 'FROM lake'): Promise<string> {
  const file = `${scratchFolder()}/input`;
  await duckdb(`COPY (WITH lake AS (FROM '${folder}/rows.parquet') ${select}) TO '${file}' (${options})`);
  return file;
}

/** One run with one lane and one loader, since each tool has one connection. */
export async function runWriter(
  name: string,
  { reader, rows }: Pick<Lake, 'reader' | 'rows'>,
  writer: object,
  { warehouse = scratchFolder(), env = {} } = {},
): Promise<Run> {
  const job = writeJob({ common: { max_parallelism: 1 }, reader, writer });
  const { output, ...usage } = await measureNode(
    [SAILFAN, 'run', job, '--warehouse', warehouse, '--json'],
    env,
  );
  const report = JSON.parse(output) as Report;
  if (report.rows.written !== rows) throw new Error(`${name} wrote ${report.rows.written} rows of ${rows}.`);
  const stepEndsMs = report.lanes.flatMap(({ steps }) =>
    steps.map((step) => Date.parse(step.startedAt) + step.durationMs),
  );
  const writeSeconds = (Date.parse(report.endedAt!) - Math.max(...stepEndsMs)) / 1000;
  return { ...usage, name, rows, writeSeconds };
}

/** sailfan and the tool take turns, so that other work on the machine slows both alike. */
export async function compareWriters(
  { passes }: Settings,
  runOurs: () => Promise<Run>,
  runTool: () => Promise<Result>,
): Promise<{ ours: Run; tool: Result }> {
  const ours: Run[] = [];
  const tools: Result[] = [];
  while (ours.length < Math.min(passes, MOST_PASSES)) {
    tools.push(await runTool());
    ours.push(await runOurs());
  }
  const writeSeconds = Math.min(...ours.map((run) => run.writeSeconds));
  return { ours: { ...best(ours), writeSeconds }, tool: best(tools) };
}

/** By the clock, since most of the work is the server's. */
export function writerTargets(ours: Run, tool: Result): Target[] {
  const against = (phase: string, seconds: number) =>
    atMost(
      2,
      `${ours.name}: ${phase}, ${seconds.toFixed(2)} s, against the tool`,
      seconds / tool.wallSeconds,
    );
  return [
    against('whole run (start-up, read, audit, write)', ours.wallSeconds),
    against('write phase (encode, send, commit)', ours.writeSeconds),
    { ...memoryTarget(ours), name: `${ours.name}: peak memory` },
  ];
}
