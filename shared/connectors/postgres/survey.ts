import { groupBy } from '../../base/collections.js';
import type { TableSurvey } from '../../contracts/source.js';
import { idsSql } from './catalog.js';
import { resolveNames, type WantedName } from './names.js';
import type { Session } from './session.js';

/** The last trigger to fire before each row's update, which so has the last word on its values. */
interface Trigger {
  /** No setting, condition or list of columns keeps it from firing, in the table or in a partition. */
  readonly alwaysFires: boolean;
  readonly firesOnInsert: boolean;
  readonly name: string;
  readonly body: string;
  readonly argument: string;
}

interface TimeColumn {
  readonly tableId: number;
  readonly name: string;
  readonly initial: string | null;
}

const NOW = String.raw`(?:(?:now|(?:clock|statement|transaction)_timestamp) ?\( ?\)|current_timestamp|localtimestamp)`;
/** Any other statement might leave the column alone. */
const STAMPS = new RegExp(
  String.raw`^begin new\.(\w+|"[^"]+") ?:?= ?${NOW} ?; ?return new ?; ?end ?;?$`,
  'i',
);
const IS_NOW = new RegExp(`^${NOW}$`, 'i');

/** PostgreSQL stamps an update only by a trigger, so this looks for the usual ones. */
export async function surveyTables(session: Session, names: readonly WantedName[]): Promise<TableSurvey[]> {
  const ids = (await resolveNames(session, names, undefined)).map(({ id }) => id);
  // A trigger's type has 1 for each row, 2 for BEFORE, 4 for INSERT and 16 for UPDATE.
  const tables = await session.records<{ id: number; isView: boolean; trigger: Trigger | null }>(`
    SELECT c.oid::int8 AS id, c.relkind IN ('v', 'm') AS "isView", (
      SELECT json_build_object(
        'alwaysFires', t.tgenabled IN ('O', 'A') AND t.tgattr::text = ''
          AND (t.tgqual IS NULL OR pg_get_triggerdef(t.oid) ~ 'WHEN \\(+old\\.\\* IS DISTINCT FROM new\\.\\*\\)+ EXECUTE')
          AND NOT EXISTS (SELECT FROM pg_partition_tree(c.oid) part JOIN pg_trigger own ON own.tgrelid = part.relid
            WHERE own.tgname = t.tgname AND own.tgenabled NOT IN ('O', 'A')),
        'firesOnInsert', t.tgtype & 4 > 0, 'name', p.proname, 'body', p.prosrc,
        'argument', split_part(encode(t.tgargs, 'escape'), '\\000', 1))
      FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
      WHERE t.tgrelid = c.oid AND t.tgtype & 19 = 19 AND c.relkind IN ('r', 'p') ORDER BY t.tgname DESC LIMIT 1) AS trigger
    FROM pg_class c WHERE c.oid = ANY (${idsSql(ids)})`);
  const columns = await session.records<TimeColumn>(`
    SELECT a.attrelid::int8 AS "tableId", a.attname AS name, pg_get_expr(d.adbin, d.adrelid) AS initial
    FROM pg_attribute a LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
    WHERE a.attrelid = ANY (${idsSql(ids)}) AND a.atttypid IN ('timestamp'::regtype, 'timestamptz'::regtype)`);

  const [byId, columnsOf] = [
    new Map(tables.map((table) => [table.id, table])),
    groupBy(columns, ({ tableId }) => tableId),
  ];
  return ids.map((id) => {
    const { isView = false, trigger } = byId.get(id) ?? {};
    const column = trigger?.alwaysFires
      ? columnsOf.get(id)?.find(({ name }) => name === stampedBy(trigger))
      : undefined;
    const isStamped = column && (trigger!.firesOnInsert || IS_NOW.test(column.initial ?? ''));
    return { isView, stampColumn: isStamped ? column.name : undefined };
  });
}

function stampedBy({ name, body, argument }: Trigger): string | undefined {
  // The extension's function is written in C, and its body is only its name.
  if (name === 'moddatetime' && body === name) return argument;
  const column = STAMPS.exec(body.replace(/--.*/g, '').replace(/\s+/g, ' ').trim())?.[1];
  return column?.startsWith('"') ? column.slice(1, -1) : column?.toLowerCase();
}
