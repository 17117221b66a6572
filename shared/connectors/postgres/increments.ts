import { InvalidJobError } from '../../base/errors.js';
import type { Increment, SourceOptions } from '../../contracts/source.js';
import { noPrimaryError, openTransactionsError, pollUntil, replicaBehindError } from '../sql/increments.js';
import { APPLICATION_NAME } from './client.js';
import { withPlannerEstimates } from './estimates.js';
import { checkIdsStillRise, findSequences } from './sequences.js';
import { Session } from './session.js';
import type { TableSpec } from './spec.js';
import { boundsOf, findWatermarkColumns, takeWatermarks, type WatermarkColumn, type WatermarkRequest } from './watermarks.js';

interface ServerState {
  /** As `host:port`. */
  readonly server: string;
  readonly isStandby: boolean;
  /** The same under any of a server's names. */
  readonly startedAt: string;
  /** Aurora's replicas share the primary's storage, and refuse questions about WAL. */
  readonly hasWalPositions: boolean;
}

interface Wait {
  readonly waitSeconds: number;
  readonly deadlineMs: number;
}

/**
 * Every transaction in this database, from its BEGIN: `now()` and `nextval` come before it has a
 * transaction id. Any login may see these columns. Left out are those that are known to write no rows.
 */
const OPEN_TRANSACTIONS = `
  SELECT l.virtualxid AS id,
    format('process %s (user %s, application %s)', a.pid, a.usename, coalesce(nullif(a.application_name, ''), 'unnamed')) AS label
  FROM pg_locks l JOIN pg_stat_activity a ON a.pid = l.pid
  WHERE l.locktype = 'virtualxid' AND l.mode = 'ExclusiveLock' AND a.datname = current_database()
    AND a.usesysid IS NOT NULL AND a.pid <> pg_backend_pid()
    AND a.application_name NOT IN ('${APPLICATION_NAME}', 'pg_dump')
    AND a.pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)`;

const PREPARED_TRANSACTIONS = `
  SELECT transaction::text AS id, format('prepared transaction %s (user %s)', transaction, owner) AS label
  FROM pg_prepared_xacts WHERE database = current_database()`;

export async function takeIncrements(
  replica: Session,
  options: SourceOptions,
  requests: readonly WatermarkRequest[],
): Promise<Increment<TableSpec>[]> {
  const { waitSeconds, margin } = options.reader.incremental!;
  const { primary: named } = options.connection;
  const columns = await findWatermarkColumns(replica, requests);
  const sequences = await findSequences(replica, columns);
  const isElsewhere = named && (named.host !== options.endpoint.host || named.port !== options.endpoint.port);
  const primary = isElsewhere ? new Session(options, named) : replica;

  let watermarks: (string | undefined)[];
  let notes: Map<WatermarkColumn, string>;
  try {
    notes = await checkIdsStillRise(primary, columns, sequences);
    const here = await stateOf(replica);
    const there = isElsewhere ? await stateOf(primary) : here;
    const isSameServer = here.startedAt === there.startedAt;
    if (there.isStandby || (!here.isStandby && !isSameServer)) {
      if (margin === undefined)
        throw there.isStandby ? noPrimaryError(there.server) : notFollowingError(here, there);
      watermarks = await takeWatermarks(replica, columns, margin);
    } else {
      watermarks = await takeWatermarks(primary, columns, margin ?? 0);
      const wait = { waitSeconds, deadlineMs: Date.now() + waitSeconds * 1000 };
      if (watermarks.some((watermark) => watermark !== undefined)) {
        // An open transaction may end by being prepared, so the prepared ones are listed afterwards.
        await waitForTransactions(primary, there, OPEN_TRANSACTIONS, wait);
        await waitForTransactions(primary, there, PREPARED_TRANSACTIONS, wait);
        if (!isSameServer) await waitForReplay(replica, primary, here, there, wait);
      }
    }
  } finally {
    if (isElsewhere) primary.end();
  }

  const narrowed = await withPlannerEstimates(
    replica,
    columns.map((column, index) => {
      const { spec } = column.table;
      // A range of pages keeps its order only in a plain scan.
      const key = spec.key?.kind === 'pages' ? { ...spec.key, isOrdered: false } : spec.key;
      const conditions = [...spec.conditions, ...boundsOf(column, watermarks[index])];
      const note = notes.get(column);
      return {
        ...column.table,
        notes: [...column.table.notes, ...(note ? [note] : [])],
        spec: { ...spec, key, conditions },
      };
    }),
  );
  return narrowed.map((table, index) => {
    const { after, table: whole } = requests[index]!;
    const watermark = watermarks[index] ?? after;
    // A first run takes all but the newest rows, where a planner with no statistics would guess a third.
    const { estimatedRows, estimatedBytes } = after === undefined && watermark !== undefined ? whole : table;
    return { table: { ...table, estimatedRows, estimatedBytes }, mark: watermark };
  });
}

async function stateOf(session: Session): Promise<ServerState> {
  const [state] = await session.records<Omit<ServerState, 'server'>>(`
    SELECT pg_is_in_recovery() AS "isStandby", pg_postmaster_start_time() AS "startedAt",
      to_regproc('aurora_version') IS NULL AS "hasWalPositions"`);
  return { ...state!, server: (await session.open()).client.server };
}

async function waitForTransactions(primary: Session, { server }: ServerState, listing: string, wait: Wait) {
  let awaited: Map<string, string> | undefined;
  const haveEnded = async () => {
    const open = await primary.records<{ id: string; label: string }>(listing, 'list its open transactions');
    awaited = new Map(open.filter(({ id }) => awaited?.has(id) ?? true).map(({ id, label }) => [id, label]));
    return awaited.size === 0;
  };
  if (!(await pollUntil(haveEnded, wait.deadlineMs))) {
    throw openTransactionsError(server, wait.waitSeconds, [...awaited!.values()]);
  }
}

/**
 * Either of two signs shows that the standby has all that is committed now. The first can stall while
 * some long transaction runs, and the second while an idle primary holds back the end of its WAL.
 */
async function waitForReplay(
  replica: Session,
  primary: Session,
  here: ServerState,
  there: ServerState,
  wait: Wait,
) {
  const [now] = await primary.records<{ nextId: string; position: string | null }>(
    `SELECT txid_snapshot_xmax(txid_current_snapshot())::text AS "nextId",
      ${there.hasWalPositions ? 'pg_current_wal_insert_lsn()' : 'NULL'} AS position`,
    'give its position',
  );
  const signs = [
    `txid_snapshot_xmin(txid_current_snapshot()) >= ${now!.nextId}`,
    ...(now!.position === null ? [] : [`pg_last_wal_replay_lsn() >= '${now!.position}'`]),
  ];
  const hasCaughtUp = async () =>
    (await replica.records(`SELECT WHERE ${signs.join(' OR ')}`, 'give its position')).length > 0;
  if (!(await pollUntil(hasCaughtUp, wait.deadlineMs))) {
    throw replicaBehindError(here.server, there.server, wait.waitSeconds);
  }
}

function notFollowingError(here: ServerState, there: ServerState): InvalidJobError {
  return new InvalidJobError(
    `${here.server} is not a physical standby of ${there.server}, so there is no telling when it has caught up. ` +
      'Read the primary, or give "incremental" a "margin": the seconds, or ids, by which to trail the newest row.',
  );
}
