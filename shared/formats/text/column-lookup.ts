import { isMisspelling } from '../../base/nearest.js';
import type { MissingKey } from '../../columns/batch.js';
import { type Cells, hasAt } from './cells.js';

/** Records can have keys without end, such as ids. So many are compared with the missing columns' names. */
const MAX_UNREAD_KEYS = 1000;

/** As a row of NULLs, such a record would lose all of its values. */
export const NO_COLUMN =
  'no key of the record is among the columns: check their names, and that they are not nested';

/** Names compare equal under this if they differ only in letter case, or in how accents are encoded. */
export function foldName(name: string): string {
  return name.normalize('NFC').toLowerCase();
}

/** Gives the values of a record's keys to the columns of those names, with no string made of an ASCII key. */
export class ColumnLookup {
  private readonly names: Buffer[];
  private readonly byHash = new Map<number, number[]>();
  private readonly folded: Buffer[];
  private readonly byFoldedName: Map<string, number>;
  /** Records tend to have their keys in one order, so each column remembers which one followed it. */
  private readonly follower: Int32Array;
  private last: number;
  /** The columns whose key has not been met, if the format requires keys. */
  private readonly missing: Map<number, { column: string; similarKey?: string }>;
  private readonly unreadHashes = new Set<number>();

  constructor(
    names: readonly string[],
    private readonly format: { readonly ignoresCase: boolean; readonly requiresKeys?: boolean },
  ) {
    this.missing = new Map(format.requiresKeys ? names.map((column, index) => [index, { column }]) : []);
    this.names = names.map((name) => Buffer.from(name));
    this.folded = names.map((name) => Buffer.from(foldName(name)));
    this.byFoldedName = new Map(names.map((name, column) => [foldName(name), column]));
    this.names.forEach((name, column) => {
      const hash = hashOf(name, 0, name.length);
      this.byHash.set(hash, [...(this.byHash.get(hash) ?? []), column]);
    });
    this.follower = new Int32Array(names.length + 1).fill(names.length);
    this.last = names.length;
  }

  beginRecord(): void {
    this.last = this.names.length;
  }

  /** The column that takes this key's value, or -1. The exact name wins over one in another letter case. */
  find(bytes: Buffer, start: number, end: number, cells: Cells): number {
    if (this.isExactly(this.likely, bytes, start, end)) return this.takeLikely();

    const hash = hashOf(bytes, start, end);
    const column = this.lookUp(bytes, start, end, hash, cells);
    if (this.missing.size === 0) return column;
    if (column >= 0) this.missing.delete(column);
    else if (this.unreadHashes.size < MAX_UNREAD_KEYS && !this.unreadHashes.has(hash)) {
      this.unreadHashes.add(hash);
      const key = bytes.toString('utf8', start, end);
      for (const each of this.missing.values()) if (isMisspelling(each.column, key)) each.similarKey ??= key;
    }
    return column;
  }

  missingKeys(): MissingKey[] {
    return [...this.missing.values()].map((each) => ({ ...each, hasUnreadKeys: this.unreadHashes.size > 0 }));
  }

  private lookUp(bytes: Buffer, start: number, end: number, hash: number, cells: Cells): number {
    let other = -1;
    for (const column of this.byHash.get(hash) ?? NONE) {
      if (this.isExactly(column, bytes, start, end)) return (this.last = this.follower[this.last] = column);
      if (isInLowerCase(bytes, start, end, this.folded[column]!)) other = column;
    }
    if (!this.format.ignoresCase) return -1;
    if (other < 0 && hash < 0)
      other = this.byFoldedName.get(foldName(bytes.toString('utf8', start, end))) ?? -1;
    return other >= 0 && cells.has(other) ? -1 : other;
  }

  /** The column whose key came next in the last record, or the number of columns if none did. */
  get likely(): number {
    return this.follower[this.last]!;
  }

  /** Tells it that the key was that column's. */
  takeLikely(): number {
    return (this.last = this.likely);
  }

  private isExactly(column: number, bytes: Buffer, start: number, end: number): boolean {
    const name = this.names[column];
    return name?.length === end - start && hasAt(bytes, start, end, name);
  }
}

const NONE: readonly number[] = [];

/** The same in any ASCII letter case, and negative for a name that is not all ASCII. */
function hashOf(bytes: Buffer, start: number, end: number): number {
  let hash = 0;
  let bits = 0;
  for (let at = start; at < end; at++) {
    bits |= bytes[at]!;
    hash = (Math.imul(hash, 31) + (bytes[at]! | 0x20)) & 0xfffffff;
  }
  return bits < 0x80 ? hash : ~hash;
}

function isInLowerCase(bytes: Buffer, start: number, end: number, wanted: Buffer): boolean {
  if (wanted.length !== end - start) return false;
  for (let index = 0; index < wanted.length; index++) {
    const byte = bytes[start + index]!;
    if ((byte >= 0x41 && byte <= 0x5a ? byte | 0x20 : byte) !== wanted[index]) return false;
  }
  return true;
}
