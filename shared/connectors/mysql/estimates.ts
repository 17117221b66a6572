import { hasCode } from '../sql/server-codes.js';
import { inChunks, type Session } from './session.js';

/** A table of up to this many rows is cheap to read whole while planning. */
export const SMALL_TABLE_ROWS = 20_000;
/** What is assumed of rows that can be neither counted nor estimated. Enough to use several readers. */
export const ASSUMED_ROWS = 1_000_000;
/** The server explains a view only to a login that may see its definition and the tables beneath it. */
const VIEW_NOT_EXPLAINED = 1345;

/** One table of a query's plan. */
export interface PlanNode {
  readonly rowCount: number;
  readonly index: string | null;
  readonly isInSubquery: boolean;
  /** Whether it sorts, or fills a temporary table. */
  readonly buffers: boolean;
}

/** Stands for a plan that the server will not show. It promises no index and no order. */
const HIDDEN_NODE: PlanNode = { rowCount: ASSUMED_ROWS, index: null, isInSubquery: false, buffers: true };

export function isHiddenPlan(nodes: readonly PlanNode[]): boolean {
  return nodes.includes(HIDDEN_NODE);
}

/** The optimizer's plan for each select, in few round trips. No row of a table is read. */
export async function explain(session: Session, selects: readonly string[]): Promise<PlanNode[][]> {
  const plans: PlanNode[][] = [];
  for (const some of inChunks(selects)) {
    // MySQL does not look into a forced index for its estimate, unless the query is a union.
    const union = [...some, 'SELECT 1'].map((select) => `(${select})`).join(' UNION ALL ');
    const rows = await session
      .query(`EXPLAIN /*!80000 FORMAT=TRADITIONAL */ ${union}`)
      .catch((error: unknown) => {
        if (!hasCode(error, VIEW_NOT_EXPLAINED)) throw error;
        return undefined;
      });
    const found = new Map<string, PlanNode[]>();
    let nodes: PlanNode[] = [];
    for (const row of rows ?? []) {
      // MySQL has the columns `partitions` and `filtered`, which MariaDB lacks.
      const [id, selectType] = row;
      const [index, , , rowCount] = row.slice(row.length > 10 ? 6 : 5);
      const isInSubquery = !/^(SIMPLE|PRIMARY|(UNCACHEABLE )?UNION)$/.test(selectType!);
      if (!isInSubquery) found.set(id!, (nodes = found.get(id!) ?? []));
      const buffers = /DERIVED/.test(selectType!) || /filesort|temporary/.test(row.at(-1) ?? '');
      nodes.push({ rowCount: Number(rowCount), index: index ?? null, isInSubquery, buffers });
    }
    const own = [...found.values()].slice(0, -1);
    if (own.length === some.length) plans.push(...own);
    // A union within a select looks like the one around it, and one view hides the plans of all.
    else if (some.length === 1) plans.push(rows ? own.flat() : [HIDDEN_NODE]);
    else for (const select of some) plans.push(...(await explain(session, [select])));
  }
  return plans;
}

export function rowsOfPlan(nodes: readonly PlanNode[]): number {
  return Math.max(0, ...nodes.map((node) => node.rowCount));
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
