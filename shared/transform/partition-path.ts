/** The folder value that stands for NULL. */
export const NULL_PARTITION = '__HIVE_DEFAULT_PARTITION__';
/** The longest name that common file systems take. */
export const MAX_FOLDER_BYTES = 255;
/** It leaves room in a folder's name for any value but a long string. */
export const MAX_KEY_BYTES = 128;

// Hive's list, and the first letter of the word NULL, which some readers would take for no value.
// eslint-disable-next-line no-control-regex
const ESCAPED = /[\x00-\x1f\x7f"#%'*/:=?\\{[\]^]|^n(?=ull$)/gi;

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

export function joinPartitions(...paths: string[]): string {
  return paths.filter((path) => path !== '').join('/');
}

/** The values in a `partitionPath`, as a catalog lists them: NULL stays `NULL_PARTITION`. */
export function partitionValues(path: string): string[] {
  if (path === '') return [];
  return path.split('/').map((level) => decodeURIComponent(level.slice(level.indexOf('=') + 1)));
}

/** Whether readers find this key in a path: they do not unescape keys, and skip folders that start with _ or a dot. */
export function isPlainKey(name: string): boolean {
  return /^[^_.]/.test(name) && escape(name) === name && Buffer.byteLength(name) <= MAX_KEY_BYTES;
}

/** A path, or a text with paths in it, with `(masked)` in place of these keys' values, as in `town=(masked)/a.csv`. */
export function withoutKeyValues(text: string, keys: readonly string[]): string {
  const hidden = new Set(keys.map((key) => key.toLowerCase()));
  return text.replace(/(?<=^|\/)([^/=]+)=[^/]*/g, (level, key: string) =>
    hidden.has(key.toLowerCase()) ? `${key}=(masked)` : level,
  );
}
