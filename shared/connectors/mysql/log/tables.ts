import { groupBy } from '../../../base/collections.js';
import { viewOf } from '../../../columns/bytes.js';
import { OPERATION } from '../../../contracts/changes.js';
import type { SourceName } from '../../../contracts/source.js';
import { PacketReader } from '../packets.js';
import type { Parent } from './definitions.js';
import { inflate, MOST_EVENT_BYTES } from './events.js';
import { type Binding, COLUMNS_CHANGED, type Follower } from './follower.js';
import type { HeldRows } from './held-rows.js';
import type { Position } from './marks.js';
import type { Statement } from './statements.js';
import { damaged, type Form, Image, readForms } from './table-map.js';

/** What the type of a rows event says of it. */
export interface RowsKind {
  readonly operation: number;
  readonly hasExtraHeader: boolean;
  readonly isCompressed: boolean;
  /** Its JSON cells may be only the differences. */
  readonly isPartial: boolean;
}

/** A table that is followed, or one whose changes cascade to it. */
interface Interest {
  readonly follower: Follower;
  readonly name: SourceName;
  readonly parent?: Parent;
}

interface TableMap {
  /** The event's body, by which its repeats are known. */
  readonly body: Buffer;
  readonly interests: readonly Interest[];
  readonly layout?: { readonly forms: readonly Form[]; readonly old: Image; readonly now: Image };
  readonly bindings: Map<Follower, Binding | undefined>;
}

/** A table id, and then flags. */
const [ID_BYTES, POST_HEADER_BYTES] = [6, 8];
const NO_FOREIGN_KEY_CHECKS = 2;
/** Servers give a table a new id whenever they open it again. */
const MOST_MAPS = 20_000;

export const TOO_LARGE = `the log has a change of over ${MOST_EVENT_BYTES / 2 ** 20} MiB`;
const PARTIAL = 'a session logged only a part of its rows, as with binlog_row_image=MINIMAL';
const NOT_ROWS = 'the log has a statement in place of its rows, as with binlog_format=STATEMENT or MIXED';

const foldedKeyOf = ({ schema, table }: SourceName) => `${schema}\0${table}`.toLowerCase();

/** Applies the events of transactions to the tables that lack them. */
export class Tables {
  committedAtMicros = 0;
  /** When the first change was made that some table lacks. */
  firstChangeAtMicros: number | undefined;
  /** Those that the current transaction has changed. */
  private touched: Follower[] = [];
  private readonly maps = new Map<number, TableMap>();
  private readonly interests: Map<string, Interest[]>;
  private unchangedViews: Follower[];

  constructor(
    private readonly followers: readonly Follower[],
    /** Where the current event ends. */
    private readonly position: Position,
    private readonly foldsNames: boolean,
    /** Without it, no value is decoded. */
    private readonly held?: HeldRows,
  ) {
    const interests = followers.flatMap((follower): Interest[] => [
      { follower, name: follower.table.spec.name! },
      ...follower.log.parents.map((parent) => ({ follower, name: parent, parent })),
    ]);
    this.interests = groupBy(interests, ({ name }) => foldedKeyOf(name));
    this.unchangedViews = followers.filter(({ log }) => log.changesWith === 'writes');
  }

  recopy(follower: Follower, reason: string): void {
    if (!follower.lacks(this.position)) return;
    this.firstChangeAtMicros ??= this.committedAtMicros;
    follower.recopy = reason;
  }

  recopyAll(reason: string): void {
    for (const follower of this.followers) this.recopy(follower, reason);
  }

  recopyTouched(reason: string): void {
    for (const follower of this.touched) this.recopy(follower, reason);
  }

  endTransaction(): void {
    while (this.touched.length > 0) this.touched.pop()!.seen = 0;
  }

  /** The outcome comes later, perhaps in another run. */
  prepare(xid: string): void {
    this.recopyTouched('an XA transaction changed it');
    for (const follower of this.followers) if (follower.lacks(this.position)) follower.otherXids.add(xid);
  }

