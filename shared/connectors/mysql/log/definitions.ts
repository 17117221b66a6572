// The dictionary hides foreign keys from a login that has only SELECT, so they are read from SHOW CREATE TABLE.
import type { SourceName } from '../../../contracts/source.js';
import { hasCode } from '../../sql/server-codes.js';
import type { Session } from '../session.js';
import { tableSql } from '../spec.js';
import { Tokens, tokensOf } from './tokens.js';

interface ForeignKey {
  readonly columns: readonly string[];
  readonly parent: SourceName;
  readonly parentColumns: readonly string[];
  /** What happens to the row when its parent is deleted, and when its parent's key changes. */
  readonly onDelete: Action;
  readonly onUpdate: Action;
}
type Action = 'delete' | 'update' | undefined;

export interface Definition {
  readonly sql: string;
  /** In lower case. */
  readonly columns: readonly string[];
  readonly foreignKeys: readonly ForeignKey[];
}

/** A table whose changes cascade to another, which the log does not show. */
export interface Parent extends SourceName {
  readonly onDelete: boolean;
  /** The places of the columns whose updates cascade. */
  readonly onUpdateOf: readonly number[];
}

const [DENIED, COLUMN_DENIED, DATABASE_DENIED, NO_SUCH_TABLE, NO_SUCH_DATABASE] = [
  1142, 1143, 1044, 1146, 1049,
];

/** Asks for each table's definition once. */
export class Definitions {
  private readonly known = new Map<string, Definition | undefined>();

  constructor(private readonly session: Session) {}

  /** Undefined if the login may not see it. */
  async of(name: SourceName): Promise<Definition | undefined> {
    const table = tableSql(name);
    if (!this.known.has(table)) {
      const sql = await this.session.query(`SHOW CREATE TABLE ${table}`).then(
        (rows) => rows[0]![1]!,
        (error: unknown) => {
          if (hasCode(error, DENIED, COLUMN_DENIED, DATABASE_DENIED)) return undefined;
          // With foreign_key_checks off, a foreign key can name a table that does not exist.
          if (hasCode(error, NO_SUCH_TABLE, NO_SUCH_DATABASE)) return '';
          throw error;
        },
      );
      this.known.set(table, sql === undefined ? sql : definitionOf(sql, name.schema));
    }
    return this.known.get(table);
  }

  /** Follows chains of foreign keys. `unseen` is a table on the way whose definition is hidden. */
  async parentsOf(child: SourceName): Promise<{ parents: Parent[]; unseen?: SourceName }> {
    type Watched = { name: SourceName; onDelete: boolean; columns: Set<string> };
    const watched = new Map<string, Watched>();
    // Every change to the child matters. Of a parent, only those that cascade do.
    const pending: (Watched | undefined)[] = [undefined];
    while (pending.length > 0) {
      const own = pending.pop();
      const definition = await this.of(own?.name ?? child);
      if (!definition) return { parents: [], unseen: own?.name ?? child };
      for (const key of definition.foreignKeys) {
        const matters = (action: Action) =>
          action !== undefined &&
          (!own || (action === 'delete' ? own.onDelete : key.columns.some((name) => own.columns.has(name))));
        const id = tableSql(key.parent);
        const parent = watched.get(id) ?? { name: key.parent, onDelete: false, columns: new Set() };
        const reach = () => Number(parent.onDelete) + parent.columns.size;
        const before = reach();
        parent.onDelete ||= matters(key.onDelete);
        if (matters(key.onUpdate)) for (const name of key.parentColumns) parent.columns.add(name);
        if (reach() === before) continue;
        watched.set(id, parent);
        pending.push(parent);
      }
    }
    const parents: Parent[] = [];
    for (const { name, onDelete, columns } of watched.values()) {
      const all = (await this.of(name))!.columns;
      parents.push({
        ...name,
        onDelete,
        onUpdateOf: [...all.keys()].filter((place) => columns.has(all[place]!)),
      });
    }
    return { parents };
  }
}

/** The server puts each column and each key on a line of its own, and quotes every name. */
function definitionOf(sql: string, schema: string): Definition {
  const lines = sql.split('\n').filter((line) => line.startsWith('  '));
  const nameOf = (line: string) => [...tokensOf(/^ *(?:`[^`]*`)+|^ *(?:"[^"]*")+/.exec(line)?.[0] ?? '')];
  return {
    sql,
    get columns() {
      return lines.flatMap(nameOf).map(({ text }) => text.toLowerCase());
    },
    foreignKeys: lines
      .filter((line) => line.startsWith('  CONSTRAINT '))
      .flatMap((line) => foreignKeyOf(new Tokens([...tokensOf(line)]), schema) ?? []),
  };
}

function foreignKeyOf(tokens: Tokens, schema: string): ForeignKey | undefined {
  if (!tokens.skipPast('FOREIGN')) return undefined;
  const names = () => (tokens.skipPast('('), tokens.list().map((item) => item.name().toLowerCase()));
  const columns = names();
  tokens.skip('REFERENCES');
  const [parent, parentColumns] = [tokens.table(schema), names()];
  let [onDelete, onUpdate]: Action[] = [];
  while (tokens.skipPast('ON')) {
    if (tokens.skip('DELETE', 'CASCADE')) onDelete = 'delete';
    else if (tokens.skip('DELETE', 'SET')) onDelete = 'update';
    else if (tokens.skip('UPDATE', 'CASCADE') || tokens.skip('UPDATE', 'SET')) onUpdate = 'update';
  }
  return { columns, parent, parentColumns, onDelete, onUpdate };
}
