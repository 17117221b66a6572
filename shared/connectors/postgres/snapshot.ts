import { TransientError } from '../../base/errors.js';
import { quoteText } from './quoting.js';
import { SAVE_LOCKS, type OpenSession, type Session } from './session.js';

export type Snapshot = {
  /** One export, which lasts as long as the transaction that made it. */
  readonly id: string;
  /** The first export's id, the same in every later one. */
  readonly origin: string;
  /** Which transactions it sees. */
  readonly horizon: string;
};

const HORIZON = 'txid_current_snapshot()::text';

const identityOf = ({ origin, horizon }: Snapshot) => `${origin} ${horizon}`;

/** Leaves the session in a transaction that exports a new snapshot, or `from` again. */
export async function exportSnapshot(session: Session, from: Snapshot | undefined): Promise<Snapshot> {
  const open = await session.open();
  try {
    const opening = from ? [] : session.begin(open, 'REPEATABLE READ');
    if (from) await importSnapshot(session, open, from, []);
    const results = await open.client.query(
      [...opening, `SELECT pg_export_snapshot(), ${HORIZON}`],
      'export a snapshot',
    );
    const [id, horizon] = results.at(-1)!.rows[0] as [string, string];
    return { id, origin: from?.origin ?? id, horizon };
  } catch (error) {
    open.client.close();
    throw error;
  }
}

/** Puts the session in a transaction on the snapshot, unless it is in one. A read ends with `RELEASE_LOCKS`. */
export async function enterSnapshot(session: Session, open: OpenSession, snapshot: Snapshot): Promise<void> {
  if (open.snapshot === identityOf(snapshot)) return;
  await importSnapshot(session, open, snapshot, [SAVE_LOCKS]);
  open.snapshot = identityOf(snapshot);
}

async function importSnapshot(session: Session, open: OpenSession, snapshot: Snapshot, then: string[]) {
  const results = await open.client.query(
    [
      ...session.begin(open, 'REPEATABLE READ'),
      `SET TRANSACTION SNAPSHOT ${quoteText(snapshot.id)}`,
      ...then,
      `SELECT ${HORIZON}`,
    ],
    'import the shared snapshot',
  );
  // A server that has restarted gives the same ids to new exports.
  if (results.at(-1)!.rows[0]![0] !== snapshot.horizon) {
    throw new TransientError(
      `The shared snapshot no longer exists on ${open.client.server}, which has restarted.`,
    );
  }
}
