import type { ColumnType } from '../../../columns/types.js';
import type { Vector } from '../../../columns/vector.js';

// Where a source gives a key's rows in no order, a column such as `updated_at` tells which is the newest.

/** A version is 64 bits, the high word first. Both words compare as signed numbers. */
export const VERSION_WORDS = 2;
const SIGN = 1 << 31;
const MOST_WORD = ~SIGN;

/** A decimal of 20 digits is how MySQL's BIGINT UNSIGNED arrives. */
export function canBeVersion(type: ColumnType): boolean {
  if (type.kind === 'decimal') return type.precision <= 20;
  return ['tinyint', 'smallint', 'int', 'bigint', 'date', 'timestamp'].includes(type.kind);
}

/** The version of each row. NULL is the lowest. */
export function versionsOf({ words, width, present }: Vector, rowCount: number): Int32Array {
  const versions = new Int32Array(rowCount * VERSION_WORDS).fill(SIGN);
  for (let row = 0; row < rowCount; row++) {
    if (!present[row]) continue;
    let low = words[row * width]!;
    let high = width > 1 ? words[row * width + 1]! : low >> 31;
    if (width > 2) {
      // A wide decimal is held within the range of an unsigned 64-bit number.
      const above = words[row * width + 2]!;
      if (above < 0) continue;
      high = above > 0 ? MOST_WORD : high ^ SIGN;
      if (above > 0) low = -1;
    }
    versions[row * VERSION_WORDS] = high;
    versions[row * VERSION_WORDS + 1] = low ^ SIGN;
  }
  return versions;
}

export function compareVersions(a: Int32Array, aAt: number, b: Int32Array, bAt: number): number {
  return a[aAt]! - b[bAt]! || a[aAt + 1]! - b[bAt + 1]!;
}
