import { digestOf } from '../../base/ids.js';
import type { SqlText, Writer } from '../../contracts/job.js';
import type { Selected } from './selection.js';

// What can be told of a job's conditions from their text. Only the server knows which rows they take.

/** A call with no arguments such as NOW(), a word for the time, a session's variable, or a table's newest value. */
const READS_CLOCK =
  /\w\s*\(\s*\d?\s*\)(?!\s*over\b)|\b(current_(date|time|timestamp)|localtime(stamp)?|sysdate|utc_(date|time|timestamp))\b|\bage\s*\(|\bselect\s+max\b|@\w|\$\$now\b/i;
const CLOCK_LITERAL = /'(now|today|yesterday|tomorrow)'/i;

/** The filter, the query and each `where` that choose a table's rows. */
export function conditionsOf({ reader, rules }: Selected, writer: Writer): SqlText[] {
  const { filter, select } = reader;
  return [filter, select.by === 'sql' ? select.sql : undefined, rules.where, writer.where].filter(
    (sql) => sql !== undefined,
  );
}

/** The SQL around the quoted variables, in pieces. */
function codeOf(conditions: readonly SqlText[]): string[] {
  return conditions.flat().map((part) => (typeof part === 'string' ? part : '?'));
}

/** Equal for conditions that differ only in their quoted variables' values. Undefined if they have none. */
export function templateOf(conditions: readonly SqlText[]): string | undefined {
  return conditions.flat().some((part) => typeof part !== 'string')
    ? digestOf(codeOf(conditions))
    : undefined;
}

/** Whether the same text takes other rows as time passes, as `t >= NOW() - INTERVAL 3 DAY` does. */
export function readsClock(conditions: readonly SqlText[]): boolean {
  const code = codeOf(conditions).join(' ');
  return CLOCK_LITERAL.test(code) || READS_CLOCK.test(code.replace(/'[^']*'/g, "''"));
}

/** Whether variables bound the rows on one side only, as in `t >= '${date}'`, so that any two values share rows. */
export function isOpenEnded(conditions: readonly SqlText[]): boolean {
  const sides = [
    ...codeOf(conditions)
      .join('')
      .matchAll(/(?<![<>-])([<>])=?\s*(?:\w+\s*\(?\s*)?\?/g),
  ];
  return new Set(sides.map(([, side]) => side)).size === 1;
}
