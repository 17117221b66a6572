import type { Batch } from '../../../columns/batch.js';
import type { Field } from '../../../columns/types.js';
import { Vector } from '../../../columns/vector.js';
import type { TableFiles } from '../catalog/table-files.js';
import { DELETE_FIELD_IDS, type ContentFile } from '../format/manifests.js';
import { Positions } from './positions.js';
import { readRows, type GroupFilter } from './read-rows.js';

const PATH: Field = { name: 'file_path', type: { kind: 'string' }, id: DELETE_FIELD_IDS.path };
const POSITION: Field = { name: 'pos', type: { kind: 'bigint' }, id: DELETE_FIELD_IDS.position };
export const DELETE_FIELDS = [PATH, POSITION];

const BATCH_ROWS = 4096;

/** A data file, with the delete files that may apply to it. */
export interface FileWithDeletes {
  readonly file: ContentFile;
  readonly deletes: readonly ContentFile[];
}

/** The rows of a data file that its delete files remove. Those of other engines may cover several data files. */
export async function readDeleted(files: TableFiles, { file, deletes }: FileWithDeletes): Promise<Positions> {
  const deleted = new Positions(file.rowCount);
  const path = Buffer.from(file.path);
  const mayHavePath: GroupFilter = (extentAt) => {
    const { min = path, max = path } = extentAt(1);
    return path.compare(min as Buffer) >= 0 && path.compare(max as Buffer) <= 0;
  };
  for (const each of deletes) {
    const bounds = [each.lowerBounds?.[PATH.id!], each.upperBounds?.[PATH.id!]];
    const isOwn =
      each.referencedPath === file.path || bounds.every((bound) => bound === path.toString('latin1'));
    const batches = isOwn
      ? readRows(files, each, [POSITION])
      : readRows(files, each, [POSITION, PATH], mayHavePath);
    for await (const { rowCount, columns } of batches) {
      const [{ words }, paths] = columns as [Vector, Vector?];
      for (let row = 0; row < rowCount; row++) {
        if (!paths || path.compare(paths.bytes, paths.words[2 * row], paths.words[2 * row + 1]) === 0)
          deleted.add(words[2 * row]!);
      }
    }
  }
  return deleted;
}

/** The rows of a delete file for one data file, in the order that Iceberg asks for. */
export function* deleteRowsOf(path: string, deleted: Positions): Iterable<Batch> {
  const [paths, positions] = [new Vector(PATH.type), new Vector(POSITION.type)];
  paths.bytes = Buffer.from(path);
  for (const vector of [paths, positions]) {
    vector.reserve(BATCH_ROWS);
    vector.present.fill(1);
  }
  for (let row = 0; row < BATCH_ROWS; row++) paths.words[2 * row + 1] = paths.bytes.length;
  for (let position = deleted.next(0); position >= 0;) {
    let rowCount = 0;
    for (; position >= 0 && rowCount < BATCH_ROWS; position = deleted.next(position + 1))
      positions.words[2 * rowCount++] = position;
    yield { rowCount, columns: [paths, positions], dirty: [] };
  }
}
