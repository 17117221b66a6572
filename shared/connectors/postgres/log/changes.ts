import type { ChangeSource, FollowedTable, LogEvent } from '../../../contracts/changes.js';
import type { SourceOptions } from '../../../contracts/source.js';
import { HandOver } from '../../sql/hand-over.js';
import type { Session } from '../session.js';
import type { TableSpec } from '../spec.js';
import { HeldRows } from './held-rows.js';
import { formatLsn, formatMark, parseLsn, parseMark } from './marks.js';
import { Slot, SLOT_PREFIX } from './slot.js';
import { streamMessages } from './stream.js';
import { headOf, SLOT_HAS_PASSED, surveyLog } from './survey.js';
import { Follower, Walker } from './walker.js';

/** PostgreSQL's log, through a logical replication slot and pgoutput. */
export function createChangeSource(
  session: Session,
  options: SourceOptions,
  id: string,
): ChangeSource<TableSpec> {
  const slot = new Slot(session, id);
  return {
    survey: (request) => surveyLog(session, options, slot, request),
    head: async () => formatLsn((await headOf(session, { waits: true })).lsn),
    read: (tables, to, signal) => readChanges(session, options, slot, tables, parseLsn(to), signal),
    async acknowledge(marks) {
      if (marks.length > 0)
        await slot.advance(marks.reduce((least, mark) => Math.min(least, parseMark(mark).lsn), Infinity));
    },
    async drop({ isTrial }) {
      const [state, hasPublication] = [await slot.state(), await slot.hasPublication()];
      if (state && !isTrial) await slot.dropSlot();
      if (hasPublication && !isTrial) await slot.dropPublication();
      return [
        ...(state ? [`the replication slot ${slot.name}`] : []),
        ...(hasPublication ? [`the publication ${slot.name}`] : []),
      ];
    },
    listKept: () =>
      session.records(`
        SELECT substr(slot_name, ${SLOT_PREFIX.length + 1}) AS id, slot_name AS name,
          coalesce(pg_current_wal_lsn() - restart_lsn, 0) AS "heldBytes"
        FROM pg_replication_slots WHERE starts_with(slot_name, '${SLOT_PREFIX}') AND database = current_database()`),
  };
}

async function* readChanges(
  session: Session,
  options: SourceOptions,
  slot: Slot,
  tables: readonly FollowedTable<TableSpec>[],
  to: number,
  signal: AbortSignal,
): AsyncGenerator<LogEvent> {
  const followers = tables.map(({ table, after }) => new Follower(table, parseMark(after)));
  const held = new HeldRows();
  const walker = new Walker(followers, (follower, change) =>
    held.add(follower, change, walker.committedAtMicros),
  );

  const markOf = ({ after, table, seen, seenIn }: Follower, isEnd: boolean) => {
    if (isEnd)
      return formatMark({
        ...after,
        lsn: Math.max(after.lsn, to),
        taken: undefined,
        layout: table.spec.log!.layout,
      });
    const lsn = walker.commitLsn ?? walker.passedLsn;
    const taken = Math.max(seenIn === lsn ? seen : 0, after.lsn === lsn ? (after.taken ?? 0) : 0);
    return formatMark(lsn < after.lsn ? after : { ...after, lsn, taken });
  };
  const handOver = new HandOver(followers, () => held.take(session), markOf);

  /** Once the slot is ours no rival can move it, so it is looked at again after the stream has begun. */
  const findGaps = async () => {
    const state = await slot.state();
    for (const follower of followers)
      if (!state || state.isLost || state.confirmedLsn > follower.after.lsn)
        follower.recopy ??= SLOT_HAS_PASSED;
  };

  if ((await slot.stateWhenFree())?.isActive) throw slot.busyError();
  await findGaps();
  const from = followers.reduce(
    (least, { after, recopy }) => (recopy ? least : Math.min(least, after.lsn)),
    Infinity,
  );
  if (from < to) {
    const resumedAt = followers.reduce(
      (most, { after }) => (after.taken ? Math.max(most, after.lsn) : most),
      -1,
    );
    let hasBegun = false;
    for await (const messages of streamMessages(options, slot.name, { from, to }, signal)) {
      if (!hasBegun) await findGaps();
      hasBegun = true;
      walker.walk(messages);
      if (handOver.isDue(held.sizeBytes, () => walker.passedLsn <= resumedAt)) yield* handOver.events(false);
    }
    if (!hasBegun) await findGaps();
  }
  yield* handOver.events(true);
}
