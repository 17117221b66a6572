import { OPERATION } from '../../../contracts/changes.js';
import { corruptError } from '../../../net/errors.js';
import type { RawRows } from '../../sql/result-buffer.js';
import type { PostgresTable } from '../spec.js';
import type { Mark } from './marks.js';
import { lsnAt } from './stream.js';

const [BEGIN, COMMIT, RELATION, TYPE, ORIGIN, INSERT, UPDATE, DELETE, TRUNCATE] = Buffer.from('BCRYOIUDT');
const [NEW_TUPLE, KEY_TUPLE, OLD_TUPLE] = Buffer.from('NKO');
export const [NULL_CELL, UNCHANGED_CELL, TEXT_CELL, BINARY_CELL] = Buffer.from('nutb');
const COMMIT_BYTES = 26;
const MOST_COLUMNS = 1600;
const POSTGRES_EPOCH_MICROS = 946_684_800_000_000;

/** One table's part in a read of the log. */
export class Follower {
  /** For each of the table's fields: its place in the log's rows, or -1 if they are from before it was added. */
  places: Int32Array | undefined;
  readonly keyFields: readonly number[];
  /** Its changes so far in the transaction at `seenIn`. */
  seen = 0;
  seenIn = -1;
  hasChanged = false;
  /** Why the log cannot explain the table. */
  recopy: string | undefined;
  /** Why the rows that follow cannot be read. It matters only if the table has to take one. */
  mismatch: string | undefined;

  constructor(
    readonly table: PostgresTable,
    readonly after: Mark,
  ) {
    this.keyFields = table.primaryKey.map((key) => table.fields.findIndex(({ name }) => name === key));
  }
}

/** Where the cells of a row are. Cell `c` has its tag at `tags[c]`, and ends at `tags[c + 1]`. */
export type Tuple = Int32Array;

export interface RowChange {
  operation: number;
  bytes: Buffer;
  view: DataView;
  /** For a delete, or an update that has the old key or the whole old row. */
  old: Tuple | undefined;
  new: Tuple | undefined;
}

interface Relation {
  readonly columnCount: number;
  readonly followers: readonly Follower[];
}

/** Follows pgoutput's messages, and hands each table the changes that it lacks. */
export class Walker {
  /** Where the current transaction commits. Undefined between transactions. */
  commitLsn: number | undefined;
  /** All that committed below this has been seen. */
  passedLsn = 0;
  committedAtMicros = 0;
  /** When the first change was made that some table lacks. */
  firstChangeAtMicros: number | undefined;
  private readonly relations = new Map<number, Relation>();
  private readonly byTable = new Map<number, Follower[]>();
  private readonly tuples = [new Int32Array(MOST_COLUMNS + 1), new Int32Array(MOST_COLUMNS + 1)] as const;

  constructor(
    followers: readonly Follower[],
    /** The change is valid only during the call. */
    private readonly onChange?: (follower: Follower, change: RowChange) => void,
  ) {
    for (const follower of followers) {
      const id = follower.table.spec.relationId!;
      this.byTable.set(id, [...(this.byTable.get(id) ?? []), follower]);
    }
  }

  walk({ bytes, view, starts, ends, count }: RawRows): void {
    const change: RowChange = { operation: 0, bytes, view, old: undefined, new: undefined };
    for (let message = 0; message < count; message++) {
      const [start, end] = [starts[message]!, ends[message]!];
      if (start === end) continue;
      const type = bytes[start];
      if (type === INSERT || type === UPDATE || type === DELETE) this.takeRow(change, start, end);
      else if (type === BEGIN) {
        this.commitLsn = lsnAt(view, start + 1);
        this.committedAtMicros =
          view.getInt32(start + 9) * 2 ** 32 + view.getUint32(start + 13) + POSTGRES_EPOCH_MICROS;
      } else if (type === COMMIT) {
        if (end - start !== COMMIT_BYTES || lsnAt(view, start + 2) !== this.commitLsn) throw damaged();
        this.passedLsn = lsnAt(view, start + 10);
        this.commitLsn = undefined;
      } else if (type === RELATION) this.takeRelation(new Fields(bytes.subarray(start + 1, end)));
      else if (type === TRUNCATE) this.takeTruncate(new Fields(bytes.subarray(start + 1, end)));
      else if (type !== TYPE && type !== ORIGIN) throw damaged();
    }
  }

  /** Whether the current transaction is one that the table lacks, and so changes it. */
  private touches(follower: Follower): boolean {
    if (this.commitLsn! < follower.after.lsn || follower.recopy !== undefined) return false;
    this.firstChangeAtMicros ??= this.committedAtMicros;
    return (follower.hasChanged = true);
  }

