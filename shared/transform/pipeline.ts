import type { Batch } from '../columns/batch.js';
import { takeRows } from '../columns/take.js';
import { Vector } from '../columns/vector.js';
import { ColumnTransform, type PipelineOptions } from './column-transform.js';
import { columnsOf } from './condition/condition.js';
import { compileCondition, DOUBT, NO, YES, type Evaluate } from './condition/evaluate.js';
import { Partitioner, type PartitionedRows } from './partitioner.js';
import { testedField, type PipelineSpec, type TestedColumn } from './spec.js';

export type { PartitionedRows };

/** In the source's names and values, after masking. Columns that are left out are in neither record. */
export interface DirtyRow {
  readonly key: Record<string, string | null>;
  readonly column: string;
  readonly reason: string;
  readonly value: string | null;
  readonly row: Record<string, string | null>;
}

/** Each row of the batch is in exactly one of `clean`, `filteredCount` and `dirtyRows`. */
export interface PipelineResult {
  /** It shares memory with the input, and is valid until that changes or the next batch is applied. */
  readonly clean: Batch;
  readonly partitions?: PartitionedRows;
  readonly filteredCount: number;
  readonly dirtyRows: DirtyRow[];
  /** The place of each of `dirtyRows` in the batch. */
  readonly dirtyPlaces: number[];
}

export interface Pipeline {
  /** Leaves the batch as it is, since other pipelines read it too. */
  apply(batch: Batch): PipelineResult;
}

export function createPipeline(spec: PipelineSpec, options: PipelineOptions): Pipeline {
  return new ColumnPipeline(spec, options);
}

class ColumnPipeline implements Pipeline {
  private readonly transforms: ColumnTransform[];
  /** The files' columns, then the partition levels'. */
  private readonly outputPlaces: number[];
  private readonly taken: Vector[];
  private readonly evaluate: Evaluate<TestedColumn> | undefined;
  private readonly tested: ColumnTransform[];
  private readonly partitioner: Partitioner | undefined;
  private readonly keyOf: (row: number) => DirtyRow['key'];
  private readonly recordOf: (row: number) => DirtyRow['row'];
  private verdicts = new Uint8Array(0);
  private cleanRows = new Int32Array(0);

  constructor(
    private readonly spec: PipelineSpec,
    private readonly options: PipelineOptions,
  ) {
    const { flows, levels, condition } = spec;
    const transforms = (this.transforms = flows.map(
      (plan, index) => new ColumnTransform(plan, index, spec, options),
    ));
    this.outputPlaces = [...spec.fileFlows, ...levels.map(({ flow }) => flow)];
    this.taken = this.outputPlaces.map((place) => new Vector(flows[place]!.output!.type));
    this.evaluate = condition && compileCondition(condition, (column) => testedField(flows, column));
    this.tested = condition ? columnsOf(condition).map(({ flow }) => transforms[flow]!) : [];
    this.partitioner = levels.length > 0 ? new Partitioner(levels) : undefined;
    this.keyOf = recorder(spec.keyFlows.map((place) => transforms[place]!));
    this.recordOf = recorder(transforms.filter(({ plan }) => plan.output && !plan.added));
  }

