import type { ColumnType } from '../columns/types.js';
import type { Mask } from './job.js';

/** How some stored rows were made from the source's columns, where that is not a plain copy under the same name. */
export interface Lineage {
  readonly masks: readonly AppliedMask[];
  /** The stored columns and partition keys that are not named as their source columns are. */
  readonly renames: readonly { readonly source: string; readonly name: string }[];
}

/** How one source column was hidden. */
export interface AppliedMask {
  /** As the source names it. */
  readonly column: string;
  /**
   * `excluded` is by `exclude_columns`, and `unlisted` by the writer's `columns`. `unknown` is for old files of
   * which it is only known that they hide the column.
   */
  readonly mask: Mask | 'excluded' | 'unlisted' | 'unknown';
  /** The type whose text was masked. */
  readonly type?: ColumnType;
  /** For `hash`: tells one key from another, and does not give it away. */
  readonly keyFingerprint?: string;
}
