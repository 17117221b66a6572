import {
  CHECKPOINT_MS,
  type ChangeSource,
  type FollowedTable,
  type LogEvent,
} from '../../../contracts/changes.js';
import type { SourceOptions } from '../../../contracts/source.js';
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
  const places = new Map(followers.map((follower, place) => [follower, place]));
  const held = new HeldRows();
  const walker = new Walker(followers, to, session.foldsTableNames, held);
  const told = new Set<Follower>();

  function* handOver(isEnd: boolean): Generator<LogEvent> {
    for (const [follower, batch] of held.take())
      yield { kind: 'changes', table: places.get(follower)!, batch };
    for (const [follower, table] of places) {
      if (follower.recopy === undefined || told.has(follower)) continue;
      told.add(follower);
      yield { kind: 'recopy', table, reason: follower.recopy };
    }
    const { passed } = walker;
    const marks = followers.map((follower) =>
      passed.begunAt < 0 ? follower.after : follower.markAt(passed),
    );
    yield { kind: 'checkpoint', isEnd, markOf: (table) => formatPlace(marks[table]!) };
  }

  if (followers.some((follower) => follower.lacks(to))) {
    let dueAtMs = performance.now() + CHECKPOINT_MS;
    const steps = followLog(session, options, walker, { followers, from: to, signal });
    try {
      while (!(await steps.next()).done) {
        // A step that only passes over what earlier ones took of a long transaction would get nowhere.
        const isSkipping =
          held.sizeBytes === 0 && followers.some(({ toSkip, recopy }) => toSkip > 0 && !recopy);
        if (!held.isFull && (performance.now() < dueAtMs || isSkipping)) continue;
        yield* handOver(false);
        dueAtMs = performance.now() + CHECKPOINT_MS;
      }
    } finally {
      await steps.return(undefined);
    }
  }
  yield* handOver(true);
}
