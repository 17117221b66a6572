import { chunksOf } from '../../../base/collections.js';
import { TextBuffer } from '../../../columns/bytes.js';
import type { Vector } from '../../../columns/vector.js';
import { SLACK_BYTES } from '../../sql/result-buffer.js';
import { NULL } from '../cells.js';
import type { RowPlaces } from '../row-decoder.js';
import type { Session } from '../session.js';
import type { ColumnSpec } from '../spec.js';
import { castSql } from '../wire-columns.js';
import { TEXT_CELL } from './walker.js';

const VALUES_PER_QUERY = 2000;

/**
 * Has the server cast a column's logged values as a copy's query does. Each cell of `logged` is its tag in the log and
 * then its bytes. Returns rows of one cell, as a binary COPY gives them.
 */
export async function castOnServer(
  session: Session,
  column: ColumnSpec,
  logged: Vector,
  rowCount: number,
): Promise<RowPlaces> {
  const { bytes, words, present } = logged;
  const cells = Array.from({ length: rowCount }, (_, row) =>
    present[row] ? bytes.toString('latin1', words[2 * row], words[2 * row + 1]) : undefined,
  );
  const cast = column.cast!;
  const send = cast.endsWith('[]')
    ? 'array_send'
    : cast === 'text'
      ? 'textsend'
      : cast === 'bigint'
        ? 'int8send'
        : 'numeric_send';
  const results = new Map<string, Buffer>();
  for (const some of chunksOf(
    [...new Set(cells)].filter((cell) => cell !== undefined),
    VALUES_PER_QUERY,
  )) {
    const values = some.map((cell) => {
      const value = Buffer.from(cell, 'latin1').subarray(1);
      return cell.charCodeAt(0) === TEXT_CELL ? value.toString() : value;
    });
    const list = some.map((_, place) => `(${place}, $${place + 1}::${column.baseName})`).join();
    const query = `SELECT place, ${send}(${castSql('value', column)}) FROM (VALUES ${list}) AS logged (place, value)`;
    for (const [place, result] of await session.runWith(query, values, `cast the values of ${column.name}`))
      results.set(some[place as number]!, result as Buffer);
  }

  const buffer = new TextBuffer();
  const edges = new Int32Array(rowCount + 1);
  cells.forEach((cell, row) => {
    const result = cell === undefined ? undefined : results.get(cell)!;
    const target = buffer.reserve(4 + (result?.length ?? 0) + SLACK_BYTES);
    buffer.length = target.writeInt32BE(result?.length ?? NULL, buffer.length);
    edges[row + 1] = buffer.length += result?.copy(target, buffer.length) ?? 0;
  });
  return { bytes: buffer.bytes, starts: edges, ends: edges.subarray(1) };
}