  apply(batch: Batch): PipelineResult {
    const { transforms, evaluate } = this;
    const { rowCount } = batch;
    if (this.verdicts.length < rowCount) {
      this.verdicts = new Uint8Array(2 * rowCount);
      this.cleanRows = new Int32Array(2 * rowCount);
    }
    transforms.forEach((transform, index) =>
      transform.begin(transform.plan.added ? undefined : batch.columns[index], rowCount),
    );
    for (const { row, column, reason, value, text, isWholeRecord } of batch.dirty) {
      const isHidden = isWholeRecord && this.spec.hiddenColumns.length > 0;
      transforms[column]!.addFault(row, { stage: 'source', reason, value: isHidden ? null : value, text });
    }

    evaluate?.(({ flow, isCast }) => transforms[flow]!.operand(isCast), rowCount, this.verdicts);
    const outputs = transforms.map(
      (transform) => transform.plan.output && transform.output(evaluate && this.verdicts),
    );
    const vectors = this.outputPlaces.map((place) => outputs[place]!);

    const spoilt = new Set(transforms.filter((transform) => transform.faults.size > 0 && transform.isNeeded));
    const result = this.sift(batch, vectors, [...spoilt]);
    const refused = this.options.check?.(result.clean) ?? [];
    if (refused.length === 0) return result;
    for (const { row, column, reason } of refused) {
      const transform = transforms[this.outputPlaces[column]!]!;
      transform.addFault(result.clean.rowCount < rowCount ? this.cleanRows[row]! : row, {
        stage: 'output',
        reason,
      });
      spoilt.add(transform);
    }
    return this.sift(batch, vectors, [...spoilt]);
  }

  private sift(batch: Batch, vectors: readonly Vector[], spoilt: readonly ColumnTransform[]): PipelineResult {
    const { evaluate } = this;
    const { rowCount } = batch;
    const dirtyPlaces: number[] = [];
    const cleanCount =
      evaluate || spoilt.length > 0 ? this.sortRows(rowCount, spoilt, dirtyPlaces) : rowCount;
    const suspects = [...spoilt, ...this.tested];
    const dirtyRows = dirtyPlaces.map((row) => this.dirtyRow(row, suspects, batch.placeOf?.(row)));
    if (cleanCount < rowCount) {
      vectors.forEach((vector, index) => takeRows(vector, this.cleanRows, cleanCount, this.taken[index]!));
      vectors = this.taken;
    }
    const fileCount = this.spec.fileFlows.length;
    return {
      clean: { rowCount: cleanCount, columns: vectors.slice(0, fileCount), dirty: [] },
      partitions: this.partitioner?.assign(vectors.slice(fileCount), cleanCount),
      filteredCount: rowCount - cleanCount - dirtyRows.length,
      dirtyRows,
      dirtyPlaces,
    };
  }

  /** Fills `cleanRows` and `dirtyPlaces`, and returns how many rows are clean. */
  private sortRows(rowCount: number, spoilt: readonly ColumnTransform[], dirtyPlaces: number[]): number {
    const { verdicts, cleanRows } = this;
    if (!this.evaluate) verdicts.fill(YES, 0, rowCount);
    for (const { faults } of spoilt) {
      for (const row of faults.keys()) if (verdicts[row] !== NO) verdicts[row] = DOUBT;
    }
    let cleanCount = 0;
    for (let row = 0; row < rowCount; row++) {
      if (verdicts[row] === YES) cleanRows[cleanCount++] = row;
      else if (verdicts[row] === DOUBT) dirtyPlaces.push(row);
    }
    return cleanCount;
  }

  private dirtyRow(row: number, suspects: readonly ColumnTransform[], place?: DirtyRow['key']): DirtyRow {
    const culprit =
      suspects.find(({ faults }) => faults.has(row)) ?? this.tested.find(({ mended }) => mended.has(row))!;
    const record = this.recordOf(row);
    const { name, output, added } = culprit.plan;
    return {
      key: { ...place, ...this.keyOf(row) },
      column: name,
      reason: (culprit.faults.get(row) ?? culprit.mended.get(row)!).reason,
      // The value may be huge, so its text is made once.
      value: output && !added ? record[name]! : culprit.shownText(row),
      row: record,
    };
  }
}

function recorder(transforms: readonly ColumnTransform[]): (row: number) => Record<string, string | null> {
  // Copies of one object are quick to make, and a column named `__proto__` is a plain key in them.
  const blank: Record<string, string | null> = Object.fromEntries(
    transforms.map(({ plan }) => [plan.name, null]),
  );
  return (row) => {
    const record = { ...blank };
    for (const transform of transforms) record[transform.plan.name] = transform.shownText(row);
    return record;
  };
}
