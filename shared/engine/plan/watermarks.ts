import { InvalidJobError } from '../../base/errors.js';
import { digestOf } from '../../base/ids.js';
import type { Job } from '../../contracts/job.js';
import { isSameStream, type TableState, type Watermark } from '../../contracts/table-state.js';
import type { Described } from './describe.js';

/** Names a source table in a table's state. Hosts are left out, so that it survives a move to another server. */
export function sourceIdOf({ shard, table }: Described): string {
  return `${shard.label}/${table.id ?? table.label}`;
}

/** A mark's first line is for people. A reader of files lists them on the second. */
export function shownMark(mark: string): string {
  return mark.split('\n', 1)[0]!;
}

export function streamOf(job: Job, input: Described): Watermark {
  const { filter, select, incremental } = input.reader;
  return {
    job: job.name,
    jobVersion: job.version,
    source: sourceIdOf(input),
    filter: digestOf([filter, select.by === 'sql' ? select.sql : undefined]),
    column: incremental!.column,
  };
}

/** A watermark from which a read takes all that the stream's runs have taken. */
export function findOrigin(stream: Watermark, { watermarks }: TableState): Watermark | undefined {
  const found =
    watermarks.find((other) => isSameStream(other, stream)) ??
    watermarks.find(({ job, source }) => job === stream.job && source === stream.source);
  return found?.origin === undefined ? undefined : { ...found, mark: found.origin };
}

/**
 * The watermark that `stream` goes on from, or undefined if it starts at the first row. Starting there
 * by mistake doubles rows, and going on from another's mark loses them, so what is unclear is refused.
 */
export function findWatermark(
  stream: Watermark,
  runStreams: readonly Watermark[],
  state: TableState,
  table: string,
): Watermark | undefined {
  const stored = state.watermarks.filter((watermark) => watermark.source === stream.source);
  // With the same job version, another filter comes from other variables, and is a stream of its own.
  const edited = stored.filter(
    (watermark) =>
      watermark.job === stream.job &&
      watermark.jobVersion !== stream.jobVersion &&
      !runStreams.some((other) => isSameStream(other, watermark)),
  );
  const found = stored.find((watermark) => isSameStream(watermark, stream)) ?? edited[0];
  const refuse = (problem: string, wayOut: string) =>
    new InvalidJobError(`${table} ${problem}. ${wayOut}, or write to a new table.`);

  if (found && !isSameStream(found, stream) && edited.length > 1) {
    throw refuse(
      `has several watermarks for ${stream.source}, and none for this filter`,
      'Put the filter back as it was',
    );
  }
  if (found && found.column.toLowerCase() !== stream.column.toLowerCase()) {
    throw refuse(
      `has a watermark on ${found.column} of ${stream.source}, and the job now names ${stream.column}`,
      `Keep ${found.column}`,
    );
  }
  if (found) return found;

  const renamed = stored.find((watermark) => watermark.filter === stream.filter);
  if (renamed) {
    throw refuse(
      `has the rows of ${stream.source} from job "${renamed.job}", and this job would add them again`,
      `If this is that job, keep its "job_name". If it reads another server, give it a named "connection"`,
    );
  }
  if (state.unmarkedSources.includes(stream.source)) {
    throw refuse(
      `has the rows of ${stream.source} from a whole copy, and a first incremental run would add them again`,
      'Undo that copy with `sailfan rollback`',
    );
  }
  return undefined;
}
