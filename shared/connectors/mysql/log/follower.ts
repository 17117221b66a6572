import type { Column } from '../columns.js';
import type { MysqlTable } from '../spec.js';
import type { LogSpec } from './layout.js';
import { compare, type Mark, type Position } from './marks.js';
import type { Form } from './table-map.js';
import { argumentsOf, loggedTypeOf, TYPE } from './types.js';

export const COLUMNS_CHANGED = 'its columns, its primary key or its cascading foreign keys were changed';

/** Where a table's fields are in the rows of one table map. */
export interface Binding {
  readonly follower: Follower;
  /** -1 for a field that was added later. */
  readonly places: Int32Array;
  /** The same, with -1 for all but the key. */
  readonly keyOnlyPlaces: Int32Array;
  readonly keyPlaces: readonly number[];
}

/** One table's part in a read of the log. */
export class Follower {
  readonly log: LogSpec;
  hasChanged = false;
  /** Why the log cannot explain the table. */
  recopy: string | undefined;
  /** How many more of its changes to pass over, since it has them. */
  toSkip: number;
  /** Its changes so far in the current transaction. */
  seen = 0;
  readonly otherXids: Set<string>;
  /** The signatures of the columns that it has at this point of the log. */
  private readonly present: Set<string>;

  constructor(
    readonly table: MysqlTable,
    readonly after: Mark,
  ) {
    this.log = table.spec.log!;
    this.toSkip = after.taken ?? 0;
    this.otherXids = new Set(after.otherXids);
    this.present = new Set(after.columns);
    if (after.rules !== this.log.rules || this.columns.join() !== after.columns.join())
      this.recopy = COLUMNS_CHANGED;
  }

  get hasAllColumns(): boolean {
    return this.present.size === this.log.columns.length;
  }

  private get columns(): string[] {
    return this.log.columns.flatMap(([, signature]) => (this.present.has(signature) ? signature : []));
  }

  /** Whether the event that ends here is new to the table, and can still matter. */
  lacks(position: Position): boolean {
    return this.recopy === undefined && compare(position, this.after) > 0;
  }

  /** False if the table no longer has such a column. */
  addColumn(name: string): boolean {
    const column = this.log.columns.find(([own]) => own === name.toLowerCase());
    if (column) this.present.add(column[1]);
    return column !== undefined;
  }

  /** Its mark, once the log has been followed up to the end of a transaction at `passed`, and perhaps beyond. */
  markAt(passed: Position & { readonly begunAt: number }): Mark {
    if (compare(passed, this.after) < 0) return this.after;
    const taken = this.seen + this.toSkip || undefined;
    const otherXids = this.otherXids.size > 0 ? [...this.otherXids] : undefined;
    return { ...this.after, ...passed, columns: this.columns, taken, otherXids };
  }

  /** Undefined if the log's rows do not have the columns that the table should have at this point. */
  bind(forms: readonly Form[]): Binding | undefined {
    const { spec, primaryKey } = this.table;
    const names = this.log.columns.flatMap(([name, signature]) => (this.present.has(signature) ? name : []));
    const hidden = forms.slice(names.length);
    if (forms.length < names.length || hidden.length > this.log.hiddenCount) return undefined;
    const places = Int32Array.from(spec.columns, ({ name }) => names.indexOf(name.toLowerCase()));
    const keyOnlyPlaces = places.map((place, field) =>
      primaryKey.includes(spec.columns[field]!.name) ? place : -1,
    );
    const keyPlaces = [...keyOnlyPlaces].filter((place) => place >= 0);
    const fits =
      keyPlaces.length === primaryKey.length &&
      hidden.every(({ type }) => type === TYPE.bigint) &&
      spec.columns.every((column, field) => places[field]! < 0 || hasForm(column, forms[places[field]!]!));
    return fits ? { follower: this, places, keyOnlyPlaces, keyPlaces } : undefined;
  }
}

function hasForm(column: Column, { type, details }: Form): boolean {
  const declared = argumentsOf(column);
  return type === loggedTypeOf(column) && details.every((detail, place) => detail === (declared[place] ?? 0));
}
