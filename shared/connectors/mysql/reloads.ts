import { groupBy, unique } from '../../base/collections.js';
import { unless } from '../../base/errors.js';
import type { SourceName } from '../../contracts/source.js';
import {
  HASH_DIGITS,
  hasNewFiles,
  hasRestarted,
  type Storage,
  type StorageChange,
  watchForReloads,
} from '../sql/reloads.js';
import { hasCode } from '../sql/server-codes.js';
import { indexedKey } from './choose-key.js';
import type { WatermarkRange } from './increments.js';
import { literal } from './key-values.js';
import { quoteName, quoteText } from './quote.js';
import { inChunks, type Session } from './session.js';

const NO_PRIVILEGE = 1227;
const UNKNOWN_TABLE = 1109;

/** Views and queries have no storage of their own, and are passed over. */
export async function watchTables(
  session: Session,
  ranges: readonly WatermarkRange[],
): ReturnType<typeof watchForReloads> {
  const storageOf = await readStorage(
    session,
    ranges.flatMap(({ name, relation }) => (relation.storage ? [name!] : [])),
  );
  const tables = ranges.map(({ request, relation, name, from, column, after, watermark }) => {
    if (!relation.storage) return undefined;
    const storage = storageOf(name!);
    const { primary } = relation.storage;
    const order = indexedKey(relation, [column]) ? [column] : primary?.isOrdered ? primary.columns : [];
    return {
      ...{ request, mark: watermark ?? after, storage, from, column: quoteName(column.name) },
      order: order.map((part) => quoteName(part.name)),
      literal: (value: string) => literal(column, value),
      alias: 't',
      columnSql: quoteName,
      hashSql: (sql: string) =>
        `RIGHT(HEX(COALESCE(CRC32(CAST(${sql} AS BINARY)), 0) + 4294967296), ${HASH_DIGITS})`,
      changeSince: (earlier: Storage) => Promise.resolve(changeOf(earlier, storage)),
    };
  });
  return watchForReloads(tables, async (selects) => {
    const results = selects.map((): string[] => []);
    for (const some of inChunks([...selects.entries()])) {
      const union = some.map(([place, select]) => `SELECT ${place}, value FROM (${select}) AS s`);
      for (const [place, value] of await session.query(union.join(' UNION ALL ')))
        results[Number(place)]!.push(value!);
    }
    return results;
  });
}

/** TRUNCATE keeps a table's CREATE_TIME. OPTIMIZE TABLE renews it and the file, just as DROP and CREATE do. */
function changeOf(earlier: Storage, now: Storage): StorageChange | undefined {
  const [isSameTable, isSameServer] = [now.id !== '' && now.id === earlier.id, !hasRestarted(earlier, now)];
  if (hasNewFiles(earlier, now)) return isSameTable && isSameServer ? 'replaced' : 'rebuilt';
  return isSameTable && isSameServer ? undefined : 'touched';
}

async function readStorage(
  session: Session,
  names: readonly SourceName[],
): Promise<(name: SourceName) => Storage> {
  const pathOf = ({ schema, table }: SourceName) => `${schema}/${table}`;
  const uptime = (await session.query("SHOW GLOBAL STATUS LIKE 'Uptime'"))[0]?.[1];
  const [now] = await session.values(['SELECT UNIX_TIMESTAMP()']);
  const created = new Map<string, { time: string; isOver: boolean }>();
  for (const schema of unique(names.map((name) => name.schema))) {
    const rows = await session.query(
      'SELECT TABLE_NAME, CREATE_TIME, CREATE_TIME < NOW() FROM information_schema.TABLES' +
        ` WHERE TABLE_SCHEMA = ${quoteText(schema)}`,
    );
    for (const [table, time, isOver] of rows)
      created.set(pathOf({ schema, table: table! }), { time: time ?? '', isOver: isOver === '1' });
  }
  const list = (view: string) =>
    session.query(`SELECT NAME, TABLE_ID FROM information_schema.${view} ORDER BY 2`);
  const rows = await list('INNODB_SYS_TABLES')
    .catch((error) =>
      hasCode(error, UNKNOWN_TABLE) ? list('INNODB_TABLES') : Promise.reject(error as Error),
    )
    .catch(unless(hasCode, NO_PRIVILEGE));
  // InnoDB spells a name as its file's, and adds a partition's after #p#.
  const files = groupBy(rows ?? [], ([path]) =>
    path!
      .split(/#p#/i)[0]!
      .replace(/@([0-9a-f]{4})/g, (_, code: string) => String.fromCharCode(parseInt(code, 16))),
  );
  return (name) => {
    const { time = '', isOver = false } = created.get(pathOf(name)) ?? {};
    return {
      // The table could be created again within the same second.
      id: isOver ? time : '',
      files: files.get(pathOf(name))?.map(([, id]) => id!) ?? [time],
      serverStartedAt: uptime ? Number(now) - Number(uptime) : 0,
    };
  };
}
