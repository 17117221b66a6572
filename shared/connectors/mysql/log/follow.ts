import { setTimeout as sleep } from 'node:timers/promises';
import { SailfanError, TransientError } from '../../../base/errors.js';
import type { SourceOptions } from '../../../contracts/source.js';
import { hasCode } from '../../sql/server-codes.js';
import type { Session } from '../session.js';
import type { Follower } from './follower.js';
import { compare, fileNameOf, type Place } from './marks.js';
import { notGrantedError } from './server.js';
import { streamEvents } from './stream.js';
import { FIRST_OFFSET, type Walker } from './walker.js';

const CANNOT_SEND = 1236;
/** MariaDB refuses the log with the code of a failed login. */
const NOT_GRANTED = [1045, 1227];
const RETRY_MS = 50;

export const OTHER_SERVER = 'the server has failed over, or has been restored or replaced';

export function isOnSameServer(left: Place, right: Place): boolean {
  return left.server === right.server && left.stem === right.stem;
}

/**
 * Takes `walker` from the least of the tables' marks, or else from `from`, to its end. It pauses after each batch of
 * events. A table whose part of the log is gone is marked for a recopy, and the others go on.
 */
export async function* followLog(
  session: Session,
  options: SourceOptions,
  walker: Walker,
  { followers, from, signal }: { followers: readonly Follower[]; from: Place; signal?: AbortSignal },
): AsyncGenerator<void> {
  let resumeAt: Place | undefined;
  for (let waitedMs = 0; ;) {
    const live = followers.filter(({ recopy }) => recopy === undefined);
    const least =
      resumeAt ?? live.reduce<Place>((place, { after }) => (compare(after, place) < 0 ? after : place), from);
    // A request has only 32 bits for the offset.
    const start = least.offset < 2 ** 32 ? least : { ...least, offset: FIRST_OFFSET };
    resumeAt = undefined;
    walker.startAt(start);
    try {
      for await (const events of streamEvents(options, start, signal)) {
        yield* walker.walk(events);
        if (walker.isDone && !walker.isLost) return;
        if (walker.isLost) break;
        yield;
      }
    } catch (error) {
      if (hasCode(error, ...NOT_GRANTED)) throw await notGrantedError(session);
      if (!hasCode(error, CANNOT_SEND)) throw error;
      const stuck = live.filter(
        ({ after }) => compare(after, least) <= 0 || compare(after, walker.passed) <= 0,
      );
      if (stuck.length === 0) {
        const { server } = await session.open();
        throw new SailfanError(
          `${server} cannot send its binary log ${fileNameOf(start)} (error ${CANNOT_SEND}). Its error log may say why.`,
          { cause: error },
        );
      }
      for (const follower of stuck)
        follower.recopy ??= 'the server can no longer send that part of its binary log, as after a purge';
      continue;
    }
    if (walker.isLost) continue;
    // The server sends a transaction only once that is on its disk, which may be just after it has named the position.
    if ((waitedMs += RETRY_MS) > options.reader.incremental!.waitSeconds * 1000)
      throw new TransientError(
        `The binary log of ${(await session.open()).server} ends before the position that it gave.`,
      );
    await sleep(RETRY_MS, undefined, { signal });
    resumeAt = { ...start, ...walker.passed };
  }
}
