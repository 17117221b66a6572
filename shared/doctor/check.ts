/** One thing that `doctor` looked at. */
export interface Check {
  readonly area: 'network' | 'login' | 'grants' | 'bucket' | 'catalog' | 'quota';
  /** What was checked, as in `shop (db.internal:3306)` or `job orders`. */
  readonly subject: string;
  /** A warning does not stop runs. */
  readonly status: 'ok' | 'warning' | 'failed';
  readonly found: string;
  /** What to do about it. Absent when all is well. */
  readonly mend?: string;
}
