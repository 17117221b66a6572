/** Starts the name of each table that the writers keep for themselves. Globs pass those by. */
export const OWN_TABLE_PREFIX = '_sailfan_';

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
