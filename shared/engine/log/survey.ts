import { groupBy, unique } from '../../base/collections.js';
import { InvalidJobError, REFRESH, TransientError } from '../../base/errors.js';
import type { Survey, SurveyedTable } from '../../contracts/changes.js';
import type { Job, Reader } from '../../contracts/job.js';
import type { Store } from '../../contracts/store.js';
import { tableLabel } from '../../store/paths.js';
import { valueOf, type Described } from '../plan/describe.js';
import type { PlannedLog } from '../plan/plan.js';
import type { PlanServices, Servers } from '../plan/servers.js';
import { type PlannedTables, recopyTables } from '../plan/tables.js';
import type { PlannedTable, PlanOptions } from '../plan/target.js';
import { sourceIdOf } from '../plan/watermarks.js';
import { SEQUENCES_BEFORE_CHANGES } from './change-log.js';
import { logIdOf } from './ids.js';
import { LogPlaces, MOST_HOURS_BEHIND } from './places.js';

/** Leaves most of a Lambda's time for the rest of the plan. */
const MOST_SURVEY_MS = 120_000;

/** What a run does for one table in the log of one of its sources. */
export interface LogRead {
  /** A place in the plan's `logs`. */
  readonly log: number;
  readonly after: string;
  /** The source's rows are copied first, and `after` is where the copy stands. */
  readonly isCopied: boolean;
}

export interface SurveyedLogs {
  /** The tables that the run has work for. */
  readonly planned: PlannedTable[];
  readonly unchanged: PlannedTable[];
  readonly refusals: { readonly table: PlannedTable; readonly error: Error }[];
  /** For each table that follows logs, one for each of its sources. */
  readonly reads: ReadonlyMap<PlannedTable, readonly LogRead[]>;
  readonly logs: (Omit<PlannedLog, 'reader'> & { readonly reader: Reader })[];
}

/** One source of one table. */
interface Follower {
  readonly table: PlannedTable;
  readonly input: Described;
  readonly key: string;
  readonly watermark: string | undefined;
  readonly log: number;
  readonly after: string | undefined;
  readonly found: SurveyedTable | Error;
}

interface Log {
  readonly id: string;
  readonly input: Described;
  readonly places: LogPlaces;
  readonly survey: Survey;
}

function placeKeyOf(lakeTable: string, source: string): string {
  return `${lakeTable} ${source}`;
}

/** Looks through each log once, to find which tables have changed and which must be copied again. */
export async function surveyLogs(
  job: Job,
  { planned, refusals: refused }: PlannedTables,
  services: PlanServices,
  servers: Servers,
  options: PlanOptions,
): Promise<SurveyedLogs> {
  const { store } = services;
  const following = planned.filter(({ inputs }) => inputs[0]!.reader.incremental?.log);
  if (!store || following.length === 0)
    return { planned, unchanged: [], refusals: [], reads: new Map(), logs: [] };

  const { logs, followers } = await askLogs(job, following, { ...services, store }, servers, options);
  const refusals: SurveyedLogs['refusals'] = [];
  const reasons = new Map<PlannedTable, string>();
  const byTable = groupBy(followers, ({ table }) => table);
  for (const [table, own] of byTable) {
    try {
      const reason = recopyReasonOf(table, own, logs);
      if (reason !== undefined) reasons.set(table, reason);
    } catch (error) {
      refusals.push({ table, error: error as Error });
    }
  }
  const ofMirrors = new Map([...reasons].filter(([{ target }]) => !target.isChangeLog));
  const recopies = await recopyTables(job, ofMirrors, services, options);
  for (const [table, error] of recopies) if (error instanceof Error) refusals.push({ table, error });
  for (const { table } of refusals) byTable.delete(table);

  // A copy ends at an unknown time. The log is then read on to that time, for all tables, so that they end together.
  const isCopied = ({ table, after }: Follower) => after === undefined || reasons.has(table);
  const isOpenEnded = new Set(
    [...byTable.values()]
      .flat()
      .flatMap((each) => (isCopied(each) && followsLog(each.table) ? each.log : [])),
  );
  const reads = new Map<PlannedTable, LogRead[]>();
  const unchanged: PlannedTable[] = [];
  for (const [table, own] of byTable) {
    const hasWork = (each: Follower) =>
      isCopied(each) ||
      valueOf(each.found).mayHaveChanged ||
      (isOpenEnded.has(each.log) && followsLog(table));
    // `sailfan plan` shows every table.
    if (options.mends && !own.some(hasWork) && !table.target.definition && !table.target.hasNewMasks) {
      unchanged.push(table);
      for (const { log, key, watermark, found } of own)
        logs[log]!.places.moveOn(key, watermark!, valueOf(found).unchangedMark);
      continue;
    }
    const ownReads = own.map((each): LogRead => {
      const { log, key, watermark, found } = each;
      const after = isCopied(each) ? valueOf(found).copyMark : each.after!;
      logs[log]!.places.hold(key, isCopied(each) ? undefined : watermark, after);
      return { log, after, isCopied: isCopied(each) || !followsLog(table) };
    });
    const next = table.target.isChangeLog
      ? asChangeLog(table, reasons.get(table), services.now())
      : ((recopies.get(table) as PlannedTable | undefined) ?? table);
    reads.set(next, ownReads);
  }

  const absent = new Set([
    ...refused.map(({ name }) => name),
    ...refusals.map(({ table }) => labelOf(table)),
  ]);
  for (const { id, input, places } of logs) {
    places.keep((key) => options.tableGlobs !== undefined || absent.has(key.split(' ')[0]!));
    if (!options.mends) continue;
    await places.save(store);
    await servers.ask(input.listed, input.shard.connection, async (source) =>
      (await source.changes!(id)).acknowledge?.([...places.marks.values()]),
    );
  }

  const busy = new Set(
    [...reads].flatMap(([table, own]) =>
      own.map((_, place) => placeKeyOf(labelOf(table), sourceIdOf(table.inputs[place]!))),
    ),
  );
  return {
    planned: [...planned.filter((table) => !following.includes(table)), ...reads.keys()],
    ...{ unchanged, refusals, reads },
    logs: logs.map(({ id, input, places, survey: { end, lagMs, heldBytes, notes } }, place) => ({
      ...{ id, reader: input.listed, connection: input.shard.connection, lagMs, heldBytes, notes },
      end: isOpenEnded.has(place) ? undefined : end,
      otherMarks:
        heldBytes === undefined
          ? []
          : unique([...places.marks].flatMap(([key, mark]) => (busy.has(key) ? [] : mark))),
    })),
  };
}

