import type { DirtyCell } from '../../shared/columns/batch.js';
import type { ColumnRules, Writer } from '../../shared/contracts/job.js';
import type { SourceTable } from '../../shared/contracts/source.js';
import { createPipeline } from '../../shared/transform/pipeline.js';
import { planPipeline, type PipelineSpec } from '../../shared/transform/plan-pipeline.js';
import { batchOf, rowsOf, typeOf, type Value } from '../columns/vectors.js';

export const MASK_KEY = Buffer.from('a key for tests');
export const NO_RULES: ColumnRules = { exclude: [], mask: [], cast: [], rename: [], constants: [] };

export interface Setup {
  /** Types by name. A column `id` is the primary key. */
  columns: Record<string, string>;
  rules?: Partial<ColumnRules>;
  writer?: Partial<Writer>;
  pairsByPosition?: boolean;
  originColumn?: string;
}

export function tableOf(columns: Setup['columns']): SourceTable {
  return {
    label: 'shop.orders',
    fields: Object.entries(columns).map(([name, type]) => ({ name, type: typeOf(type), sourceType: type })),
    primaryKey: 'id' in columns ? ['id'] : [],
    splitKey: [],
    isSplittable: false,
    estimatedRows: 0,
    estimatedBytes: 0,
    notes: [],
    spec: null,
  };
}

/** The spec as a lane gets it, through JSON. */
export function plan({ columns, rules, writer, pairsByPosition = false, originColumn }: Setup): PipelineSpec {
  const spec = planPipeline({
    source: tableOf(columns),
    rules: { ...NO_RULES, ...rules },
    writer: {
      database: 'lake',
      partition: [],
      partitionBy: [],
      mode: 'overwrite',
      codec: 'snappy',
      layout: 'auto',
      overwriteOtherWindows: false,
      keepReplacedDays: 7,
      datePrecision: 'second',
      ...writer,
    },
    pairsByPosition,
    originColumn,
  });
  return JSON.parse(JSON.stringify(spec));
}

/** A function that applies one pipeline to rows. It throws if a row goes uncounted or the input changes. */
export function start(setup: Setup) {
  const pipeline = createPipeline(plan(setup), { maskKey: MASK_KEY, origin: 'eu/shop.orders' });
  const { fields } = tableOf(setup.columns);
  return (rows: Value[][], dirty: DirtyCell[] = []) => {
    const batch = batchOf(fields, rows, dirty);
    const memory = () =>
      Buffer.concat(
        batch.columns.flatMap(({ present, words, bytes }) => [present, Buffer.from(words.buffer), bytes]),
      );
    const before = memory();
    const { clean, partitions, filteredCount, dirtyRows } = pipeline.apply(batch);
    if (!before.equals(memory())) throw new Error('The input changed');
    if (clean.rowCount + filteredCount + dirtyRows.length !== rows.length) throw new Error('Rows were lost');
    const paths = partitions && Array.from(partitions.ids, (id) => partitions.paths[id]!);
    return { rows: rowsOf(clean), paths, filteredCount, dirtyRows };
  };
}

/** What becomes of each value in a writer's column of another type: a value, or why its row is dirty. */
export function convert(from: string, to: string, values: Value[], writer: Partial<Writer> = {}) {
  const columns = [{ name: 'id' }, { name: 'value', type: typeOf(to) }];
  const apply = start({ columns: { id: 'int', value: from }, writer: { columns, ...writer } });
  const { rows, dirtyRows } = apply(values.map((value, id) => [id, value]));
  const results: (Value | { dirty: string })[] = [];
  for (const [id, value] of rows) results[id as number] = value!;
  for (const { key, reason } of dirtyRows) results[Number(key.id)] = { dirty: reason };
  return results;
}

export function dirtyCell(row: number, column: number, value = '2024-05-00'): DirtyCell {
  return { row, column, reason: 'not a real date', value };
}

export const days = (date: string) => Date.parse(date) / 86_400_000;
export const microseconds = (time: string) => BigInt(Date.parse(`${time}Z`)) * 1000n;
