import { scratchFolder } from '../../test/rig/scratch.js';
import { duckdbChecksum, sourceChecksum, type Checksum } from '../checksum.js';
import { bestOf, parquetBytes, type Result } from '../measure.js';
import { measureRun, measureSailfan, PLAIN, writeJobFile, type Variant } from '../sailfan.js';
import type { Outcome, Settings } from '../scenarios.js';
import { TABLE, type Source } from '../source.js';
import { atMost, memoryTarget } from '../targets.js';
import { CHANGE_SPACING } from './inputs.js';
import { checkTable, keepVersion } from './tables.js';

const ICEBERG = { class: 'iceberg' };
const DELETE_SPACING = 3000;

export const WHOLE_COPY: Variant = { name: 'sailfan, to Iceberg', writer: ICEBERG };
export const MIRROR = incremental('sailfan, a mirror', true);

function incremental(name: string, deletes: boolean): Variant {
  return { name, reader: { incremental: { column: 'updated_at', deletes } }, writer: ICEBERG };
}

export async function measureWholeCopy(source: Source, { passes }: Settings): Promise<Outcome> {
  const plain = await measureSailfan(source, PLAIN, passes);
  const jobFile = writeJobFile(source.database, WHOLE_COPY);
  const warehouses: string[] = [];
  const usage = await bestOf(passes, () => {
    warehouses.unshift(scratchFolder());
    return measureRun(source.database, jobFile, warehouses[0]!);
  });
  await checkTable(WHOLE_COPY.name, warehouses[0]!, source.checksum, duckdbChecksum);
  const iceberg = { ...usage, name: WHOLE_COPY.name, rows: plain.rows, fileBytes: parquetBytes(usage.lake) };
  const cpu = atMost(1.15, 'CPU time, against a plain copy', iceberg.cpuSeconds / plain.cpuSeconds);
  return { results: [plain, iceberg], targets: [cpu, memoryTarget(iceberg)] };
}

/** The same updated rows, merged by a job that does not look for deleted ones, and by one that does. */
export async function measureFindingDeletes(
  { database, dataset }: Source,
  { passes }: Settings,
): Promise<Outcome> {
  const copied = async (variant: Variant) => {
    const [jobFile, warehouse] = [writeJobFile(database, variant), scratchFolder()];
    await measureRun(database, jobFile, warehouse);
    const restore = await keepVersion(warehouse);
    return async (name: string, expected: Checksum): Promise<Result> => {
      const usage = await bestOf(passes, () =>
        restore().then(() => measureRun(database, jobFile, warehouse)),
      );
      await checkTable(name, warehouse, expected, duckdbChecksum);
      return { ...usage, name, rows: Math.round(dataset.rows / CHANGE_SPACING) };
    };
  };
  const after = async (sql: string) => {
    await database.query(sql);
    return sourceChecksum(database, 'mariadb', TABLE);
  };
  const oneInEach = (spacing: number) =>
    `(id - 1) % ${spacing} = CRC32((id - 1) DIV ${spacing}) % ${spacing}`;

  const measureHistory = await copied(incremental('sailfan, a history', false));
  const measureMirror = await copied(MIRROR);
  // The table's times are a second apart, so this takes each changed row past the last.
  const updated = await after(
    `UPDATE ${TABLE} SET suppkey = suppkey + 1, updated_at = updated_at + INTERVAL ${dataset.rows + 1} SECOND
     WHERE ${oneInEach(CHANGE_SPACING)}`,
  );
  const baseline = await measureHistory('"deletes": false', updated);
  const none = await measureMirror('finding deletes, with none to find', updated);
  const thinned = await after(`DELETE FROM ${TABLE} WHERE ${oneInEach(DELETE_SPACING)}`);
  const some = await measureMirror(
    `finding deletes, with ${Number(updated.rows) - Number(thinned.rows)} scattered`,
    thinned,
  );
  return { results: [baseline, { ...none, baseline }, { ...some, baseline }], targets: [memoryTarget(some)] };
}
