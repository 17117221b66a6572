import { whereAll } from '../sql/sql-text.js';
import type { Session } from './session.js';
import type { PostgresTable } from './spec.js';
import { columnSql } from './spec.js';

type Explained = [{ Plan: { 'Plan Rows': number; 'Plan Width': number } }];

/**
 * The tables with the planner's estimates of their rows under their conditions, in one round trip. Planning
 * also shows at once any fault in a filter, a missing grant, or row security.
 */
export async function withPlannerEstimates(
  session: Session,
  tables: readonly PostgresTable[],
): Promise<PostgresTable[]> {
  const results = await session.run(
    tables.map(({ spec }) => {
      const columns = spec.columns.map(({ name }) => columnSql(spec, name)).join(', ');
      return `EXPLAIN (FORMAT JSON) SELECT ${columns} FROM ${spec.from}${whereAll(spec.conditions)}`;
    }),
    `plan a read of ${tables.length === 1 ? tables[0]!.label : 'the tables'}`,
  );
  return tables.map((table, index) => {
    const [{ Plan: plan }] = results[index]!.rows[0]![0] as Explained;
    const estimatedRows = plan['Plan Rows'];
    // The planner's width leaves out values that are stored out of line.
    const rowBytes = Math.max(plan['Plan Width'], table.estimatedBytes / Math.max(1, table.estimatedRows));
    return { ...table, estimatedRows, estimatedBytes: Math.round(estimatedRows * rowBytes) };
  });
}
