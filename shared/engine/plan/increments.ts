import pMap from 'p-map';
import { cannotGoOn, CommitRefusedError, FORCE, REFRESH } from '../../base/errors.js';
import type { Target } from '../../contracts/destination.js';
import type { Increment, IncrementRequest, SourceTable } from '../../contracts/source.js';
import type { WatermarkMove } from '../../contracts/table-state.js';
import { isAmong } from '../../job/names.js';
import { mapConcurrently } from '../../store/records.js';
import { findOverlap, type FoundOverlap, nextOverlap, type Stream } from '../overlap/plan-overlap.js';
import type { Input } from './plan.js';
import type { PlanServices } from './servers.js';
import type { PlannedTable, PlanOptions } from './target.js';

/** Where one table stands in one of its sources. */
export type Start = Stream & FoundOverlap;

/** For each table, one for each of its sources. */
export async function findStarts(
  tables: readonly PlannedTable[],
  services: PlanServices,
  { force = false }: PlanOptions,
): Promise<Map<PlannedTable, Start[]>> {
  const { store } = services;
  const startOf = async (table: PlannedTable, place: number): Promise<Start> => {
    const [input, pipeline] = [table.inputs[place]!, table.pipelines[place]!];
    const maskKey = store && pipeline.needsMaskKey ? await services.maskKey() : undefined;
    const stream = { input, pipeline, from: table.target.watermarks[place]?.from, maskKey };
    return { ...stream, ...(store && (await findOverlap(stream, store, force))) };
  };
  const starts = await mapConcurrently(tables, (table) =>
    pMap(table.inputs.keys(), (place) => startOf(table, place), { concurrency: 1 }),
  );
  return new Map(tables.map((table, place) => [table, starts[place]!]));
}

/** What to ask a source for, on behalf of the tables that share its read. */
export function requestOf(starts: readonly Start[], { store }: PlanServices): IncrementRequest {
  const [{ input, from, open }] = starts as [Start];
  const { table, reader } = input;
  const request = { table, column: reader.incremental!.column, after: from?.mark };
  if (!store) return request;
  const isShown = (name: string) => starts.every(({ pipeline }) => !isAmong(pipeline.hiddenColumns, name));
  return {
    ...request,
    wantsTimes: Boolean(reader.incremental!.lateSeconds),
    rereadAbove: open?.above,
    sample: from?.sample,
    shownColumns: table.fields.map(({ name }) => name).filter(isShown),
  };
}

/** The table with its next watermarks, as far as the plan can tell them. */
export function withMarks(
  target: Target,
  starts: readonly Start[],
  increments: readonly (Increment | undefined)[],
  options: PlanOptions,
): Target {
  const watermarks = target.watermarks.map((move, place) =>
    moveOf(move, starts[place]!, increments[place]!, options),
  );
  return { ...target, watermarks };
}

function moveOf(
  { from, to }: WatermarkMove,
  start: Start,
  increment: Increment,
  { force }: PlanOptions,
): WatermarkMove {
  const { mark, origin, reload, sample } = increment;
  if (reload && !force) {
    const refusal = new CommitRefusedError(
      `${start.input.origin} seems to have been reloaded or restored: ${reload}. Rows at or below the watermark ` +
        `would never be copied, so nothing was read. To replace the copy with what the source has now, run once with ` +
        `${REFRESH}. To keep the copy and go on from the watermark, run with ${FORCE}.`,
    );
    throw cannotGoOn(`${start.input.origin} seems to have been reloaded or restored`, refusal);
  }
  const { overlap, overlapLimit } = nextOverlap(start, increment);
  return {
    // The last sample may have hashes of a column that is now masked.
    from: from && sample ? { ...from, sample: undefined } : from,
    to: { ...to, mark, origin: from ? from.origin : origin, overlap, sample: sample ?? from?.sample },
    overlapLimit,
    note: start.note,
  };
}

/** The input of a source's new rows, and the one that reads its overlap again, if any does. */
export async function planReads(
  table: SourceTable,
  watermark: number,
  starts: readonly Start[],
  increment: Increment | undefined,
  planInput: (table: SourceTable) => Promise<Input>,
): Promise<{ fresh: Input; again?: Input }> {
  const { times, reread } = increment ?? {};
  const overlap = times && { watermark, timePlace: times.place };
  const fresh = { ...(await planInput(increment?.table ?? table)), overlap };
  if (!overlap || !reread) return { fresh };
  // Equal rows can only be counted in one place.
  const hasKey = starts.every(({ open }) => open!.basis.hasKey);
  const again: Input = {
    ...(await planInput(reread)),
    table: { ...reread, isSplittable: reread.isSplittable && hasKey, notes: [] },
    overlap: { ...overlap, rereads: hasKey ? 'by key' : 'by count' },
  };
  return { fresh, again };
}
