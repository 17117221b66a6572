import type { LakeServices } from '../../contracts/services.js';
import { advance, versionsDue } from './advance.js';
import type { LakeTable } from './lake-table.js';
import { publishPending } from './publish.js';

/** Deletes the files that commits made before `beforeMs` replaced. */
export async function expire(start: LakeTable, beforeMs: number, services: LakeServices): Promise<void> {
  // Expiring is itself a commit, which must not call for another without end.
  const isWorthIt = async (table: LakeTable) => {
    const first = (table.manifest?.expiredThrough ?? 0) + 1;
    const due = (await versionsDue(table, beforeMs)).filter((version) => version <= start.version);
    return due.length > 1 || (due.length === 1 && (await table.manifestAt(first)).action.type !== 'expire');
  };
  let table = start;
  while (await isWorthIt(table)) {
    table = await advance(
      table,
      services.now(),
      ({ manifest }) => {
        const { state, catalog, keepReplacedDays } = manifest!;
        return Promise.resolve({
          action: { type: 'expire' },
          state,
          changes: [],
          catalog,
          keepReplacedDays,
        });
      },
      beforeMs,
    );
  }
  await publishPending(table, services);
}
