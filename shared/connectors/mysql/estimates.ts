import type { Session } from './session.js';
import { inChunks } from './session.js';

/** A table of up to this many rows is cheap to read whole while planning. */
export const SMALL_TABLE_ROWS = 20_000;

/** One table of a query's plan. */
export interface PlanStep {
  readonly rowCount: number;
  readonly index: string | null;
  /** Whether it sorts, or fills a temporary table. */
  readonly buffers: boolean;
}

/** The optimizer's plan for each select, in few round trips. No row of a table is read. */
export async function explain(session: Session, selects: readonly string[]): Promise<PlanStep[][]> {
  const plans: PlanStep[][] = [];
  for (const some of inChunks(selects)) {
    const format = '/*!80000 FORMAT=TRADITIONAL */';
    const rows = await session.query(
      `EXPLAIN ${format} ${some.map((select) => `(${select})`).join(' UNION ALL ')}`,
    );
    const found = new Map<string, PlanStep[]>();
    let steps: PlanStep[] = [];
    for (const row of rows) {
      // MySQL has the columns `partitions` and `filtered`, which MariaDB lacks.
      const [id, selectType] = row;
      const [index, , , rowCount] = row.slice(row.length > 10 ? 6 : 5);
      if (/^(SIMPLE|PRIMARY|(UNCACHEABLE )?UNION)$/.test(selectType!)) {
        found.set(id!, (steps = found.get(id!) ?? []));
      }
      const buffers = /DERIVED/.test(selectType!) || /filesort|temporary/.test(row.at(-1) ?? '');
      steps.push({ rowCount: Number(rowCount), index: index ?? null, buffers });
    }
    if (found.size === some.length) plans.push(...found.values());
    // A union within a select looks like the one around it.
    else if (some.length === 1) plans.push([...found.values()].flat());
    else for (const select of some) plans.push(...(await explain(session, [select])));
  }
  return plans;
}

export function rowsOfPlan(steps: readonly PlanStep[]): number {
  return Math.max(0, ...steps.map((step) => step.rowCount));
}

/** Counts the rows of each `FROM ... WHERE ...`, but stops at `most`. */
export async function countUpTo(
  session: Session,
  sources: readonly string[],
  most: number,
): Promise<number[]> {
  const selects = sources.map(
    (source) => `SELECT COUNT(*) FROM (SELECT 1 FROM ${source} LIMIT ${most}) AS counted`,
  );
  return (await session.values(selects)).map(Number);
}
