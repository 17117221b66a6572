import { rmSync } from 'node:fs';
import { scratchFolder } from '../../test/rig/scratch.js';
import type { Checksum } from '../checksum.js';
import { best, bestOf, type Result, type Usage } from '../measure.js';
import type { Outcome, Settings } from '../scenarios.js';
import { TABLE } from '../source.js';
import { atMost, memoryTarget } from '../targets.js';
import { ENGINES, measureStatement, type Peer } from './engines.js';
import {
  CHANGE_SPACING,
  lineitemRows,
  parquetOf,
  rowsIn,
  runJob,
  updated,
  writeIcebergJob,
} from './inputs.js';
import { checkTable, COLUMNS, keepVersion, quickChecksum } from './tables.js';

const CHANGES = 'changes';
/** An engine's time still falls over its first few merges, while the JVM compiles. */
const WARM_UP_PASSES = { 'integer keys': 7, 'random text keys': 2 };
const KEYS = { 'integer keys': 'id', 'random text keys': 'md5(id::TEXT)' };
type Keys = keyof typeof KEYS;

/** A table that sailfan has written, and a change to merge into it. */
interface Trial {
  readonly keys: Keys;
  readonly scale: number;
  readonly warehouse: string;
  readonly changeFolder: string;
  readonly changeRows: number;
  readonly expected: Checksum;
  /** Takes the table back to before the merge. */
  readonly restore: () => Promise<void>;
}

export async function measureAgainstEngines({ rows, passes, peers }: Settings): Promise<Outcome> {
  const trials = [await prepare('integer keys', rows, 1), await prepare('random text keys', rows, 1)];
  const ours = new Map<Trial, Result>();
  for (const trial of trials) ours.set(trial, await measureOurs(trial, passes));

  const theirs = new Map<Trial, Result[]>(trials.map((trial) => [trial, []]));
  for (const name of ['spark', 'trino'] as const) {
    if (!peers.includes(name)) continue;
    const peer = await ENGINES[name]();
    for (const trial of trials) theirs.get(trial)!.push(await measurePeer(peer, trial, passes));
    await peer.stop();
  }
  const targets = trials.flatMap((trial) => {
    const [result, rivals] = [ours.get(trial)!, theirs.get(trial)!];
    const ratio = result.cpuSeconds / Math.min(...rivals.map(({ cpuSeconds }) => cpuSeconds));
    const cpu = atMost(0.25, `CPU time against the better engine, ${trial.keys}`, ratio);
    return [...(rivals.length > 0 ? [cpu] : []), namedMemoryTarget(result)];
  });
  return { results: trials.flatMap((trial) => [ours.get(trial)!, ...theirs.get(trial)!]), targets };
}

export async function measureGrowth({ rows, passes }: Settings): Promise<Outcome> {
  const results = [];
  const targets = [];
  for (const keys of Object.keys(KEYS) as Keys[]) {
    const small = await measureOurs(await prepare(keys, rows, 1), passes);
    const trial = await prepare(keys, rows, 10);
    const large = await measureOurs(trial, 1);
    rmSync(trial.warehouse, { recursive: true });
    results.push(small, large);
    targets.push(
      atMost(10, `CPU time at 10x, ${keys}`, large.cpuSeconds / small.cpuSeconds),
      namedMemoryTarget(large),
    );
  }
  return { results, targets };
}

const namedMemoryTarget = (result: Result) => ({
  ...memoryTarget(result),
  name: `peak memory: ${result.name}`,
});

/** The table is `scale` copies of the headline table, each with keys of its own. */
async function prepare(keys: Keys, rows: number, scale: number): Promise<Trial> {
  const base = await lineitemRows(rows);
  const copies = Array.from(
    { length: scale },
    (_, copy) => `SELECT * REPLACE (id + ${copy * rows} AS id) FROM ${base}`,
  );
  const numbered = `(${copies.join(' UNION ALL ')})`;
  const keyed = (relation: string) => `SELECT * REPLACE (${KEYS[keys]} AS id) FROM ${relation}`;
  // One row, at a random place, in each run of ids.
  const isChanged = `(id - 1) % ${CHANGE_SPACING} = hash((id - 1) // ${CHANGE_SPACING}) % ${CHANGE_SPACING}`;
  const changeFolder = await parquetOf(keyed(updated(`(FROM ${numbered} WHERE ${isChanged})`)));

  const warehouse = scratchFolder();
  const [expected] = await Promise.all([
    quickChecksum(`(${keyed(updated(numbered, isChanged))})`),
    parquetOf(keyed(numbered)).then((folder) => runJob(writeIcebergJob(folder, 'overwrite'), warehouse)),
  ]);
  // The engines read the change from a table.
  if (scale === 1) await runJob(writeIcebergJob(changeFolder, 'overwrite', CHANGES), warehouse);
  return {
    ...{ keys, scale, warehouse, changeFolder, expected },
    changeRows: Number((await quickChecksum(rowsIn(changeFolder))).rows),
    restore: await keepVersion(warehouse),
  };
}

async function measureOurs(trial: Trial, passes: number): Promise<Result> {
  const name = `sailfan, ${trial.keys}${trial.scale > 1 ? `, ${trial.scale}x` : ''}`;
  const jobFile = writeIcebergJob(trial.changeFolder, 'merge');
  const usage = await bestOf(passes, async () => {
    await trial.restore();
    return runJob(jobFile, trial.warehouse);
  });
  await checkTable(name, trial.warehouse, trial.expected);
  return { ...usage, name, rows: trial.changeRows };
}

async function measurePeer(peer: Peer, trial: Trial, passes: number): Promise<Result> {
  const name = `${peer.name}, ${trial.keys}`;
  const usages: Usage[] = [];
  while (usages.length < WARM_UP_PASSES[trial.keys] + passes) {
    await trial.restore();
    const [table, changes] = [
      await peer.attach(trial.warehouse, TABLE),
      await peer.attach(trial.warehouse, CHANGES),
    ];
    usages.push(await measureStatement(peer, mergeSql(table, changes)));
  }
  await checkTable(name, trial.warehouse, trial.expected);
  return { ...best(usages), name, rows: trial.changeRows };
}

function mergeSql(table: string, changes: string): string {
  return `MERGE INTO ${table} AS old USING ${changes} AS new ON old.id = new.id
    WHEN MATCHED THEN UPDATE SET ${COLUMNS.map((name) => `${name} = new.${name}`).join()}
    WHEN NOT MATCHED THEN INSERT (${COLUMNS.join()}) VALUES (${COLUMNS.map((name) => `new.${name}`).join()})`;
}
