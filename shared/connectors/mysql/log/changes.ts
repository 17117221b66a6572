import type { ChangeSource, FollowedTable, LogEvent } from '../../../contracts/changes.js';
import type { SourceOptions } from '../../../contracts/source.js';
import { HandOver } from '../../sql/hand-over.js';
import type { Session } from '../session.js';
import type { Spec } from '../spec.js';
import { followLog, isOnSameServer, OTHER_SERVER } from './follow.js';
import { Follower } from './follower.js';
import { HeldRows } from './held-rows.js';
import { compare, formatPlace, type Mark, parsePlace, type Place } from './marks.js';
import { headOf } from './server.js';
import { surveyLog } from './survey.js';
import { Walker } from './walker.js';

/** The binary log of MySQL or MariaDB. The server keeps nothing for its reader. */
export function createChangeSource(session: Session, options: SourceOptions): ChangeSource<Spec> {
  return {
    survey: (request) => surveyLog(session, options, request),
    head: async () => formatPlace((await headOf(session)).place),
    read: (tables, to, signal) => readChanges(session, options, tables, parsePlace(to), signal),
  };
}

async function* readChanges(
  session: Session,
  options: SourceOptions,
  tables: readonly FollowedTable<Spec>[],
  to: Place,
  signal: AbortSignal,
): AsyncGenerator<LogEvent> {
  await session.open(signal);
  const { place: head } = await headOf(session);
  const followers = tables.map(({ table, after }) => new Follower(table, parsePlace<Mark>(after)));
  const isSameLog = isOnSameServer(to, head) && compare(to, head) <= 0;
  for (const follower of followers)
    if (!isSameLog || !isOnSameServer(follower.after, head)) follower.recopy = OTHER_SERVER;
  const held = new HeldRows();
  const walker = new Walker(followers, to, session.foldsTableNames, held);
  const { passed } = walker;
  const markOf = (follower: Follower) =>
    formatPlace(passed.begunAt < 0 ? follower.after : follower.markAt(passed));
  const handOver = new HandOver(followers, () => held.take(), markOf);
  const isSkipping = () => followers.some(({ toSkip, recopy }) => toSkip > 0 && !recopy);

  if (followers.some((follower) => follower.lacks(to))) {
    const steps = followLog(session, options, walker, { followers, from: to, signal });
    try {
      while (!(await steps.next()).done)
        if (handOver.isDue(held.sizeBytes, isSkipping)) yield* handOver.events(false);
    } finally {
      await steps.return(undefined);
    }
  }
  yield* handOver.events(true);
}
