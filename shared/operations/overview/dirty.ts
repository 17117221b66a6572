import { InvalidJobError } from '../../base/errors.js';
import type { Store } from '../../contracts/store.js';
import { readReceipts } from '../../engine/copy/receipt.js';
import { totalsOfTables } from '../../engine/finalize/audit.js';
import { readQuarantineFile, type QuarantinedRow } from '../../engine/maintenance/stored-rows.js';
import { latestRound, readRound } from '../../engine/run/round.js';
import { readPlan } from '../../engine/run/start.js';
import { tableLabel } from '../../store/paths.js';

/** All of one table's dirty rows, read a file at a time. It throws at once if they are gone. */
export async function readDirtyRows(
  store: Store,
  runId: string,
  label: string,
): Promise<AsyncIterable<QuarantinedRow>> {
  const plan = await readPlan(store, runId);
  const index = plan.tables.findIndex(({ name }) => tableLabel(name) === label);
  if (index < 0) throw new InvalidJobError(`Run ${runId} has no table ${label}.`);
  const round = await readRound(store, await latestRound(store, runId));
  const { quarantine } = totalsOfTables(plan, round, await readReceipts(store, runId))[index]!;
  const read = async (key: string) => {
    const rows = await readQuarantineFile(store, key);
    if (rows) return rows;
    throw new InvalidJobError(`The dirty rows of run ${runId} have been purged.`);
  };
  const first = quarantine[0] === undefined ? [] : await read(quarantine[0]);

  return (async function* () {
    for (const [place, file] of quarantine.entries()) yield* place === 0 ? first : await read(file);
  })();
}
