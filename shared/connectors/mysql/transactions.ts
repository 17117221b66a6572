import { randomInt, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { SailfanError } from '../../errors.js';
import { someOf } from '../../wording.js';
import { hasErrno } from './errors.js';
import type { Session } from './session.js';

/** InnoDB refreshes its list of transactions only when nobody has asked for it for this long. */
const LIST_CACHE_MS = 100;
const LEADING_NOISE = /^(?:\s|\(|\/\*(?![!M])[^]*?\*\/|(?:-- |#)[^\n]*\n)*/;

/** Calls `findBlockers` until it finds none. Returns those that are left at the deadline. */
export async function pollUntilClear(
  deadlineMs: number,
  findBlockers: () => Promise<string[]>,
): Promise<string[]> {
  for (;;) {
    const blockers = await findBlockers();
    if (blockers.length === 0 || Date.now() >= deadlineMs) return blockers;
    // Uneven, so that runs that wait side by side leave the list time to go stale.
    await sleep(LIST_CACHE_MS + randomInt(10, 2 * LIST_CACHE_MS));
  }
}

/** Waits for everything that was under way at the call, and so may hold an id or a time below a mark. */
export async function waitForWriters(session: Session, waitSeconds: number): Promise<void> {
  const deadlineMs = Date.now() + waitSeconds * 1000;
  try {
    // A statement has its time before it touches a table, and only then does its transaction show.
    let blockers = await waitForStatements(session, deadlineMs);
    if (blockers.length === 0) blockers = await waitForTransactions(session, deadlineMs);
    if (blockers.length === 0) return;
    throw new SailfanError(
      `Transactions that may still commit rows below the high mark did not end in ${waitSeconds} seconds: ` +
        `${someOf(blockers)}. End them, or raise "wait_seconds" in "incremental". Nothing was lost.`,
    );
  } catch (error) {
    if (!hasErrno(error, 1227)) throw error;
    throw new SailfanError(
      'An incremental run must see the open transactions, or it would lose rows that commit late. ' +
        'Give the login that right, which shows no table: GRANT PROCESS ON *.* TO the login.',
    );
  }
}

async function waitForStatements(session: Session, deadlineMs: number): Promise<string[]> {
  const list = () =>
    session.query(
      "SELECT ID, USER, HOST, TIME, LEFT(INFO, 2000), INFO LIKE '%into%' FROM information_schema.PROCESSLIST" +
        ' WHERE INFO IS NOT NULL AND ID <> CONNECTION_ID()',
    );
  // A write shows as SELECT ... INTO while its trigger runs one.
  let running = (await list()).filter(
    ([, , , , sql, hasInto]) =>
      hasInto === '1' || !/^(select|show|explain)\b/i.test(sql!.replace(LEADING_NOISE, '')),
  );
  const seenAtMs = Date.now();
  return pollUntilClear(deadlineMs, async () => {
    if (running.length === 0) return [];
    const waitedSeconds = Math.floor((Date.now() - seenAtMs) / 1000);
    const ids = running.map(([id]) => id);
    running = (await list()).filter(
      ([id, , , seconds]) => ids.includes(id!) && Number(seconds) >= waitedSeconds,
    );
    return running.map(
      ([id, user, host, seconds]) => `connection ${id} of ${user}@${host} (running for ${seconds} s)`,
    );
  });
}

async function waitForTransactions(session: Session, deadlineMs: number): Promise<string[]> {
  let open: Transaction[] | undefined;
  return pollUntilClear(deadlineMs, async () => {
    const now = await listTransactions(session);
    if (!now)
      return open?.map(({ label }) => label) ?? ['those in a list that other clients keep from refreshing'];
    // An id changes at the first write. A prepared XA transaction outlives its connection, and then has none.
    const earlier = open ?? now;
    open = now.filter(({ thread, started }) =>
      earlier.some((other) => other.started === started && (other.thread === thread || thread === '0')),
    );
    return open.map(({ label }) => label);
  });
}

interface Transaction {
  readonly thread: string;
  readonly started: string;
  readonly label: string;
}

/** The transactions that may write. Undefined if the list came from the cache, which lacks this very query. */
async function listTransactions(session: Session): Promise<Transaction[] | undefined> {
  const link = await session.open();
  for (let tries = 0; tries < 3; tries++) {
    if (tries > 0) await sleep(LIST_CACHE_MS + randomInt(10, LIST_CACHE_MS));
    const nonce = randomUUID();
    await link.query('START TRANSACTION WITH CONSISTENT SNAPSHOT');
    const rows = await link.query(
      `SELECT trx_mysql_thread_id = CONNECTION_ID(), trx_query LIKE '%${nonce}%', trx_mysql_thread_id, trx_started,` +
        ' trx_is_read_only OR trx_autocommit_non_locking, USER, HOST FROM information_schema.INNODB_TRX' +
        ' LEFT JOIN information_schema.PROCESSLIST ON ID = trx_mysql_thread_id',
    );
    await link.query('COMMIT');
    if (!rows.some(([isOwn, hasNonce]) => isOwn === '1' && hasNonce === '1')) continue;
    return rows
      .filter(([isOwn, , , , onlyReads]) => isOwn !== '1' && onlyReads !== '1')
      .map(([, , thread, started, , user, host]) => ({
        thread: thread!,
        started: started!,
        label: `${user ? `connection ${thread} of ${user}@${host}` : 'one with no connection (see XA RECOVER)'} (open since ${started})`,
      }));
  }
  return undefined;
}
