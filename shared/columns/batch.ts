import type { Vector } from './vector.js';

/** A value that could not be parsed, converted or fitted. Its vector holds NULL in its place. */
export interface DirtyCell {
  readonly row: number;
  readonly column: number;
  /** The same words for every cell with this fault, and never a part of the value: reports group by it. */
  readonly reason: string;
  /** The value as the source gave it, as text (hex where it is not text). It goes to quarantine alone. */
  readonly value: string | null;
  /** Set for a sound value that its type in the lake lacks, such as `infinity`: what a conversion to string gives. */
  readonly text?: string;
  /** The value is a malformed record, so it may hold what any column would. */
  readonly isWholeRecord?: true;
}

/** A column whose key none of some JSON or key=value records has. */
export interface MissingKey {
  readonly column: string;
  /** Whether the records have a key that no column takes. If not, the column's NULLs hide nothing. */
  readonly hasUnreadKeys: boolean;
  /** One of those keys that is spelled almost like the column. */
  readonly similarKey?: string;
}

/** Some rows, column by column. Whoever made it reuses its memory for the next one, so copy what you keep. */
export interface Batch {
  readonly rowCount: number;
  readonly columns: readonly Vector[];
  /** In any order; a row may have several. */
  readonly dirty: readonly DirtyCell[];
  /** Of these rows and those that the same reader gave before. */
  readonly missingKeys?: readonly MissingKey[];
  /** Where a row came from, such as a file and a line, for quarantine to show with its key. */
  readonly placeOf?: (row: number) => Record<string, string>;
}

/** The keys that are missing from both of two sets of records. */
export function missingFromBoth(left: readonly MissingKey[], right: readonly MissingKey[]): MissingKey[] {
  const others = new Map(right.map((key) => [key.column, key]));
  return left.flatMap(({ column, hasUnreadKeys, similarKey }) => {
    const other = others.get(column);
    if (!other) return [];
    return {
      column,
      hasUnreadKeys: hasUnreadKeys || other.hasUnreadKeys,
      similarKey: similarKey ?? other.similarKey,
    };
  });
}
