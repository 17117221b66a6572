import { InvalidJobError, TransientError } from '../../../base/errors.js';
import type { Survey, SurveyedTable, SurveyRequest } from '../../../contracts/changes.js';
import type { SourceOptions } from '../../../contracts/source.js';
import { pollUntil } from '../../sql/increments.js';
import { loadTables } from '../dictionary.js';
import type { Session } from '../session.js';
import type { MysqlTable, Spec } from '../spec.js';
import { followLog, isOnSameServer, OTHER_SERVER } from './follow.js';
import { COLUMNS_CHANGED, Follower } from './follower.js';
import { signatureOf } from './layout.js';
import { compare, formatPlace, type Mark, parsePlace, type Place } from './marks.js';
import { checkServer, countCommitting, type Head, headOf, visibleEndOf } from './server.js';
import { LOG_WAS_RESET, Walker } from './walker.js';

export async function surveyLog(
  session: Session,
  options: SourceOptions,
  { tables: asked, mends, mostMs }: SurveyRequest<Spec>,
): Promise<Survey> {
  const { head, commitsInOrder, advise } = await checkServer(session);
  const { place } = head;
  if (mends) await waitUntilVisible(session, options, place, commitsInOrder);

  const followers = asked.map(({ table, after }) => {
    if (after === undefined) return undefined;
    const follower = new Follower(table, parsePlace<Mark>(after));
    if (compare(follower.after, place) > 0) follower.recopy = LOG_WAS_RESET;
    if (!isOnSameServer(follower.after, place)) follower.recopy = OTHER_SERVER;
    return follower;
  });
  const known = followers.filter((follower) => follower !== undefined);
  if (!mends) for (const follower of known) follower.hasChanged = compare(follower.after, place) < 0;

  // Even with nothing to read, the stream tests the grant, and tells when the file was begun.
  const reading = mends ? known : [];
  const walker = new Walker(reading, place, session.foldsTableNames);
  const stopAtMs = performance.now() + mostMs;
  const steps = followLog(session, options, walker, { followers: reading, from: place });
  while (!(await steps.next()).done)
    if (performance.now() > stopAtMs && walker.transactionCount > 1) await steps.return(undefined);
  const { passed, isDone } = walker;
  const { begunAt } = (isDone ? walker : await walkBetween(session, options, place, place)).passed;
  // A column that no statement in the log added may have any values.
  if (mends && isDone)
    for (const follower of known) if (!follower.hasAllColumns) follower.recopy ??= COLUMNS_CHANGED;

  const copied = asked.filter((_, index) => !followers[index] || followers[index].recopy !== undefined);
  if (mends)
    await checkUnaltered(
      session,
      options,
      copied.map(({ table }) => table),
    );
  const tables = asked.map(({ table }, index): SurveyedTable | Error => {
    const { columns, rules, changesWith } = table.spec.log!;
    const copyMark: Mark = { ...place, begunAt, columns: columns.map(([, signature]) => signature), rules };
    const follower = followers[index];
    return (
      hiddenError(table, head) ?? {
        mayHaveChanged:
          !follower || follower.hasChanged || follower.recopy !== undefined || changesWith === 'time',
        recopy: follower?.recopy,
        unchangedMark: formatPlace(follower?.markAt(passed) ?? copyMark),
        copyMark: formatPlace(copyMark),
      }
    );
  });
  return {
    tables,
    end: formatPlace({ ...place, file: passed.file, offset: passed.offset }),
    lagMs: Math.max(0, Math.round(head.nowMs - (walker.tables.firstChangeAtMicros ?? Infinity) / 1000)),
    notes: mends ? [] : await advise(),
  };
}

async function walkBetween(
  session: Session,
  options: SourceOptions,
  from: Place,
  to: Place,
): Promise<Walker> {
  const walker = new Walker([], to, false);
  const steps = followLog(session, options, walker, { followers: [], from });
  while (!(await steps.next()).done);
  return walker;
}

/** A commit is logged before it is visible, so a copy that began at once could lack rows from before `end`. */
async function waitUntilVisible(
  session: Session,
  options: SourceOptions,
  end: Place,
  commitsInOrder: boolean,
): Promise<void> {
  let [counted, laterCount] = [end, 0];
  const isVisible = async () => {
    if (session.isMariadb) return compare(await visibleEndOf(session), end) >= 0;
    if ((await countCommitting(session)) === 0) return true;
    if (!commitsInOrder) return false;
    // On a busy server some are always committing. Those are the last in the log, so enough later ones prove it too.
    const { place } = await headOf(session);
    const committingCount = await countCommitting(session);
    if (compare(place, counted) > 0)
      laterCount += (await walkBetween(session, options, counted, place)).transactionCount;
    counted = place;
    return laterCount >= committingCount;
  };
  const { waitSeconds } = options.reader.incremental!;
  if (await pollUntil(isVisible, Date.now() + waitSeconds * 1000)) return;
  throw new TransientError(
    `${(await session.open()).server} has been committing a transaction for over ${waitSeconds} seconds, as when it waits for a semi-synchronous replica. A copy that began now could miss its rows.`,
  );
}

/** DDL between a table's description and its mark would be in neither. */
async function checkUnaltered(
  session: Session,
  { reader }: SourceOptions,
  tables: readonly MysqlTable[],
): Promise<void> {
  const followed = tables.filter(({ whyNotFollowed }) => !whyNotFollowed);
  const relations = await loadTables(
    session,
    reader,
    followed.map(({ spec }) => spec.name!),
  );
  for (const [index, { label, spec }] of followed.entries()) {
    if (
      relations[index]!.columns.map(signatureOf).join() !==
      spec.log!.columns.map(([, signature]) => signature).join()
    )
      throw new TransientError(`${label} was altered while the run was planned.`);
  }
}

function hiddenError({ label, spec }: MysqlTable, { hides }: Head): Error | undefined {
  const hidden = [spec.name!, ...spec.log!.parents].find(({ schema }) => hides(schema));
  return (
    hidden &&
    new InvalidJobError(
      `The binary log leaves out the database ${hidden.schema}, which "cdc" needs for ${label}. Remove binlog-do-db and binlog-ignore-db from the server's configuration, and restart it.`,
    )
  );
}
