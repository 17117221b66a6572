import { InvalidJobError } from '../../shared/base/errors.js';
import type { Source, SourceTable } from '../../shared/contracts/source.js';
import { batchOf } from '../columns/vectors.js';

export const BAD = 'unreadable';

export const ID = { name: 'id', type: { kind: 'int' } };
export const TEXT = (name) => ({ name, type: { kind: 'string' } });

/** A database in memory. Rows are arrays whose first value is the key; the text `BAD` reads as dirty. */
export interface MemoryTable {
  fields: any[];
  rows: any[][];
}

export function memorySource(
  tables: Record<string, MemoryTable>,
  beforeBatch = async () => {},
): Source<any, any> {
  const describe = (name: string): SourceTable<any> => {
    const table = tables[name];
    if (!table) throw new InvalidJobError(`There is no table ${name}.`);
    return {
      label: `shop.${name}`,
      fields: table.fields.map((field) => ({ ...field, sourceType: field.type.kind })),
      primaryKey: [table.fields[0].name],
      splitKey: [table.fields[0].name],
      isSplittable: true,
      estimatedRows: table.rows.length,
      estimatedBytes: table.rows.length * 100,
      notes: [],
      spec: { name },
    };
  };

  return {
    listTables: async () => Object.keys(tables).map((table) => ({ schema: 'shop', table })),
    describe: async (names) => names.map(({ table }) => describe(table)),
    close: async () => {},

    async split({ spec }, wanted) {
      const keys = tables[spec.name].rows.map((row) => row[0]);
      const count = Math.max(1, Math.min(wanted, keys.length));
      const cut = (at) => (at > 0 && at < count ? keys[Math.floor((keys.length * at) / count)] : null);
      return Array.from({ length: count }, (_, at) => ({
        label: `from ${cut(at)}`,
        range: [cut(at), cut(at + 1)],
      }));
    },

    async increments(requests) {
      return requests.map(({ table, after, listing }) => {
        const last = tables[table.spec.name].rows.at(-1)?.[0];
        const mark = last === undefined || last < Number(after) ? after : String(last);
        const listed = listing && [...listing.key, ...listing.others];
        const keys = listed && { ...table, fields: table.fields.filter(({ name }) => listed.includes(name)) };
        return { table: { ...table, spec: { ...table.spec, isIncrement: true, after, mark } }, mark, keys };
      });
    },

    async *read({ spec, fields }, [from, to], { cursor, signal }) {
      const after = cursor ?? (spec.after && Number(spec.after));
      const rows = tables[spec.name].rows.filter(
        ([key]) =>
          (from === null || key >= from) &&
          (to === null || key < to) &&
          (after === undefined || key > after) &&
          (!spec.isIncrement || (spec.mark !== undefined && key <= Number(spec.mark))),
      );
      const places = fields.map(({ name }) =>
        tables[spec.name].fields.findIndex((field) => field.name === name),
      );
      for (let start = 0; start < rows.length; start += 3) {
        await beforeBatch();
        signal.throwIfAborted();
        const whole = rows.slice(start, start + 3);
        const some = whole.map((row) => places.map((place) => row[place]));
        const dirty = some.flatMap((row, at) =>
          row.includes(BAD)
            ? [{ row: at, column: row.indexOf(BAD), reason: 'cannot be read', value: BAD }]
            : [],
        );
        const values = some.map((row) => row.map((value) => (value === BAD ? null : value)));
        yield {
          ...batchOf(fields, values, dirty),
          sizeBytes: 100 * some.length,
          zeroDates: 0,
          cursor: whole.at(-1)![0],
        };
      }
    },
  };
}
