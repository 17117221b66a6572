import { OPERATION } from '../../../contracts/changes.js';
import { PacketReader } from '../packets.js';
import {
  BODY_AT,
  CHECKSUM_BYTES,
  type Events,
  FLAGS_AT,
  hasRightChecksum,
  inflate,
  KEPT_START_BYTES,
  MOST_EVENT_BYTES,
  POSITION_AT,
  promisesChecksums,
  SIZE_AT,
  TYPE_AT,
  unpackTransaction,
  wrongChecksum,
} from './events.js';
import type { Follower } from './follower.js';
import type { HeldRows } from './held-rows.js';
import { compare, parseFileName, type Position } from './marks.js';
import { classify } from './statements.js';
import { damaged } from './table-map.js';
import { type RowsKind, Tables, TOO_LARGE } from './tables.js';

const [QUERY, ROTATE, FORMAT, XID, LOAD_DATA, TABLE_MAP, INCIDENT, XA_PREPARE, PAYLOAD] = [
  2, 4, 15, 16, 18, 19, 26, 38, 40,
];
const [GTID, ANONYMOUS_GTID, TAGGED_GTID, MARIADB_GTID, COMPRESSED_QUERY, PARTIAL_UPDATE] = [
  33, 34, 42, 162, 165, 39,
];
/** They are in no file, and so have no position of their own. */
const [HEARTBEAT, NEW_HEARTBEAT] = [27, 41];
/** A server's stop, what goes with a statement, comments, lists of GTIDs, and the notes of clusters and of encryption. */
const CHANGES_NOTHING = new Set([3, 5, 9, 11, 13, 14, 17, 28, 29, 35, 36, 37, 160, 161, 163, 164]);
const [IS_ARTIFICIAL, IS_IGNORABLE] = [0x20, 0x80];
const IS_LONE_STATEMENT = 1;
export const FIRST_OFFSET = 4;

const ROWS_KINDS = Array<RowsKind | undefined>(256).fill(undefined);
for (const first of [23, 30, 166, 169]) {
  for (const [place, operation] of [OPERATION.insert, OPERATION.update, OPERATION.delete].entries())
    ROWS_KINDS[first + place] = {
      operation,
      hasExtraHeader: first === 30 || first === 169,
      isCompressed: first > 160,
      isPartial: false,
    };
}
ROWS_KINDS[PARTIAL_UPDATE] = { ...ROWS_KINDS[31]!, isPartial: true };

export const LOG_WAS_RESET = 'the binary log was reset, or the server was restored or replaced';

/** Follows the events of a log up to a position: checks them, and keeps track of files and transactions. */
export class Walker {
  readonly tables: Tables;
  /** The end of the last whole transaction. `begunAt` is -1 until the server has described the file. */
  readonly passed = { file: 0, offset: 0, begunAt: -1 };
  transactionCount = 0;
  /** Set if the stream began in a file that is not the one that the marks are from, and so cannot go on. */
  isLost = false;
  private readonly position = { file: 0, offset: 0 };
  private hasChecksums = true;
  /** `lone`: the next statement is all of the transaction, unless it is BEGIN. */
  private state: 'between' | 'lone' | 'open' = 'between';
  private xid = '';
  private payload: Buffer | undefined;

  constructor(
    private readonly followers: readonly Follower[],
    private readonly to: Position,
    foldsNames: boolean,
    private readonly held?: HeldRows,
  ) {
    this.tables = new Tables(followers, this.position, foldsNames, held);
  }

  get isDone(): boolean {
    return this.passed.begunAt >= 0 && compare(this.passed, this.to) >= 0;
  }

  /** Call it before each stream. */
  startAt({ file, offset }: Position): void {
    this.abandon();
    Object.assign(this.position, { file, offset });
    Object.assign(this.passed, { file, offset, begunAt: -1 });
    [this.hasChecksums, this.isLost, this.state] = [true, false, 'between'];
  }

