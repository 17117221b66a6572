/** The folder value that stands for NULL. */
export const NULL_PARTITION = '__HIVE_DEFAULT_PARTITION__';

// eslint-disable-next-line no-control-regex -- Hive's list includes the control characters.
const ESCAPED = /[\x00-\x1f\x7f"#%'*/:=?\\{[\]^]/g;

function escape(text: string): string {
  return text.replace(
    ESCAPED,
    (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`,
  );
}

/** The folders of a partition, as in `k=v/k2=v2`, with Hive's escaping. It is '' for no levels. */
export function partitionPath(levels: readonly { name: string; value: string | null }[]): string {
  return levels.map(({ name, value }) => `${escape(name)}=${escape(value ?? NULL_PARTITION)}`).join('/');
}

/** The values in a `partitionPath`, as a catalog lists them: NULL stays `NULL_PARTITION`. */
export function partitionValues(path: string): string[] {
  if (path === '') return [];
  return path.split('/').map((level) => decodeURIComponent(level.slice(level.indexOf('=') + 1)));
}
