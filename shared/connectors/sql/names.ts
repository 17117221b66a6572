import { InvalidJobError } from '../../base/errors.js';
import { nearest } from '../../base/nearest.js';

/** Starts the name of each table that the writers keep for themselves. Globs pass those by. */
export const OWN_TABLE_PREFIX = '_sailfan_';

/** A sentence that offers the nearest of `names`, with a space before it. Empty if there are none. */
export function nearestHint(wanted: string, names: readonly string[]): string {
  return names.length > 0 ? ` The nearest is "${nearest(wanted, names)}".` : '';
}

/** The column of that very name, else the one that differs only in letter case. */
export function findColumn<T extends { readonly name: string }>(
  columns: readonly T[],
  name: string,
  table: string,
): T {
  const lowered = name.toLowerCase();
  const found =
    columns.find((column) => column.name === name) ??
    columns.find((column) => column.name.toLowerCase() === lowered);
  if (found) return found;
  const names = columns.map((column) => column.name);
  throw new InvalidJobError(
    `${table} has no column "${name}" that the login can see.${nearestHint(name, names)}`,
  );
}

/** As in BitSail, a query's columns may be listed under other names, and then pair by position. */
export function renamesByPosition(
  own: readonly string[],
  listed: readonly string[] | undefined,
): listed is string[] {
  const places = listed?.map((name) => own.findIndex((each) => each.toLowerCase() === name.toLowerCase()));
  return (
    places?.length === own.length &&
    places.includes(-1) &&
    places.every((at, place) => at === -1 || at === place)
  );
}