  /** Pauses whenever the held rows are to be handed over. */
  async *walk(events: Events, isPacked = false): AsyncGenerator<void> {
    for (let next = 0; next < events.count && !this.isDone && !this.isLost;) {
      next = this.takeSome(events, next, isPacked);
      const { payload } = this;
      this.payload = undefined;
      if (payload) {
        const zstd = await (await import('../../../formats/parquet/codecs.js')).loadCodec('zstd');
        for (const inner of unpackTransaction(payload, zstd)) yield* this.walk(inner, true);
      }
      if (this.held?.isFull) yield;
    }
  }

  private takeSome({ bytes, view, starts, ends, count }: Events, next: number, isPacked: boolean): number {
    try {
      do this.take(bytes, view, starts[next]!, ends[next]!, isPacked);
      while (++next < count && !this.payload && !this.held?.isFull && !this.isDone && !this.isLost);
      return next;
    } catch (error) {
      throw error instanceof RangeError ? damaged() : error;
    }
  }

  private take(bytes: Buffer, view: DataView, start: number, end: number, isPacked: boolean): void {
    if (end - start < BODY_AT) throw damaged();
    const type = bytes[start + TYPE_AT]!;
    const size = view.getUint32(start + SIZE_AT, true);
    const isCut = size >= MOST_EVENT_BYTES && end - start === KEPT_START_BYTES;
    if (size !== end - start && !isCut) throw damaged();
    if (!isPacked) {
      if (type === FORMAT) this.hasChecksums = promisesChecksums(bytes.subarray(start, end));
      if (this.hasChecksums && !isCut && !hasRightChecksum(bytes, view, start, (end -= CHECKSUM_BYTES)))
        throw wrongChecksum();
      const logged = view.getUint32(start + POSITION_AT, true);
      if (type === FORMAT) return this.takeFormat(view.getUint32(start, true), logged);
      if (type === ROTATE) return this.takeRotate(bytes.toString('utf8', start + BODY_AT + 8, end));
      if (bytes[start + FLAGS_AT]! & IS_ARTIFICIAL || type === HEARTBEAT || type === NEW_HEARTBEAT) return;
      // Positions wrap at 4 GiB. MariaDB leaves some events out, and from 11.4 gives others no position.
      this.position.offset += logged === 0 ? size : (logged - this.position.offset) >>> 0;
    }

    const { tables } = this;
    const body = start + BODY_AT;
    const rowsKind = ROWS_KINDS[type];
    if (rowsKind) return tables.takeRows(rowsKind, bytes, view, body, end, isCut);
    switch (type) {
      case TABLE_MAP:
        this.state = 'open';
        return tables.takeMap(bytes, view, body, end);
      case XID:
        return this.pass();
      case MARIADB_GTID:
        return this.begin(
          bytes[body + 12]! & IS_LONE_STATEMENT ? 'lone' : 'open',
          view.getUint32(start, true) * 1e6,
        );
      case GTID:
      case ANONYMOUS_GTID:
      case TAGGED_GTID:
        return this.begin(
          'lone',
          type === TAGGED_GTID || end < body + 49
            ? view.getUint32(start, true) * 1e6
            : commitMicrosAt(view, body + 42),
        );
      case QUERY:
      case COMPRESSED_QUERY:
        return this.takeQuery(bytes, view, body, end, type === COMPRESSED_QUERY, isCut);
      case XA_PREPARE:
        // With its first byte set, it is a commit in one phase.
        if (bytes[body] === 0) tables.prepare(this.xid);
        return this.pass();
      case PAYLOAD:
        if (isPacked) throw damaged();
        if (!isCut) return void (this.payload = bytes.subarray(body, end));
        tables.recopyAll(TOO_LARGE);
        return this.pass();
      case LOAD_DATA:
        tables.takeStatement({ kind: 'write' });
        break;
      case INCIDENT:
        tables.recopyAll('the server noted in its log that changes are missing from it');
        break;
      default:
        if (CHANGES_NOTHING.has(type) || bytes[start + FLAGS_AT]! & IS_IGNORABLE)
          return this.state === 'between' ? this.pass() : undefined;
        tables.recopyAll(`the log has an event of the unknown type ${type}`);
    }
    if (this.state !== 'open') this.pass();
  }

