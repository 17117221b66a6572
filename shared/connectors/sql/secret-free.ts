import type { Reader } from '../../contracts/job.js';
import type { Source, SourceTable } from '../../contracts/source.js';
import { renderSql } from './sql-text.js';

/**
 * Keeps the values of `${env:NAME}` out of the specs and queries that a source hands out, since the plan stores them.
 * The reader's own SQL leaves with its references in place, and gets its values again on the way back in.
 */
export function secretFree<Spec, Range>(
  source: Source<Spec, Range>,
  { filter, select }: Reader,
  quoteText: (text: string) => string,
): Source<Spec, Range> {
  const sql = (select.by === 'sql' ? select.sql : filter) ?? [];
  const sent = renderSql(sql, quoteText);
  const stored = sql.map((part) => (typeof part === 'string' ? part : quoteText(part.text))).join('');
  if (sent === stored) return source;

  const swap = (table: SourceTable<Spec>, from: string, to: string): SourceTable<Spec> => ({
    ...table,
    spec: JSON.parse(JSON.stringify(table.spec), (_, value: unknown) =>
      typeof value === 'string' ? value.replaceAll(from, () => to) : value,
    ) as Spec,
  });
  const toStored = (table: SourceTable<Spec>) => swap(table, sent, stored);
  const toSent = (table: SourceTable<Spec>) => swap(table, stored, sent);
  return {
    ...source,
    describe: async (names) => (await source.describe(names)).map(toStored),
    describeQuery: source.describeQuery && (async () => toStored(await source.describeQuery!())),
    derivations: source.derivations && ((tables) => source.derivations!(tables.map(toSent))),
    split: (table, wanted) => source.split(toSent(table), wanted),
    read: (table, range, options) => source.read(toSent(table), range, options),
    increments:
      source.increments &&
      (async (requests) => {
        const taken = await source.increments!(
          requests.map((each) => ({ ...each, table: toSent(each.table) })),
        );
        return taken.map(({ table, reread, keys, ...rest }) => ({
          ...{ ...rest, table: toStored(table) },
          ...(reread && { reread: toStored(reread) }),
          ...(keys && { keys: toStored(keys) }),
        }));
      }),
    explain(table, range) {
      const explained = source.explain!(toSent(table), range);
      return { ...explained, sql: explained.sql.replaceAll(sent, () => stored) };
    },
  };
}
