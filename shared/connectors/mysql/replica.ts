import { pollUntil, replicaBehindError } from '../sql/increments.js';
import { quoteText } from './quote.js';
import type { Session } from './session.js';

/** MariaDB's and MySQL's names for the transactions that a server has logged, and those that it has applied. */
const LOGGED =
  "/*M!100002 @@GLOBAL.gtid_binlog_pos */ /*!50700 IF(@@gtid_mode = 'ON', @@GLOBAL.gtid_executed, '') */";
const APPLIED = '/*M!100002 @@GLOBAL.gtid_slave_pos */ /*!50700 @@GLOBAL.gtid_executed */';

/** Whether the server takes its rows from another, whose transactions it cannot see. */
export async function isReplica(session: Session, isNamedPrimary: boolean): Promise<boolean> {
  const [isReadOnly, appliers, hasReplicated] = await session.values([
    'SELECT @@read_only + 0 > 0 OR @@innodb_read_only + 0 > 0',
    "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE USER = 'system user'" +
      " AND (COMMAND LIKE 'Slave%' OR STATE REGEXP 'relay log|master|source|Coordinator')",
    "SELECT FALSE /*M!100002 OR @@GLOBAL.gtid_slave_pos <> '' */",
  ]);
  // A replica that was promoted keeps its last position, so that counts only against a server that is not named.
  return isReadOnly === '1' || appliers !== '0' || (hasReplicated === '1' && !isNamedPrimary);
}

/**
 * Waits until `replica` has what `primary` has committed by now. Without transaction ids to compare, it
 * waits until each of `checksums` gives there what it has given on the primary.
 */
export async function waitForReplica(
  primary: Session,
  replica: Session,
  checksums: readonly string[],
  waitSeconds: number,
): Promise<void> {
  const deadlineMs = Date.now() + waitSeconds * 1000;
  const [logged] = await primary.values([`SELECT ${LOGGED}`]);
  const [applied] = await replica.values([`SELECT ${APPLIED}`]);
  const hasCaughtUp =
    logged && applied ? byPosition(replica, logged) : byChecksums(primary, replica, checksums);
  if (await pollUntil(hasCaughtUp, deadlineMs)) return;
  throw replicaBehindError((await replica.open()).server, (await primary.open()).server, waitSeconds);
}

function byPosition(replica: Session, logged: string): () => Promise<boolean> {
  const position = quoteText(logged);
  return async () => {
    const [hasAll] = await replica.values([
      `SELECT ${replica.isMariadb ? `MASTER_GTID_WAIT(${position}, 0) = 0` : `GTID_SUBSET(${position}, @@GLOBAL.gtid_executed)`}`,
    ]);
    return hasAll === '1';
  };
}

function byChecksums(
  primary: Session,
  replica: Session,
  checksums: readonly string[],
): () => Promise<boolean> {
  // Rows leave a range as they are updated, so the replica may match any state that the primary has been in.
  let pending = checksums.map((select) => ({ select, states: new Set<string | null>() }));
  return async () => {
    const selects = pending.map(({ select }) => select);
    (await primary.values(selects)).forEach((state, place) => pending[place]!.states.add(state));
    const reached = await replica.values(selects);
    pending = pending.filter(({ states }, place) => !states.has(reached[place]!));
    return pending.length === 0;
  };
}
