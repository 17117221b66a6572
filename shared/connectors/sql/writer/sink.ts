import type { Load, Sink } from '../../../contracts/sink.js';
import { unlessAborted } from '../../../net/abort.js';
import { lostError } from '../../../net/errors.js';
import { createCheck } from './check.js';
import { describe, type Spec } from './describe.js';
import type { Dialect, WriteSession } from './dialect.js';
import { moveRows } from './move.js';
import type { SqlWriterSettings } from './settings.js';
import { Staging } from './staging.js';

/** Loads parts into a staging table, and moves them to the target in one transaction. */
export function createSqlSink(dialect: Dialect, settings: SqlWriterSettings): Sink<Spec> {
  let session: WriteSession | undefined;
  let disconnect = () => {};
  let isClosed = false;
  let lastCall: Promise<unknown> = Promise.resolve();

  /** Calls take turns on the connection. Any failure ends it, which rolls back and frees every lock. */
  function call<T>(work: (session: WriteSession) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const run = async () => {
      const checkWanted = () => {
        signal?.throwIfAborted();
        if (isClosed) throw new Error('The sink is closed.');
      };
      checkWanted();

      const openAndWork = async () => {
        if (!session?.isOpen) {
          session = await dialect.open((close) => {
            disconnect = close;
            checkWanted();
          });
        }
        return work(session);
      };
      try {
        return await unlessAborted(openAndWork(), signal);
      } catch (error) {
        disconnect();
        throw error;
      }
    };
    return (lastCall = lastCall.then(run, run));
  }

  const stagingOf = (session: WriteSession, load: Load<Spec>) =>
    new Staging(session, dialect, load, settings.keepsLastDuplicate);

  return {
    describe: (request) => call((session) => describe(session, dialect, settings, request)),
    createCheck: ({ spec }) => createCheck(spec.columns),
    prepare: (load) => call((session) => stagingOf(session, load).prepare()),
    loadPart: (load, part, signal) => call((session) => stagingOf(session, load).loadPart(part), signal),
    async commit(load, signal) {
      let committingOn: string | undefined;
      const commit = async (session: WriteSession) => {
        const staging = stagingOf(session, load);
        const isDue = await staging.beginCommit();
        const notes = isDue
          ? await moveRows({ session, dialect, settings, load, staged: staging.table })
          : [];
        committingOn = session.server;
        await session.commit();
        return notes;
      };
      return call(commit, signal).catch((error: unknown) => {
        // Once COMMIT has been sent, only the load log can tell whether it took effect.
        throw committingOn !== undefined && error === signal.reason ? lostError(committingOn) : error;
      });
    },
    release: (load) => call(async (session) => ({ wasCommitted: await stagingOf(session, load).release() })),
    async close() {
      isClosed = true;
      disconnect();
    },
  };
}
