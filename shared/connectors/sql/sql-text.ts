import { withSecrets } from '../../base/secrets.js';
import type { SqlText } from '../../contracts/job.js';

/** The SQL to send. It can hold secrets. */
export function renderSql(sql: SqlText, quoteText: (text: string) => string): string {
  return sql
    .map((part) => (typeof part === 'string' ? withSecrets(part) : quoteText(withSecrets(part.text))))
    .join('');
}

/** An author's condition or query in brackets. The line break ends any comment that it finishes with. */
export function bracketed(sql: string): string {
  let end = sql.length;
  while (end > 0 && /[\s;]/.test(sql[end - 1]!)) end--;
  return `(${sql.slice(0, end)}\n)`;
}

/** ` WHERE a AND b`, or nothing if there is no condition. Each must bind more tightly than AND. */
export function whereAll(conditions: readonly (string | undefined)[]): string {
  const given = conditions.filter((condition) => condition !== undefined);
  return given.length > 0 ? ` WHERE ${given.join(' AND ')}` : '';
}
