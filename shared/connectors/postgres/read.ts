import type { FieldDef } from 'pg';
import { SailfanError } from '../../base/errors.js';
import type { Reader } from '../../contracts/job.js';
import type { ReadOptions, SourceBatch } from '../../contracts/source.js';
import { unlessAborted } from '../../net/abort.js';
import type { Key, KeyRange } from '../sql/key-range.js';
import { columnChangedError, rowTooLargeError } from '../sql/read-errors.js';
import { RawRows, ResultBuffer } from '../sql/result-buffer.js';
import type { Client } from './client.js';
import { CopyFramer } from './copy-framer.js';
import { RowDecoder } from './row-decoder.js';
import { RELEASE_LOCKS, type OpenSession, type Session } from './session.js';
import { enterSnapshot, type Snapshot } from './snapshot.js';
import { columnSql, selectionsOf, type PostgresTable, type Selection } from './spec.js';
import { movedStorageSql } from './storage.js';
import { OID, type TypeRef } from './types.js';
import { wireColumnsOf, type WireColumn } from './wire-columns.js';

/** With these, a plain scan gives rows in the order of their places on disk. */
const IN_PAGE_ORDER = [
  'SET LOCAL synchronize_seqscans = off',
  'SET LOCAL max_parallel_workers_per_gather = 0',
];
const FIRST_USER_TYPE_ID = 16_384;

export function copySql(wire: readonly WireColumn[], selection: Selection): string {
  return `COPY (SELECT ${wire.map(({ sql }) => sql).join(', ')} ${selection.sql}) TO STDOUT (FORMAT binary)`;
}

/** Reads splits through one session, one at a time. */
export class SplitReader {
  private rows?: RawRows;

  constructor(
    private readonly session: Session,
    private readonly reader: Reader,
  ) {}

  async *read(table: PostgresTable, range: KeyRange, options: ReadOptions): AsyncGenerator<SourceBatch> {
    const { signal } = options;
    const { key } = table.spec;
    const snapshot = options.snapshot as Snapshot | undefined;
    const wire = wireColumnsOf(table);
    const after = (options.cursor as Key | undefined) ?? range.after;

    for (const selection of selectionsOf(table.spec, { ...range, after })) {
      let isComplete = false;
      try {
        signal.throwIfAborted();
        const open = await unlessAborted(this.prepare(table, selection, snapshot), signal);
        const decoder = new RowDecoder(wire, open.isTextUnchecked);
        const statements = [copySql(wire, selection), snapshot ? RELEASE_LOCKS : 'ROLLBACK'];
        const result = this.startCopy(open.client, statements, table, wire.length, decoder, signal);
        // A row's place on disk means nothing to a later snapshot.
        const hasCursors = selection.isOrdered && (key!.kind !== 'pages' || snapshot !== undefined);

        for await (const rows of result.batches()) {
          // The next batch may begin with the last key of this one, so no cursor can follow that key yet.
          const settled = !hasCursors
            ? 0
            : key!.kind === 'repeating'
              ? decoder.startOfLastKey(rows)
              : rows.count;
          if (settled > 0) yield batchOf(decoder, rows, 0, settled, true);
          if (settled < rows.count) yield batchOf(decoder, rows, settled, rows.count, false);
        }
        isComplete = true;
      } finally {
        // The rest of a result can be skipped only by ending its connection.
        if (!isComplete) this.session.disconnect();
      }
    }
  }

  /** Starts the transaction, locks what will be read, and checks that it is still as it was described. */
  private async prepare(
    table: PostgresTable,
    selection: Selection,
    snapshot?: Snapshot,
  ): Promise<OpenSession> {
    const { session } = this;
    const { spec, label } = table;
    const open = await session.open();
    if (snapshot) await enterSnapshot(session, open, snapshot);
    const columns = [...spec.columns, ...(spec.key?.columns ?? [])].filter(
      ({ name }, place) =>
        place < spec.columns.length || !spec.columns.some((column) => column.name === name),
    );
    const opening = [
      // Without a shared snapshot, COPY takes its own after the lock, and so after any rewrite.
      ...(snapshot ? [] : session.begin(open, 'READ COMMITTED')),
      ...(spec.key?.kind === 'pages' ? IN_PAGE_ORDER : []),
    ];
    const lock = `SELECT ${columns.map(({ name }) => columnSql(spec, name)).join(', ')} ${selection.sql} LIMIT 0`;
    const results = await open.client.query(
      [...opening, lock, ...(snapshot ? [movedStorageSql(spec)] : [])],
      `read ${label}`,
    );

    const [locked, moved] = results.slice(opening.length);
    const changed = columns.find(({ base }, place) => !isSameType(base, locked!.fields[place]!));
    if (changed) throw columnChangedError(label, changed.name);
    if (moved?.rows.length) {
      throw new SailfanError(
        `${label} cannot be read from the run's snapshot: ${moved.rows[0]![0]} was truncated, rewritten, ` +
          'renamed, attached or detached after the run was planned. Start a new run.',
      );
    }
    return open;
  }

  private startCopy(
    client: Client,
    statements: readonly string[],
    { label }: PostgresTable,
    columnCount: number,
    decoder: RowDecoder,
    signal: AbortSignal,
  ): ResultBuffer {
    const diversion = client.divert(statements, `read ${label}`, (chunk) => result.push(chunk));
    const framer = new CopyFramer({
      columnCount,
      onMessage: diversion.passOn,
      onEnd(rest) {
        diversion.giveBack();
        diversion.passOn(rest);
      },
      tooLarge: (front) => rowTooLargeError(label, decoder.identify(front), this.reader.rules),
    });
    const result = new ResultBuffer({
      rows: (this.rows ??= new RawRows()),
      frame: (rows) => framer.frame(rows),
      socket: client.socket,
      server: client.server,
      timeoutSeconds: this.reader.timeoutSeconds,
      signal,
    });
    diversion.answer.catch((error: unknown) => result.fail(error));
    return result;
  }
}

function batchOf(
  decoder: RowDecoder,
  rows: RawRows,
  first: number,
  end: number,
  hasCursor: boolean,
): SourceBatch {
  const batch = decoder.decode(rows, first, end);
  const cursor = hasCursor ? decoder.keyOf(batch.rowCount - 1) : undefined;
  return { ...batch, sizeBytes: rows.ends[end - 1]! - rows.starts[first]!, zeroDates: 0, cursor };
}

function isSameType(planned: TypeRef, { dataTypeID, dataTypeModifier }: FieldDef): boolean {
  // Users' types have other ids on a logical replica, and the server casts each of them to a built-in one.
  if (planned.id >= FIRST_USER_TYPE_ID) return dataTypeID >= FIRST_USER_TYPE_ID;
  const hasDigits = planned.id === OID.numeric || planned.id === OID.numericArray;
  return planned.id === dataTypeID && (!hasDigits || planned.modifier === dataTypeModifier);
}
