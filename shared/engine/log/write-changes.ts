import { takeRows } from '../../columns/take.js';
import { Vector } from '../../columns/vector.js';
import { OPERATION, type ChangeBatch } from '../../contracts/changes.js';
import type { PartitionFile } from '../../contracts/destination.js';
import type { SourceBatch } from '../../contracts/source.js';
import { createPipeline } from '../../transform/pipeline.js';
import type { PipelineSpec } from '../../transform/spec.js';
import type { LaneContext } from '../copy/copy-task.js';
import { Output } from '../copy/output.js';
import type { Fragment } from '../copy/receipt.js';
import { maskKeyOf } from '../masks/mask-key.js';
import type { LaneTask } from '../plan/plan.js';
import { lastOfEachKey } from './fold.js';

/** Small enough to stay in the processor's cache. */
const SLICE_ROWS = 8192;
const KEY_WRITER_BYTES = 16 * 1024 * 1024;

/** A batch's last change of each key. */
export interface Folded {
  readonly batch: ChangeBatch;
  readonly upserts: Int32Array;
  readonly deletes: Int32Array;
}

export function fold(task: LaneTask, batch: ChangeBatch): Folded {
  const { fields, primaryKey } = task.inputs[task.splits[0]!.input]!.table;
  const key = batch.columns.filter((_, place) => primaryKey.includes(fields[place]!.name));
  const last = lastOfEachKey(key, batch.rowCount);
  return {
    batch,
    upserts: last.filter((row) => batch.operations[row] !== OPERATION.delete),
    deletes: last.filter((row) => batch.operations[row] === OPERATION.delete),
  };
}

/**
 * Stages one batch of changes for one table, as files of their own, in which no key is twice. The batch is no longer
 * needed once it returns. The result finishes the files.
 */
export async function writeChanges(
  task: LaneTask,
  place: number,
  { batch, upserts, deletes }: Folded,
  step: Pick<LaneContext, 'ids' | 'services' | 'destinations'>,
): Promise<(round: number) => Promise<Fragment>> {
  const { index: table, target } = task.tables[place]!;
  const input = task.inputs[task.splits[0]!.input]!;
  const output = new Output(task, place, step);
  const keyWriter = step.destinations
    .of(target)
    .openWriter(
      { runId: step.ids.runId, table, target },
      { attempt: step.ids.attempt, memoryBytes: KEY_WRITER_BYTES, isOfKeys: true },
    );
  const spec = keysOnly(input.pipelines[place]!, target.key!);
  const maskKey = spec.needsMaskKey ? await maskKeyOf(target, step.services) : undefined;
  const keys = createPipeline(spec, { maskKey, origin: input.origin });
  const remove = async (rows: SourceBatch) => {
    const { clean } = keys.apply(rows);
    if (clean.rowCount > 0) await keyWriter.write(clean);
  };
  try {
    await output.beginSplit(task.splits[0]!);
    for (const rows of slicesOf(batch, upserts, batch.zeroDates)) {
      // A row that is now dirty, or has left a `where`, is not written, and must not stay as it was.
      if ((await output.write(rows)).written < rows.rowCount) await remove(rows);
    }
    for (const rows of slicesOf(batch, deletes, 0)) await remove(rows);
  } catch (error) {
    await Promise.allSettled([output.discard(), keyWriter.abort()]);
    throw error;
  }
  return async (round) => {
    const [removals, fragment] = await Promise.all([
      keyWriter.finish({ hasFirstSplit: false }),
      output.finish(round, false),
    ]);
    const as = (change: PartitionFile['change']) => (file: PartitionFile) => ({ ...file, change });
    return { ...fragment, files: [...removals.map(as('remove')), ...fragment.files.map(as('upsert'))] };
  };
}

/** The pipeline that gives only a merge's key, of every row. */
function keysOnly(spec: PipelineSpec, key: readonly string[]): PipelineSpec {
  const places = key.map((name) => spec.fields.findIndex((field) => field.name === name));
  const fileFlows = places.map((place) => spec.fileFlows[place]!);
  return {
    ...{ ...spec, fileFlows, keyFlows: [], levels: [], partitionKeys: [], condition: undefined },
    fields: places.map((place) => spec.fields[place]!),
    flows: spec.flows.map((flow, place) => (fileFlows.includes(place) ? flow : { ...flow, output: undefined })),
  };
}

/** `rows` are in ascending order. */
function* slicesOf(batch: ChangeBatch, rows: Int32Array, zeroDates: number): Generator<SourceBatch> {
  const columns = batch.columns.map(({ type }) => new Vector(type));
  const dirty = batch.dirty.toSorted((a, b) => b.row - a.row);
  for (let first = 0; first < rows.length; first += SLICE_ROWS) {
    const some = rows.subarray(first, first + SLICE_ROWS);
    batch.columns.forEach((column, place) => takeRows(column, some, some.length, columns[place]!));
    const own = [];
    for (let row = 0; row < some.length && dirty.length > 0; row++) {
      while (dirty.length > 0 && dirty.at(-1)!.row <= some[row]!) {
        const cell = dirty.pop()!;
        if (cell.row === some[row]) own.push({ ...cell, row });
      }
    }
    yield {
      ...{ rowCount: some.length, columns, dirty: own, cursor: undefined },
      sizeBytes: (batch.sizeBytes * some.length) / batch.rowCount,
      zeroDates: first === 0 ? zeroDates : 0,
    };
  }
}
