import type { DirtyCell } from '../../../columns/batch.js';
import { HELD_CHANGE_BYTES, OPERATION, type ChangeBatch } from '../../../contracts/changes.js';
import { HeldChanges } from '../../sql/held-changes.js';
import { setNull } from '../cells.js';
import type { Binding, Follower } from './follower.js';
import type { Image } from './table-map.js';
import { ColumnBuilder } from './values.js';

const KEPT_SHARE = 0.75;

class HeldTable {
  changes = new HeldChanges();
  readonly findings = { rowCount: 0, dirty: [] as DirtyCell[], column: 0, zeroDates: 0 };
  readonly builders: readonly ColumnBuilder[];
  /** What a row takes besides its text. */
  readonly rowBytes: number;
  capacity = 0;
  sizeBytes = 0;
  mostBytes = 0;

  constructor({ table }: Follower) {
    this.builders = table.spec.columns.map(
      (column, place) => new ColumnBuilder(column, place, this.findings),
    );
    this.rowBytes = this.builders.reduce((sum, { vector }) => sum + 1 + 4 * vector.width, 0);
  }

  clear(): void {
    this.changes = new HeldChanges();
    this.sizeBytes = 0;
    Object.assign(this.findings, { dirty: [], zeroDates: 0 });
    for (const { vector, text } of this.builders) vector.nullCount = text.length = 0;
  }
}

/** The changed rows of all tables, decoded as they come. */
export class HeldRows {
  sizeBytes = 0;
  private readonly tables = new Map<Follower, HeldTable>();

  get isFull(): boolean {
    return this.sizeBytes >= HELD_CHANGE_BYTES;
  }

  /** Of a deleted row it takes only the key, so that the other cells cannot make it dirty. */
  add(
    binding: Binding,
    operation: number,
    image: Image,
    bytes: Buffer,
    view: DataView,
    committedAtMicros: number,
  ): void {
    const { follower } = binding;
    let held = this.tables.get(follower);
    if (!held) this.tables.set(follower, (held = new HeldTable(follower)));
    const { changes, builders } = held;
    const places = operation === OPERATION.delete ? binding.keyOnlyPlaces : binding.places;
    const { starts, ends } = image;
    const row = changes.count;
    if (row === held.capacity) {
      held.capacity = Math.max(64, 2 * row);
      for (const { vector } of builders) vector.reserve(held.capacity);
    }
    let loggedBytes = 0;
    let sizeBytes = held.rowBytes;
    for (let field = 0; field < builders.length; field++) {
      const { vector, text, write } = builders[field]!;
      const place = places[field]!;
      const start = place < 0 ? -1 : starts[place]!;
      if (start < 0) {
        setNull(vector, row);
        continue;
      }
      vector.present[row] = 1;
      sizeBytes -= text.length;
      write(bytes, view, start, ends[place]!, row);
      sizeBytes += text.length;
      loggedBytes += ends[place]! - start;
    }
    changes.add(0, loggedBytes, operation, committedAtMicros);
    held.sizeBytes += sizeBytes;
    this.sizeBytes += sizeBytes;
  }

  /** Gives and forgets all that is held. */
  *take(): Generator<[Follower, ChangeBatch]> {
    for (const [follower, held] of this.tables) {
      const { changes, findings, builders } = held;
      const rowCount = (findings.rowCount = changes.count);
      if (rowCount > 0 && follower.recopy === undefined) {
        const columns = builders.map((builder) => builder.finish());
        yield [follower, changes.batchOf({ rowCount, columns, dirty: findings.dirty }, findings.zeroDates)];
      }
      // New memory sets off full garbage collections, so a table keeps its own for as long as it uses most of it.
      held.mostBytes = Math.max(held.mostBytes, held.sizeBytes);
      if (held.sizeBytes < held.mostBytes * KEPT_SHARE) this.tables.delete(follower);
      else held.clear();
    }
    this.sizeBytes = 0;
  }
}
