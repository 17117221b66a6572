import { groupBy } from '../../base/collections.js';
import type { Derivation, SourceName } from '../../contracts/source.js';
import { type Definition, Tracer } from '../sql/derivations/trace.js';
import { askDictionary } from './dictionary.js';
import type { Session } from './session.js';
import type { MysqlTable } from './spec.js';

/** Two queries for each database, and two more for each table that only a view names. */
export async function derivationsOf(
  session: Session,
  tables: readonly MysqlTable[],
): Promise<Map<string, Derivation>[]> {
  const known = new Map<string, Definition | undefined>();
  const idOf = ({ schema, table }: SourceName) => JSON.stringify([schema, table]);
  const load = async (names: readonly SourceName[]) => {
    for (const [schema, some] of groupBy(names, (name) => name.schema)) {
      const wanted = some.map(({ table }) => table);
      const ask = (view: string, fields: string, rest?: string) =>
        askDictionary(session, schema, wanted, view, fields, rest);
      const columnsOf = await ask(
        'COLUMNS',
        'COLUMN_NAME, GENERATION_EXPRESSION',
        ' ORDER BY ORDINAL_POSITION',
      );
      const viewsOf = await ask('VIEWS', 'VIEW_DEFINITION');
      for (const table of wanted) {
        const columns = columnsOf(table).map(([, name, expression]) => ({
          name: name!,
          // MySQL 8 escapes the whole expression once more.
          expression:
            session.isMariadb || !expression?.includes("\\'")
              ? expression
              : expression.replace(/\\([\\'])/g, '$1'),
        }));
        const [view] = viewsOf(table);
        // The server prints the name of a stored function in quotes, and that of its own without.
        const definition: Definition = {
          schema,
          table,
          columns,
          query: view && (view[1] ?? ''),
          mayReadTables: ({ kind }) => kind === 'quoted',
        };
        known.set(idOf({ schema, table }), columns.length > 0 ? definition : undefined);
      }
    }
  };
  const find = async (name: SourceName) => {
    if (!known.has(idOf(name))) await load([name]);
    return known.get(idOf(name));
  };

  await load(tables.map(({ spec }) => spec.name!));
  const tracer = new Tracer({
    dialect: 'mysql',
    find: ({ schema, table }, user) => find({ schema: schema ?? user.schema, table }),
  });
  return tracer.traceAll(
    tables,
    tables.map(({ spec }) => known.get(idOf(spec.name!))),
  );
}