/** Whether the log gives the table's changes. If not, it only tells when to copy the table again. */
export function followsLog({ inputs }: PlannedTable): boolean {
  return inputs.every(({ table }) => !table.whyNotFollowed);
}

/** A change log is a history, so it is not replaced: it gets a reset marker, and then all the rows again. */
function asChangeLog(table: PlannedTable, recopied: string | undefined, nowMs: number): PlannedTable {
  const { target } = table;
  // A consumer may still have the rows from before a refresh, so a new start is taken from the clock.
  const firstSequence = Math.max(...target.watermarks.map(({ from }) => from?.sequence ?? nowMs * 1000));
  const sequence = firstSequence + SEQUENCES_BEFORE_CHANGES;
  const watermarks = target.watermarks.map((move) => ({ ...move, to: { ...move.to, sequence } }));
  return { ...table, target: { ...target, recopied, firstSequence, watermarks } };
}

const labelOf = ({ target }: PlannedTable) => tableLabel(target.name);

async function askLogs(
  job: Job,
  tables: readonly PlannedTable[],
  { store, now }: PlanServices & { store: Store },
  servers: Servers,
  { mends = false }: PlanOptions,
): Promise<{ logs: Log[]; followers: Follower[] }> {
  const wanted = tables.flatMap((table) =>
    table.inputs.map((input, place) => ({
      ...{ table, input, key: placeKeyOf(labelOf(table), sourceIdOf(input)) },
      watermark: table.target.watermarks[place]!.from?.mark,
    })),
  );
  const logs: Log[] = [];
  const followers = new Map<object, Follower>();
  const byLog = groupBy(wanted, ({ input }) => logIdOf(job, input.listed, input.shard, store));
  for (const [id, same] of byLog) {
    const { input } = same[0]!;
    const places = await LogPlaces.read(store, id, now());
    const asked = same.map(({ input, key, watermark }) => ({
      table: input.table,
      after: watermark && places.markOf(key, watermark),
    }));
    const survey = await servers.ask(input.listed, input.shard.connection, async (source) =>
      (await source.changes!(id)).survey({ tables: asked, mends, mostMs: MOST_SURVEY_MS / byLog.size }),
    );
    const passing = survey.tables.find((found) => found instanceof TransientError);
    if (passing) throw passing;
    same.forEach((each, place) =>
      followers.set(each, {
        ...each,
        log: logs.length,
        after: asked[place]!.after,
        found: survey.tables[place]!,
      }),
    );
    logs.push({ id, input, places, survey });
  }
  return { logs, followers: wanted.map((each) => followers.get(each)!) };
}

/** It throws if the table can neither go on nor be copied again. */
function recopyReasonOf(
  table: PlannedTable,
  own: readonly Follower[],
  logs: readonly Log[],
): string | undefined {
  const reasonOf = ({ input, key, watermark, log, found }: Follower) => {
    const { mayHaveChanged, recopy } = valueOf(found);
    if (watermark === undefined) return undefined;
    // An overwrite must read all its sources, so the engine's own reasons to run it count as changes.
    if (!followsLog(table)) {
      const hasWork = mayHaveChanged || recopy || table.target.definition || table.target.hasNewMasks;
      const isJoined = own.some((each) => each.watermark === undefined);
      if (!hasWork && !isJoined) return undefined;
      return table.inputs.find((each) => each.table.whyNotFollowed)!.table.whyNotFollowed;
    }
    const { survey, places } = logs[log]!;
    const isStuck = mayHaveChanged && survey.heldBytes !== undefined && places.isTooFarBehind(key, watermark);
    const reason =
      recopy ??
      (isStuck
        ? `its runs have failed for ${MOST_HOURS_BEHIND} hours, and the server may not keep its log for ever`
        : undefined);
    if (reason === undefined || input.reader.incremental!.log!.recopy === 'allow') return reason;
    throw new InvalidJobError(
      `${labelOf(table)} must be copied again, since ${reason}, and the job has "recopy": "fail". To copy it, run once with ${REFRESH}.`,
    );
  };
  return own.map(reasonOf).find((reason) => reason !== undefined);
}
