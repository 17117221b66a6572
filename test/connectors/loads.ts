import { randomBytes } from 'node:crypto';
import type { Field } from '../../shared/columns/types.js';
import type { Load, Part, Sink, SinkRequest } from '../../shared/contracts/sink.js';
import { batchOf, type Value } from '../columns/vectors.js';

export type Rows = readonly (readonly Value[])[];

export const NEVER_ABORTED = new AbortController().signal;

/** Spoils each batch once the next is asked for, as the engine's reuse of memory does. */
export function partOf(fields: readonly Field[], rows: Rows, index = 0, rowsPerBatch = 1000): Part {
  return {
    index,
    rowCount: rows.length,
    async *read() {
      for (let from = 0; from < rows.length; from += rowsPerBatch) {
        const batch = batchOf(fields, rows.slice(from, from + rowsPerBatch));
        yield batch;
        for (const vector of batch.columns) {
          vector.words.fill(0);
          vector.bytes.fill(0x3f);
        }
      }
    },
  };
}

/** Describes the destination and makes a new load. The rows must already have the types that it asks for. */
export async function loadOf<Spec>(
  sink: Sink<Spec>,
  request: SinkRequest,
  rowsOfParts: readonly Rows[],
  rowsPerBatch?: number,
): Promise<{ load: Load<Spec>; parts: Part[] }> {
  const table = JSON.parse(JSON.stringify(await sink.describe(request)));
  const fields = request.fields.map(({ name, type }, index) => {
    const wanted = table.conversions[index].type;
    return { name, type: wanted === undefined || wanted === 'decimal' ? type : wanted };
  });
  const parts = rowsOfParts.map((rows, index) => partOf(fields, rows, index, rowsPerBatch));
  const rowCount = parts.reduce((sum, part) => sum + part.rowCount, 0);
  return {
    load: { id: randomBytes(8).toString('hex'), table, fields, partCount: parts.length, rowCount },
    parts,
  };
}

/** Makes every call of one run, in order, and returns the commit's notes. It leaves the sink open. */
export async function runLoad<Spec>(sink: Sink<Spec>, request: SinkRequest, ...rowsOfParts: Rows[]) {
  const { load, parts } = await loadOf(sink, request, rowsOfParts);
  try {
    await sink.prepare(load);
    for (const part of parts) await sink.loadPart(load, part, NEVER_ABORTED);
    return await sink.commit(load, NEVER_ABORTED);
  } finally {
    await sink.release(load);
  }
}
