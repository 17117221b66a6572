import type { Collection } from 'mongodb';
import { InvalidJobError } from '../../base/errors.js';
import { DOCUMENT, eachElement } from './bson.js';

/** Refuses a column that would be NULL in every row only because of its letter case. Returns those that the sample lacks. */
export async function checkSpellings(
  collection: Collection,
  columns: readonly string[],
  sample: readonly Buffer[],
): Promise<string[]> {
  const paths = new Set<string>();
  const depth = Math.max(...columns.map((column) => column.split('.').length));
  for (const bytes of sample) addPaths(paths, bytes, 0, '', depth);
  const unseen = sample.length > 0 ? columns.filter((column) => !paths.has(column)) : [];
  for (const column of unseen) {
    const meant = [...paths].find((path) => path.toLowerCase() === column.toLowerCase());
    if (!meant || (await collection.findOne({ [column]: { $exists: true } }, { projection: { _id: 1 } })))
      continue;
    throw new InvalidJobError(
      `No document of ${collection.namespace} has the field "${column}". Names must match in letter case: write "${meant}".`,
    );
  }
  return unseen;
}

function addPaths(paths: Set<string>, bytes: Buffer, start: number, prefix: string, depth: number): void {
  eachElement(bytes, start, (tag, nameAt, valueAt) => {
    const path = prefix + bytes.toString('utf8', nameAt, valueAt - 1);
    paths.add(path);
    if (tag === DOCUMENT && depth > 1) addPaths(paths, bytes, valueAt, `${path}.`, depth - 1);
  });
}
