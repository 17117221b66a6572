import { groupBy } from '../../base/collections.js';
import { CONTENT, DELETE_FIELD_IDS, type ContentFile, type ManifestEntry } from './format/manifests.js';

/** A data file of a snapshot, with the files of position deletes that may apply to it. */
export interface LiveFile extends ManifestEntry {
  readonly deletes: readonly ContentFile[];
}

export function partitionKeyOf({ specId, partition }: ContentFile): string {
  return JSON.stringify([specId, partition]);
}

/** Position deletes apply to the data files of their own partition that are no newer, and whose paths they can hold. */
export function withDeletes(entries: readonly ManifestEntry[]): LiveFile[] {
  const asBound = (path: string) => Buffer.from(path).toString('latin1');
  const deletes = entries
    .filter(({ file }) => file.content === CONTENT.positionDeletes)
    .map((entry) => {
      const { referencedPath, lowerBounds, upperBounds } = entry.file;
      const only = referencedPath && asBound(referencedPath);
      return {
        ...entry,
        lower: only ?? lowerBounds?.[DELETE_FIELD_IDS.path],
        upper: only ?? upperBounds?.[DELETE_FIELD_IDS.path],
      };
    });
  // Most name one data file, and are looked up by it, so that many files do not cost their square.
  const byPlace = groupBy(
    deletes,
    ({ file, lower, upper }) => partitionKeyOf(file) + (lower === upper ? (lower ?? '') : ''),
  );

  return entries
    .filter(({ file }) => file.content === CONTENT.data)
    .map((entry) => {
      const [partition, path] = [partitionKeyOf(entry.file), asBound(entry.file.path)];
      const candidates = [...(byPlace.get(partition + path) ?? []), ...(byPlace.get(partition) ?? [])];
      const applying = candidates.filter(
        ({ sequenceNumber, lower = '', upper = path }) =>
          sequenceNumber >= entry.sequenceNumber && lower <= path && path <= upper,
      );
      return { ...entry, deletes: applying.map(({ file }) => file) };
    });
}
