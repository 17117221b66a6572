import { InvalidJobError, SailfanError, TransientError } from '../../base/errors.js';
import { type CodeTable, wordsFor } from '../sql/server-codes.js';

export const TABLE_EXISTS = 57;
export const UNKNOWN_TABLE = 60;
export const LOGIN_REFUSED = [192, 193, 194, 195, 516];

const PASSING_FAULTS: CodeTable = [
  ['is running too many queries', [202, 203, 439]],
  ['is still running an earlier attempt', [216]],
  ['is short of memory', [173, 241]],
  ['has too many parts that wait to be merged', [252]],
  ['timed out', [159, 209, 473]],
  ['was told to kill the query', [236, 394]],
  ['lost its connection to another server', [210, 225, 242, 279, 319, 999]],
  ['saw the table being dropped', [218]],
];
/** Faults of a value, which their messages quote. */
const VALUE_FAULTS: CodeTable = [
  ['cannot read some text as a number, a time or the like', [6, 26, 27, 38, 41, 72, 376]],
  ['cannot convert a value to the type that is asked for', [53, 70, 349, 407]],
  ['divided by zero', [153]],
  ['found a row that fails a constraint or a throwIf', [395, 469]],
];
/** Faults of the SQL itself. Their messages quote SQL and never a row. */
const BAD_SQL = new Set([16, 42, 43, 46, 47, 59, UNKNOWN_TABLE, 62, 81, 184]);
/** Faults of rights, disks and limits, whose messages quote no row. */
const PLAIN = new Set([44, 122, 164, 201, 243, 291, 359, 392, 452, 497]);

/** The code in the server's text for an exception. */
export function codeIn(text: string): number | undefined {
  const [, code] = /Code: (\d+)[.,] [^\n]{0,40}Exception/.exec(text) ?? [];
  return code === undefined ? undefined : Number(code);
}

/** Leave `message` out where the SQL itself holds values of rows. */
export function serverError(server: string, code: number, message?: string): SailfanError {
  const options = { cause: { code } };
  const passing = wordsFor(PASSING_FAULTS, code);
  if (passing) return new TransientError(`${server} ${passing} (code ${code}).`, options);
  if (message !== undefined && (BAD_SQL.has(code) || PLAIN.has(code))) {
    const words = message.replace(/^.*?Exception: |, e\.what\(\).*/gs, '').slice(0, 400);
    const said = `${server} says: ${words.trim().replace(/\.$/, '')} (code ${code}).`;
    return BAD_SQL.has(code) ? new InvalidJobError(said, options) : new SailfanError(said, options);
  }
  const fault = wordsFor(VALUE_FAULTS, code);
  const why = fault
    ? ` It ${fault}. Look at the expressions in "sql_filter", the view, or the table's defaults and keys.`
    : '';
  return new SailfanError(
    `${server} failed a query with code ${code}.${why} Its message may quote a row, so it is left out. ` +
      "The server's own log has it.",
    options,
  );
}