  private takeRow(change: RowChange, start: number, end: number): void {
    const { bytes, view } = change;
    const relation = end - start > 5 ? this.relations.get(view.getUint32(start + 1)) : undefined;
    if (!relation) throw damaged();
    if (relation.followers.length === 0) return;
    const type = bytes[start];
    let at = start + 5;
    change.operation =
      type === INSERT ? OPERATION.insert : type === UPDATE ? OPERATION.update : OPERATION.delete;
    change.old = change.new = undefined;
    if (type !== INSERT && (bytes[at] === KEY_TUPLE || bytes[at] === OLD_TUPLE))
      at = findCells(change, at + 1, end, relation.columnCount, (change.old = this.tuples[0]));
    if (type !== DELETE && at < end && bytes[at] === NEW_TUPLE)
      at = findCells(change, at + 1, end, relation.columnCount, (change.new = this.tuples[1]));
    if (at !== end || !(type === DELETE ? change.old : change.new)) throw damaged();

    for (const follower of relation.followers) {
      if (!this.touches(follower) || follower.table.whyNotFollowed) continue;
      if (follower.seenIn !== this.commitLsn) [follower.seenIn, follower.seen] = [this.commitLsn!, 0];
      if (++follower.seen <= (follower.after.taken ?? 0) && this.commitLsn === follower.after.lsn) continue;
      follower.recopy = follower.mismatch ?? missingValueOf(follower, change);
      if (follower.recopy === undefined) this.onChange?.(follower, change);
    }
  }

  private takeRelation(fields: Fields): void {
    const id = fields.uint32();
    fields.text();
    fields.text();
    fields.skip(1);
    const columnCount = fields.skip(2).readUInt16BE();
    if (columnCount > MOST_COLUMNS) throw damaged();
    const columns = Array.from({ length: columnCount }, () => ({
      isInIdentity: fields.skip(1)[0] === 1,
      name: fields.text(),
      typeId: fields.uint32(),
      modifier: fields.uint32() | 0,
    }));
    const followers = this.byTable.get(id) ?? [];
    this.relations.set(id, { columnCount, followers });
    for (const follower of followers) {
      const { fields: read, spec } = follower.table;
      const known = new Map(spec.log!.columns.map((column) => [column.name, column]));
      const places = Int32Array.from(read, ({ name }) => columns.findIndex((column) => column.name === name));
      const fits = read.every(({ name }, field) => {
        const [now, logged] = [known.get(name)!, columns[places[field]!]];
        if (logged) return logged.typeId === now.typeId && logged.modifier === now.modifier;
        // A new column is NULL in older rows, unless they have it under another name.
        return (
          now.id > follower.after.layout.columnCount && columns.every((column) => known.has(column.name))
        );
      });
      const hasKey = follower.keyFields.every((field) => columns[places[field]!]?.isInIdentity);
      follower.places = places;
      follower.mismatch = !fits
        ? 'its columns were changed'
        : hasKey
          ? undefined
          : 'its REPLICA IDENTITY lacked its primary key';
    }
  }

  private takeTruncate(fields: Fields): void {
    const count = fields.uint32();
    fields.skip(1);
    for (let place = 0; place < count; place++)
      for (const follower of this.byTable.get(fields.uint32()) ?? [])
        if (this.touches(follower)) follower.recopy = 'it was truncated';
  }
}

/** The log leaves out a long value that an update did not change, unless it has the whole old row. */
function missingValueOf(
  { places, table, keyFields }: Follower,
  { bytes, old, new: now }: RowChange,
): string | undefined {
  const has = (tuple: Tuple, place: number) =>
    bytes[tuple[place]!] === BINARY_CELL || bytes[tuple[place]!] === TEXT_CELL;
  // A partition's identity may differ from the one that its table has.
  if (old)
    for (const field of keyFields)
      if (!has(old, places![field]!)) return 'its REPLICA IDENTITY lacked its primary key';
  for (let field = 0; now && field < places!.length; field++) {
    const place = places![field]!;
    if (place < 0 || bytes[now[place]!] !== UNCHANGED_CELL || (old && has(old, place))) continue;
    return (
      `the log leaves out long values of ${table.fields[field]!.name} that an update does not change ` +
      `(to have them logged, run ALTER TABLE ${table.spec.log!.name} REPLICA IDENTITY FULL)`
    );
  }
  return undefined;
}

/** Fills `tuple`, and returns where it ends. */
function findCells(
  { bytes, view }: RowChange,
  start: number,
  end: number,
  columnCount: number,
  tuple: Tuple,
): number {
  if (start + 2 > end || view.getUint16(start) !== columnCount) throw damaged();
  let at = start + 2;
  for (let column = 0; column < columnCount; column++) {
    const tag = bytes[(tuple[column] = at)];
    if (tag === BINARY_CELL || tag === TEXT_CELL)
      at = at + 5 > end ? end + 1 : at + 5 + view.getUint32(at + 1);
    else if (tag === NULL_CELL || tag === UNCHANGED_CELL) at++;
    else throw damaged();
    if (at > end) throw damaged();
  }
  return (tuple[columnCount] = at);
}

const damaged = () => corruptError('a message of the log is malformed');

/** Reads a rare message from front to back. */
class Fields {
  constructor(private rest: Buffer) {}

  skip(sizeBytes: number): Buffer {
    if (sizeBytes < 0 || sizeBytes > this.rest.length) throw damaged();
    const taken = this.rest.subarray(0, sizeBytes);
    this.rest = this.rest.subarray(sizeBytes);
    return taken;
  }

  uint32(): number {
    return this.skip(4).readUInt32BE();
  }

  text(): string {
    const text = this.skip(this.rest.indexOf(0)).toString();
    this.skip(1);
    return text;
  }
}
