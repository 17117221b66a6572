import { InvalidJobError } from '../../base/errors.js';
import { someOf } from '../../base/wording.js';
import { cellText } from '../../columns/text.js';
import { typeName } from '../../columns/types.js';
import type { Job, Reader, SqlText } from '../../contracts/job.js';
import type { Plan } from '../../engine/plan/plan.js';
import { planDirectRead, readDirectly } from '../../engine/plan/read-directly.js';
import type { PlanServices } from '../../engine/plan/servers.js';
import { tableLabel } from '../../store/paths.js';
import { isIdentity, tupleValueText, type PartitionTuple } from '../../transform/hidden-partitions.js';
import { partitionValues } from '../../transform/partition-path.js';
import type { DirtyRow } from '../../transform/pipeline.js';

/** Those whose server tests a reader's `filter`. */
const SQL_READERS: readonly Reader['kind'][] = ['mysql', 'postgres', 'clickhouse'];

export interface PreviewRequest {
  readonly limit: number;
  /** A condition in the source's SQL, on the source's columns. */
  readonly where?: string;
  /** One table, with or without its database. */
  readonly table?: string;
}

export interface TablePreview {
  readonly name: string;
  /** The files' columns, then the partition keys. */
  readonly columns: readonly { readonly name: string; readonly type: string }[];
  readonly rows: readonly (readonly (string | null)[])[];
  /** Those met on the way, which a run would quarantine. */
  readonly dirty: readonly Omit<DirtyRow, 'row'>[];
}

/** The first rows of each table as a run would write them: converted, masked and partitioned. */
export async function previewJob(
  job: Job,
  request: PreviewRequest,
  services: PlanServices,
): Promise<TablePreview[]> {
  const { where, table: wanted, limit } = request;
  const readers = job.readers.map((reader) => narrowed(reader, where));
  const writers = job.writers.map((writer) => ({ ...writer, mode: 'append' as const }));
  const plan = await planDirectRead({ ...job, readers, writers }, services);

  const isWanted = (label: string) =>
    wanted === undefined || `.${label.toLowerCase()}`.endsWith(`.${wanted.toLowerCase()}`);
  const labels = plan.tables.map(({ name }) => tableLabel(name));
  const refused = plan.refused.find(({ name }) => isWanted(name));
  if (refused) throw new InvalidJobError(`${refused.name}: ${refused.failure.message}`);
  if (!labels.some(isWanted))
    throw new InvalidJobError(`The job writes no table ${wanted}. It writes ${someOf(labels)}.`);

  const previews: TablePreview[] = [];
  for (const [table, label] of labels.entries()) {
    if (isWanted(label)) previews.push(await previewTable(plan, table, limit, services));
  }
  return previews;
}

/** A preview needs no watermark, and taking one would wait for the source's open transactions. */
function narrowed(reader: Reader, where: string | undefined): Reader {
  const and = (filter: SqlText | undefined): SqlText | undefined =>
    where === undefined ? filter : filter ? ['(', ...filter, '\n) AND (', where, '\n)'] : [where];
  const { select } = reader;
  // The others have no table to send a filter to, so sailfan tests each row itself.
  const testsRows = select.by === 'sql' || !SQL_READERS.includes(reader.kind);
  return {
    ...reader,
    incremental: undefined,
    filter: testsRows ? reader.filter : and(reader.filter),
    rules: testsRows ? { ...reader.rules, where: and(reader.rules.where) } : reader.rules,
    overrides: reader.overrides.map((override) => ({
      ...override,
      reader: {
        ...override.reader,
        incremental: null,
        filter: override.reader.filter && and(override.reader.filter),
      },
    })),
  };
}

async function previewTable(
  plan: Plan,
  table: number,
  limit: number,
  services: PlanServices,
): Promise<TablePreview> {
  const { name, fields, partitionKeys, writer } = plan.tables[table]!;
  const fixed = writer.partition.map((level) => level.value);
  // A hidden level of a column's own value would only repeat that column.
  const isShown = (_: unknown, level: number) => !writer.iceberg || !isIdentity(writer.partitionBy[level]!);
  const levelsOf = (path: string) =>
    writer.iceberg
      ? (JSON.parse(path) as PartitionTuple).map((value, level) =>
          tupleValueText(writer.partitionBy[level]!, partitionKeys[level]!.type, value),
        )
      : partitionValues(path);
  const rows: (string | null)[][] = [];
  const dirty: Omit<DirtyRow, 'row'>[] = [];
  for await (const { clean, partitions, dirtyRows } of readDirectly(plan, table, services)) {
    for (let row = 0; row < clean.rowCount && rows.length < limit; row++) {
      const levels = partitions ? levelsOf(partitions.paths[partitions.ids[row]!]!).filter(isShown) : [];
      rows.push([...clean.columns.map((vector) => cellText(vector, row)), ...fixed, ...levels]);
    }
    dirty.push(...dirtyRows.slice(0, limit - dirty.length).map(({ row: _row, ...rest }) => rest));
    if (rows.length >= limit || dirty.length >= limit) break;
  }
  const columns = [...fields, ...partitionKeys.filter(isShown)].map((field) => ({
    name: field.name,
    type: typeName(field.type),
  }));
  return { name: tableLabel(name), columns, rows, dirty };
}
