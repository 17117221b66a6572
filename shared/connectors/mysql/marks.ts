import { setTimeout as sleep } from 'node:timers/promises';
import { SailfanError } from '../../base/errors.js';
import type { SourceName } from '../../contracts/source.js';
import { markTypeError, nullMarkError } from '../sql/increments.js';
import { whereAll } from '../sql/sql-text.js';
import type { Column } from './columns.js';
import { literal } from './key-values.js';
import { quoteName, quoteText } from './quote.js';
import type { Session } from './session.js';

/** A column to take a high mark of. */
export interface Marked {
  readonly label: string;
  readonly name?: SourceName;
  /** What to put after FROM. */
  readonly from: string;
  readonly column: Column;
  readonly after: string | undefined;
}

/** Time zones differ by whole quarter hours. */
const ZONE_STEP_SECONDS = 900;

function isTime({ family }: Column): boolean {
  return family === 'date' || family === 'datetime' || family === 'timestamp';
}

export function checkMarkType({ label, column }: Marked): void {
  if (isTime(column) || column.family === 'integer' || column.family === 'decimal') return;
  throw markTypeError(label, column.name, column.sourceType);
}

/** Each column's new mark, or undefined where nothing lies above the old one. No later write can tie with a time. */
export async function takeMarks(
  session: Session,
  all: readonly Marked[],
  margin: number,
  isReplica: boolean,
): Promise<(string | undefined)[]> {
  const [now] = await session.values(['SELECT UNIX_TIMESTAMP()']);
  const second = Number(now);
  // A replica's rows may be any age, so there the margin trails the newest of them and not the clock.
  const [clockMargin, rowMargin] = isReplica ? [0, margin] : [margin, 0];
  const marks = await session.values(
    all.map(({ from, column, after }) => {
      const name = quoteName(column.name);
      const high = isTime(column)
        ? `MAX(${name})${rowMargin > 0 ? ` - INTERVAL ${rowMargin} SECOND` : ''}`
        : `MAX(${name})${margin > 0 ? ` - CAST(${margin} AS DECIMAL(20))` : ''}`;
      const past = isTime(column)
        ? `${name} < ${clockSql(column, second + 1 - Math.ceil(clockMargin))}`
        : undefined;
      const isNew = after === undefined ? undefined : `mark > ${literal(column, after)}`;
      return `SELECT CAST(mark AS CHAR) FROM (SELECT ${high} AS mark FROM ${from}${whereAll([past])}) AS high${whereAll([isNew])}`;
    }),
  );
  if (marks.some((mark, place) => mark !== null && isInSecond(all[place]!.column, mark, second))) {
    await waitOutSecond(session, second);
  }
  return marks.map((mark) => mark ?? undefined);
}

/** The least value that a column can be given from `second` on. */
function clockSql({ family }: Column, second: number): string {
  const utc = (offset: number) => `FROM_UNIXTIME(${second + offset})`;
  if (family === 'timestamp') return utc(0);
  // A wall clock runs in the server's zone, and is about to repeat an hour when summer time ends.
  const local = (offset: number) => `CONVERT_TZ(${utc(offset)}, '+00:00', @@GLOBAL.time_zone)`;
  const least = `LEAST(${local(0)}, ${local(3600)} - INTERVAL 1 HOUR)`;
  // Today may get more rows, and its last second may not be over yet.
  return family === 'date' ? `DATE(${least} - INTERVAL 1 SECOND)` : least;
}

/** Whether a mark may be that very second: as a time in any zone, or as seconds or milliseconds since 1970. */
function isInSecond(column: Column, mark: string, second: number): boolean {
  if (!isTime(column)) return [1, 1000].some((unit) => Math.floor(Number(mark) / unit) === second);
  const seconds = Date.parse(`${mark.slice(0, 19).replace(' ', 'T')}Z`) / 1000;
  return (seconds - second) % ZONE_STEP_SECONDS === 0;
}

/** Even a column of microseconds may be filled from a clock of whole seconds. */
async function waitOutSecond(session: Session, second: number): Promise<void> {
  const [now] = await session.values(['SELECT UNIX_TIMESTAMP(NOW(6))']);
  await sleep(Math.max(0, Math.ceil((second + 1 - Number(now)) * 1000) + 1));
}

/** Fails for a row that no mark would ever reach. A zero date counts as NULL here, as it does in the lake. */
export async function checkNoneIsUnmarked(
  session: Session,
  all: readonly Marked[],
  filter?: string,
): Promise<void> {
  const doubted = all.filter(({ column }) => column.isNullable || isTime(column));
  const found = await session.values(
    doubted.map(({ from, column }) => {
      const name = quoteName(column.name);
      const tests = [
        ...(column.isNullable ? [`${name} IS NULL`] : []),
        ...(isTime(column) ? [`${name} = '0000-00-00'`] : []),
      ];
      return `SELECT 1 FROM ${from}${whereAll([`(${tests.join(' OR ')})`, filter])} LIMIT 1`;
    }),
  );
  const { label, column } = doubted[found.indexOf('1')] ?? {};
  if (column) throw nullMarkError(label!, column.name);
}

/** Fails if the table will give out ids that the watermark has passed, as it does after TRUNCATE. */
export async function checkIdsStillRise(session: Session, all: readonly Marked[]): Promise<void> {
  const doubted = all.filter(
    ({ name, column, after }) => name && column.family === 'integer' && after !== undefined,
  );
  const found = await session.values(
    doubted.map(({ name, from, column, after }) => {
      const own = `TABLE_SCHEMA = ${quoteText(name!.schema)} AND TABLE_NAME = ${quoteText(name!.table)}`;
      const mark = literal(column, after!);
      return (
        `SELECT IF(EXISTS (SELECT 1 FROM ${from} WHERE ${quoteName(column.name)} >= ${mark}), 0,` +
        ` EXISTS (SELECT 1 FROM information_schema.TABLES WHERE ${own} AND AUTO_INCREMENT <= ${mark}) AND` +
        ` EXISTS (SELECT 1 FROM information_schema.COLUMNS WHERE ${own} AND COLUMN_NAME = ${quoteText(column.name)}` +
        " AND EXTRA LIKE '%auto_increment%'))"
      );
    }),
  );
  const { label, column } = doubted[found.indexOf('1')] ?? {};
  if (!column) return;
  throw new SailfanError(
    `${column.name} of ${label} has started again below the watermark, so new rows would be passed over. The table ` +
      'may have been truncated or restored. Copy it to a new lake table.',
  );
}
