import { failureOf, InvalidJobError, TransientError } from '../../base/errors.js';
import type { Batch } from '../../columns/batch.js';
import type { Field } from '../../columns/types.js';
import type { PlacedFile } from '../../contracts/lake.js';
import type { Services } from '../../contracts/services.js';
import type { Plan } from '../../engine/plan/plan.js';
import { planDirectRead, readDirectly } from '../../engine/plan/read-directly.js';
import { filterByGlobs } from '../../job/table-globs.js';
import { parseTableLabel, tableLabel } from '../../store/paths.js';
import { joinPartitions } from '../../transform/partition-path.js';
import { isPastRetention } from '../../transform/retention.js';
import type { JobTables } from '../job-tables.js';
import { compareSides, type Comparison, type PlacedRows } from './compare.js';
import { isOrderable, KeyRanges } from './key-ranges.js';

export interface TableVerification extends Comparison {
  readonly name: string;
  readonly partition: string;
  /** Source rows that a run would quarantine. They are expected to be absent from the lake. */
  readonly dirtyRows: number;
}

export interface Verification {
  readonly status: 'equal' | 'different';
  readonly tables: readonly TableVerification[];
  /** Tables that could not be compared. */
  readonly refused: readonly { readonly name: string; readonly error: string }[];
  /** The kinds of the job's other writers, whose rows are not read back. */
  readonly skipped: readonly string[];
}

const NOT_A_LAKE =
  '`verify` compares a source with the lake, and this job writes to no lake table. What another system holds can ' +
  "be changed by others, so it is not read back. The run's report counts the rows that were read and written.";

/** Compares what a run of the job would write now with what queries find in the lake. It changes nothing. */
export async function verifyJob(
  { job, tables: globs }: JobTables,
  services: Services,
): Promise<Verification> {
  const writers = job.writers.filter((writer) => services.destinationOf(writer).isLake);
  if (writers.length === 0) throw new InvalidJobError(NOT_A_LAKE);
  const plan = await planDirectRead({ ...job, writers }, services, { originsIn: services.store });
  const tables: TableVerification[] = [];
  const labels = [
    ...plan.tables.map(({ name }) => tableLabel(name)),
    ...plan.refused.map(({ name }) => name),
  ];
  const wanted = new Set(await filterByGlobs(labels, globs, (label) => parseTableLabel(label)!));
  const refused = plan.refused
    .filter(({ name }) => wanted.has(name))
    .map(({ name, failure }) => ({ name, error: failure.message }));
  for (const [table, { name }] of plan.tables.entries()) {
    if (!wanted.has(tableLabel(name))) continue;
    try {
      tables.push(await verifyTable(plan, table, services));
    } catch (error) {
      if (error instanceof TransientError || plan.tables.length === 1) throw error;
      refused.push({ name: tableLabel(name), error: failureOf(error).message });
    }
  }
  const isEqual = refused.length === 0 && tables.every((table) => table.differences.length === 0);
  const skipped = job.writers.flatMap((writer) => (writer.sink ? writer.sink.kind : []));
  return { status: isEqual ? 'equal' : 'different', tables, refused, skipped };
}

async function verifyTable(plan: Plan, table: number, services: Services): Promise<TableVerification> {
  const target = plan.tables[table]!;
  const { fields } = target;
  const scan = plan.scans.find(({ tables }) => tables.includes(table))!;
  const keyNames = scan.inputs[0]!.pipelines[scan.tables.indexOf(table)]!.keyColumns;
  const keyFields = keyNames.flatMap((name) => fields.filter((field) => field.name === name));
  const stored = await services.lake.open(target.name);
  const scope = target.watermarks.length > 0 ? '' : target.partition;
  const files = (await stored?.visibleFiles(scope, target.windowId)) ?? [];

  async function* read(some: readonly PlacedFile[], columns: readonly Field[]): AsyncGenerator<Batch> {
    for (const file of some) yield* stored!.read(file, columns);
  }
  // An incremental job spreads its rows over fixed partitions by when it ran, which the source cannot tell.
  const ignoredLevels = target.watermarks.length > 0 ? target.writer.partition.length : 0;
  // Rows past `retain_days` belong in neither side, whether or not a commit has dropped them yet.
  const nowMs = Math.min(services.now(), Date.parse(plan.job.time.at));
  const comparedPath = (partition: string) =>
    isPastRetention(target, partition, nowMs, nowMs)
      ? undefined
      : Buffer.from(partition.split('/').slice(ignoredLevels).join('/'));
  const touched = new Set<string>();
  let dirtyRows = 0;

  const comparison = await compareSides({
    fields,
    keyColumns: keyFields.length > 0 ? keyFields.map((field) => fields.indexOf(field)) : [...fields.keys()],
    ranges:
      keyFields.length > 0 && keyFields.every(isOrderable)
        ? await KeyRanges.sampledFrom(keyFields, read(files, keyFields))
        : KeyRanges.whole,

    async *source(): AsyncGenerator<PlacedRows> {
      dirtyRows = 0;
      const paths = new Map<string, Buffer | undefined>();
      const pathOf = (level: string) => {
        if (!paths.has(level)) {
          touched.add(joinPartitions(target.partition, level));
          paths.set(level, comparedPath(joinPartitions(target.partition, level)));
        }
        return paths.get(level);
      };
      for await (const { clean, partitions, ...rest } of readDirectly(plan, table, services)) {
        dirtyRows += rest.dirtyRows.length;
        yield { batch: clean, partitionOf: (row) => pathOf(partitions?.paths[partitions.ids[row]!] ?? '') };
      }
    },

    async *lake(): AsyncGenerator<PlacedRows> {
      // A filtered overwrite answers only for the partitions that it writes.
      const isPartial =
        target.writer.mode !== 'append' && !target.isWholeCopy && target.writer.partitionBy.length > 0;
      for (const file of files.filter(({ partition }) => !isPartial || touched.has(partition))) {
        const path = comparedPath(file.partition);
        for await (const batch of read([file], fields)) yield { batch, partitionOf: () => path };
      }
    },
  });
  return { name: tableLabel(target.name), partition: target.partition, dirtyRows, ...comparison };
}
