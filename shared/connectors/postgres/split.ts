import type { Split } from '../../contracts/source.js';
import { splitsBetween, type Key, type KeyRange } from '../sql/key-range.js';
import { whereAll } from '../sql/sql-text.js';
import { quoteName } from './quoting.js';
import type { Session } from './session.js';
import { keySql, nullKeySql, orderSql, type KeySpec, type PostgresTable } from './spec.js';

/** A twentieth of a table's pages within these limits puts each bound within a few percent of its place. */
const FEWEST_SAMPLE_PAGES = 200;
const MOST_SAMPLE_PAGES = 1500;
const SAMPLE_PAGES_PER_SPLIT = 20;
/** 4 GB, which a Lambda step has time to scan. */
const MOST_PAGES_WITHOUT_CURSOR = 500_000;
/** Stops a view that makes many rows of few. */
const MOST_VIEW_ROWS = 1_000_000;

/** Cuts at the quantiles of a sample of pages, which needs no statistics and is blind to gaps and skew. */
export async function splitTable(
  session: Session,
  table: PostgresTable,
  wanted: number,
): Promise<Split<KeyRange>[]> {
  const { key } = table.spec;
  const names = key?.columns.map(({ name }) => name) ?? [];
  if (!key?.sample) return splitsBetween(names, []);
  // A filter makes `wanted` small, however many pages there are to get through with no cursor.
  const needed =
    key.kind === 'pages' && !key.isOrdered ? key.sample.pageCount / MOST_PAGES_WITHOUT_CURSOR : 1;
  const count = Math.ceil(Math.max(wanted, needed));
  if (count <= 1) return splitsBetween(names, []);

  const [result] = await session.run([boundsSql(table, key, count)], `sample ${table.label}`);
  // Text that is not UTF-8 arrives altered, and would then be out of order.
  const bounds = (result!.rows as Key[]).filter((bound) => !bound.join().includes('\uFFFD'));
  return splitsBetween(names, bounds);
}

function boundsSql({ spec }: PostgresTable, key: KeySpec, wanted: number): string {
  const { from, pageCount, isPartitioned } = key.sample!;
  const isOwn = from === spec.from;
  const samplePages = Math.max(
    Math.min(Math.max(pageCount / 20, FEWEST_SAMPLE_PAGES), MOST_SAMPLE_PAGES),
    wanted * SAMPLE_PAGES_PER_SPLIT,
  );
  // A seed gives the same plan for the same table, but would pick the same pages of every partition.
  const sampling =
    pageCount > samplePages
      ? ` TABLESAMPLE SYSTEM (${(100 * samplePages) / pageCount})${isPartitioned ? '' : ' REPEATABLE (1)'}`
      : '';
  const nullKey = nullKeySql(spec, key);
  // A range of pages costs the same to read however many of its rows a filter keeps.
  const conditions = [...(isOwn && key.kind !== 'pages' ? spec.conditions : []), nullKey && `NOT ${nullKey}`];
  const sample =
    `SELECT ${keySql(spec, key).join(', ')} FROM ${from}${isOwn ? '' : ` AS ${quoteName(spec.alias)}`}` +
    `${sampling}${whereAll(conditions)}${pageCount === 0 ? ` LIMIT ${MOST_VIEW_ROWS}` : ''}`;

  const parts = key.columns.map((_, part) => `part${part}`);
  return `SELECT ${parts.map((part) => `${part}::text`).join(', ')}
    FROM (
      SELECT *, row_number() OVER (${orderSql(parts)}) AS place, count(*) OVER () AS total
      FROM (${sample}) AS sample (${parts.join(', ')})
    ) AS ranked
    WHERE place < total AND place * ${wanted} / total > (place - 1) * ${wanted} / total
    ORDER BY place`;
}