  takeStatement(statement: Statement): void {
    switch (statement.kind) {
      case 'begin':
      case 'commit':
      case 'xa-end':
      case 'harmless':
        return;
      case 'write':
        return this.recopyAll(NOT_ROWS);
      case 'rollback':
      case 'rollback-to':
        return this.recopyTouched('the log has changes to it that may have been rolled back');
      case 'xa-commit':
      case 'xa-rollback':
        for (const follower of this.followers) {
          const isOther = !follower.lacks(this.position) || follower.otherXids.delete(statement.xid);
          if (!isOther && statement.kind === 'xa-commit')
            this.recopy(follower, 'an XA transaction may have changed it');
        }
        return this.changeViews();
      case 'drop-database':
        for (const interest of [...this.interests.values()].flat())
          if (interest.name.schema.toLowerCase() === statement.schema.toLowerCase())
            this.explain(interest, 'dropped');
        return this.changeViews();
      case 'change':
        for (const name of statement.names)
          for (const interest of this.interestsIn(name)) this.explain(interest, statement.what);
        return this.changeViews();
      case 'extend':
        for (const interest of this.interestsIn(statement.name)) {
          // New columns that move a parent's key show in the child's `rules`.
          const { follower, parent } = interest;
          if (parent || !follower.lacks(this.position)) continue;
          const losesKey = statement.droppedIndexes.some(
            (index) => index.toLowerCase() === follower.log.keyIndex,
          );
          if (losesKey || !statement.addedColumns.every((name) => follower.addColumn(name)))
            this.explain(interest, 'altered');
          for (const { bindings } of this.maps.values()) bindings.delete(follower);
        }
    }
  }

  takeMap(bytes: Buffer, view: DataView, start: number, end: number): void {
    const id = tableIdAt(view, start, end);
    const known = this.maps.get(id)?.body;
    let same = 0;
    if (known?.length === end - start)
      while (same < known.length && known[same] === bytes[start + same]) same++;
    if (same === end - start) return;

    const body = Buffer.from(bytes.subarray(start, end));
    const reader = new PacketReader(body, POST_HEADER_BYTES);
    const text = () =>
      reader
        .take(reader.take(1)[0]! + 1)
        .subarray(0, -1)
        .toString();
    const interests = this.interestsIn({ schema: text(), table: text() });
    const forms = interests.length > 0 ? readForms(reader) : undefined;
    const sizes = Int32Array.from(forms ?? [], ({ size }) => size);
    // A statement's maps all come before its rows, so only the oldest is sure to be done with.
    this.maps.delete(id);
    if (this.maps.size >= MOST_MAPS) this.maps.delete(this.maps.keys().next().value!);
    const layout = forms && { forms, old: new Image(sizes), now: new Image(sizes) };
    this.maps.set(id, { body, interests, layout, bindings: new Map() });
  }