  private begin(state: 'lone' | 'open', committedAtMicros: number): void {
    this.abandon();
    this.state = state;
    this.transactionCount++;
    this.tables.committedAtMicros = committedAtMicros;
  }

  private abandon(): void {
    if (this.state === 'between') return;
    this.tables.recopyTouched('the log has a transaction with no end');
    this.tables.endTransaction();
  }

  private pass(): void {
    this.state = 'between';
    this.tables.endTransaction();
    this.passed.file = this.position.file;
    this.passed.offset = this.position.offset;
  }

  private takeRotate(name: string): void {
    const { file } = parseFileName(name);
    if (file === this.position.file) return;
    if (!(file > this.position.file)) throw damaged();
    this.abandon();
    // A file that is missing from the middle of the log is passed over in silence.
    const gapEnd = { file, offset: 0 };
    for (const follower of this.followers)
      if (file > this.position.file + 1 && follower.lacks(gapEnd))
        follower.recopy = 'a file of the binary log is missing';
    Object.assign(this.position, { file, offset: FIRST_OFFSET });
  }

  /** It starts each file, and is sent with no position to a stream that starts further on. */
  private takeFormat(begunAt: number, logged: number): void {
    const { position, passed } = this;
    for (const follower of this.followers) {
      if (follower.after.file !== position.file || follower.after.begunAt === begunAt) continue;
      this.isLost ||= passed.begunAt < 0 && follower.recopy === undefined;
      follower.recopy ??= LOG_WAS_RESET;
    }
    position.offset = Math.max(position.offset, logged);
    passed.begunAt = begunAt;
    this.pass();
  }

  private takeQuery(
    bytes: Buffer,
    view: DataView,
    body: number,
    end: number,
    isCompressed: boolean,
    isCut: boolean,
  ): void {
    const settings = body + 13;
    const schemaAt = settings + view.getUint16(body + 11, true);
    const sqlAt = schemaAt + bytes[body + 8]! + 1;
    if (sqlAt > end) throw damaged();
    if (end - sqlAt === 5 && view.getUint32(sqlAt) === BEGI && bytes[sqlAt + 4] === N)
      return void (this.state = 'open');
    const sql = isCut
      ? undefined
      : isCompressed
        ? inflate(bytes.subarray(sqlAt, end))
        : bytes.subarray(sqlAt, end);
    const statement = sql
      ? classify(
          sql.toString(),
          bytes.toString('utf8', schemaAt, sqlAt - 1),
          hasEscapes(bytes.subarray(settings, schemaAt)),
        )
      : ({ kind: 'write' } as const);
    this.tables.takeStatement(statement);
    if (statement.kind === 'xa-end') this.xid = statement.xid;
    if (statement.kind === 'begin') this.state = 'open';
    else if (
      this.state !== 'open' ||
      ['commit', 'rollback', 'xa-commit', 'xa-rollback'].includes(statement.kind)
    )
      this.pass();
  }
}

const [BEGI, N] = [Buffer.from('BEGI').readUInt32BE(), 'N'.charCodeAt(0)];

/** 55 bits, and then a flag. */
function commitMicrosAt(view: DataView, at: number): number {
  return view.getUint32(at, true) + ((view.getUint32(at + 3, true) >>> 8) & 0x7fffff) * 2 ** 32;
}

const [FLAGS_SETTING, SQL_MODE_SETTING, NO_BACKSLASH_ESCAPES] = [0, 1, 1 << 20];

/** The session's settings come in the order of their codes. */
function hasEscapes(settings: Buffer): boolean {
  const reader = new PacketReader(settings, settings[0] === FLAGS_SETTING ? 5 : 0);
  return (
    settings[reader.at] !== SQL_MODE_SETTING || (reader.take(9).readUInt32LE(1) & NO_BACKSLASH_ESCAPES) === 0
  );
}