  takeRows(kind: RowsKind, bytes: Buffer, view: DataView, start: number, end: number, isCut: boolean): void {
    const map = this.maps.get(tableIdAt(view, start, end));
    let at = start + POST_HEADER_BYTES;
    if (kind.hasExtraHeader) at += view.getUint16(at, true);
    const columnCount = bytes[at] === 0xfc ? view.getUint16(at + 1, true) : bytes[at]!;
    at += bytes[at] === 0xfc ? 3 : 1;
    // A statement that changed nothing may end with an empty event for no table.
    if (!map && !(columnCount === 0 && at <= end)) throw damaged();
    if (this.unchangedViews.length > 0) this.changeViews();
    if (!map || map.interests.length === 0) return;

    const { operation } = kind;
    const { layout } = map;
    let isWhole = !kind.isPartial;
    for (
      let images = operation === OPERATION.update ? 2 : 1;
      images > 0;
      images--, at += (columnCount + 7) >> 3
    )
      isWhole &&= areAllSet(bytes, at, columnCount);
    if (at > end || (layout && layout.forms.length !== columnCount)) throw damaged();
    const cascades = (bytes[start + ID_BYTES]! & NO_FOREIGN_KEY_CHECKS) === 0;
    let fault = !isWhole ? PARTIAL : isCut ? TOO_LARGE : layout ? undefined : COLUMNS_CHANGED;
    let isPacked = kind.isCompressed;

    for (const { follower, parent } of map.interests) {
      if (!follower.lacks(this.position) || (parent && !cascades)) continue;
      const comparesKeys =
        operation === OPERATION.update && parent !== undefined && parent.onUpdateOf.length > 0;
      if (isPacked && !fault && (comparesKeys || !parent)) {
        const rows = inflate(bytes.subarray(at, end));
        if (rows) [bytes, view, at, end, isPacked] = [rows, viewOf(rows), 0, rows.length, false];
        else fault = TOO_LARGE;
      }
      if (parent) {
        const mayCascade = comparesKeys
          ? fault !== undefined || hasNewKey(layout!, parent.onUpdateOf, bytes, at, end)
          : operation === OPERATION.delete && parent.onDelete;
        if (mayCascade)
          this.recopy(
            follower,
            `a change to ${parent.schema}.${parent.table} may have cascaded to it, which the log does not show`,
          );
        continue;
      }
      this.firstChangeAtMicros ??= this.committedAtMicros;
      follower.hasChanged = true;
      if (follower.table.whyNotFollowed) {
        // The rows of an XA transaction show only once it commits, which may be after the next copy.
        if (!this.touched.includes(follower)) this.touched.push(follower);
        continue;
      }
      if (!fault && !map.bindings.has(follower)) map.bindings.set(follower, follower.bind(layout!.forms));
      const binding = map.bindings.get(follower);
      if (fault || !binding) this.recopy(follower, fault ?? COLUMNS_CHANGED);
      else if (this.held) this.hold(binding, layout!, operation, bytes, view, at, end);
      else if (follower.seen++ === 0) this.touched.push(follower);
    }
  }

  private hold(
    binding: Binding,
    { old, now }: NonNullable<TableMap['layout']>,
    operation: number,
    bytes: Buffer,
    view: DataView,
    at: number,
    end: number,
  ): void {
    const { follower, keyPlaces } = binding;
    const { committedAtMicros } = this;
    const held = this.held!;
    while (at < end) {
      if (operation === OPERATION.update) at = old.find(bytes, at, end);
      at = now.find(bytes, at, end);
      if (follower.seen++ === 0) this.touched.push(follower);
      if (follower.toSkip > 0) {
        follower.toSkip--;
        continue;
      }
      const isMoved = operation === OPERATION.update && old.differs(now, bytes, keyPlaces);
      if (isMoved) held.add(binding, OPERATION.delete, old, bytes, view, committedAtMicros);
      held.add(binding, isMoved ? OPERATION.insert : operation, now, bytes, view, committedAtMicros);
    }
  }

  private interestsIn(name: SourceName): Interest[] {
    const isSame = ({ name: own }: Interest) =>
      this.foldsNames || (own.schema === name.schema && own.table === name.table);
    return this.interests.get(foldedKeyOf(name))?.filter(isSame) ?? [];
  }

  private explain({ follower, parent }: Interest, what: string): void {
    this.recopy(
      follower,
      `${parent ? `${parent.schema}.${parent.table}, whose changes cascade to it,` : 'it'} was ${what}`,
    );
  }

  private changeViews(): void {
    for (const view of this.unchangedViews) view.hasChanged = view.lacks(this.position);
    this.unchangedViews = this.unchangedViews.filter(({ hasChanged, recopy }) => !hasChanged && !recopy);
  }
}

function tableIdAt(view: DataView, start: number, end: number): number {
  if (start + POST_HEADER_BYTES >= end) throw damaged();
  return view.getUint32(start, true) + view.getUint16(start + 4, true) * 2 ** 32;
}

function areAllSet(bytes: Buffer, start: number, bitCount: number): boolean {
  let at = start;
  for (; bitCount >= 8; bitCount -= 8) if (bytes[at++] !== 0xff) return false;
  return (~bytes[at]! & ((1 << bitCount) - 1)) === 0;
}

function hasNewKey(
  { forms, old, now }: NonNullable<TableMap['layout']>,
  key: readonly number[],
  bytes: Buffer,
  at: number,
  end: number,
): boolean {
  if (key.some((place) => place >= forms.length)) return true;
  while (at < end) {
    at = now.find(bytes, old.find(bytes, at, end), end);
    if (old.differs(now, bytes, key)) return true;
  }
  return false;
}
