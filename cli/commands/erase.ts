import { sumOf } from '../../shared/base/collections.js';
import { SailfanError } from '../../shared/base/errors.js';
import { counted, formatCount, someOf } from '../../shared/base/wording.js';
import type { TableName } from '../../shared/contracts/catalog.js';
import type { EraseProgress, Found } from '../../shared/operations/erase/erase.js';
import type { ErasePlan } from '../../shared/operations/erase/plan-erase.js';
import type { Backend, JobCall } from '../backend/backend.js';
import { confirm, keptOutsideTheLake } from '../confirm.js';
import { indented } from '../views/layout.js';
import * as common from '../options.js';

type Counts = Pick<Found, 'rowCount' | 'replacedRowCount' | 'dirtyRowCount'>;
type TableFound = Found & { readonly table: TableName; readonly missing: readonly string[] };

const labelOf = ({ database, table }: TableName) => `${database}.${table}`;

export const eraseCommand = common
  .jobCommand('erase')
  .summary('remove the rows that meet a condition, for good')
  .description(
    "Removes rows from every partition of a job's tables, from their replaced files and quarantine, and from what " +
      'unfinished runs have staged. Watermarks stay. It shows what would go and asks first. Delete the rows from the ' +
      'source first, or a later run may copy them again.',
  )
  .addArgument(common.jobArgument)
  .requiredOption(
    '--where <condition>',
    'the rows to remove, as in a job\'s "where"; give a hashed column its clear value',
  )
  .addOption(common.tableOption)
  .addOption(common.yesOption)
  .addHelpText(
    'after',
    common.examples(
      `erase customers.json --warehouse ./lake --where "email = 'ann@example.com'"`,
      `erase shop --env prod --table 'order*' --where 'customer_id = 42' --yes`,
    ),
  )
  .action(async (job: string, options: common.JobOptions & { where: string; yes?: boolean }) => {
    const backend = await common.openBackend(options);
    const call = await common.openJob(backend, job, options);
    const plan = await backend.planErase(call, options.where);
    const found = await eraseTables(backend, call, plan, { isDryRun: true });
    const kept = keptOutsideTheLake(call);
    await confirm([...previewLines(plan, found), ...kept], options);

    const tables = await eraseTables(backend, call, plan, { isDryRun: false });
    const total = (count: keyof Counts) => sumOf(tables, (table) => table[count]);
    const erased = {
      rowCount: total('rowCount'),
      replacedRowCount: total('replacedRowCount'),
      dirtyRowCount: total('dirtyRowCount'),
    };
    if (erased.rowCount + erased.replacedRowCount === 0 && tables.some((table) => table.hasUnprovenKey)) {
      throw new SailfanError(
        'No row matches, but the table does not know which mask key made its hashes, so this one may be wrong. Run ' +
          'the job once with its usual key, which the table then remembers, and erase again.',
      );
    }
    common.show(options, { tables, skipped: plan.skipped, stoppedRuns: plan.unfinishedRuns }, () => [
      `Erased ${countsOf(erased)}.`,
      ...kept,
    ]);
    const foreignFiles = tables.flatMap((table) => table.foreignFiles);
    const leftovers = tables.flatMap(({ table, keptBecause }) =>
      keptBecause
        ? `Queries of ${labelOf(table)} no longer find the rows, but older snapshots still do, since ${keptBecause.join(', and ')}. ` +
          'Once those can expire, erase again.'
        : [],
    );
    if (foreignFiles.length > 0) {
      leftovers.push(
        `The rows may still be in ${counted(foreignFiles.length, 'file')} that sailfan did not write, and never changes: ` +
          `${someOf(foreignFiles, 20)}. Delete or rewrite those yourself.`,
      );
    }
    if (leftovers.length > 0) throw new SailfanError(leftovers.join(' '));
  });

async function eraseTables(
  backend: Backend,
  call: JobCall,
  { erasures }: ErasePlan,
  { isDryRun }: { isDryRun: boolean },
): Promise<TableFound[]> {
  const tables: TableFound[] = [];
  for (const erasure of erasures) {
    let [status, progress]: [string, EraseProgress?] = ['again'];
    while (status === 'again')
      ({ status, progress } = await backend.erase(call, { ...erasure, isDryRun, progress }));
    tables.push({ table: erasure.table, missing: erasure.missing, ...progress!.found });
  }
  return tables;
}

function previewLines({ skipped, unfinishedRuns }: ErasePlan, found: readonly TableFound[]): string[] {
  const matching = found.filter((each) => each.rowCount + each.replacedRowCount + each.dirtyRowCount > 0);
  const lacking = [
    ...found.flatMap(({ table, missing }) =>
      missing.length > 0 ? `${labelOf(table)} has no ${someOf(missing)}, so that test is false there.` : [],
    ),
    ...(skipped.length > 0
      ? [`Not searched, since they have none of the tested columns: ${someOf(skipped.map(labelOf), 50)}.`]
      : []),
  ];
  return [
    ...(matching.length > 0
      ? [
          'This removes rows for good. A table that loses any can no longer be rolled back:',
          ...indented(matching.map((each) => `${labelOf(each.table)}: ${countsOf(each)}`)),
        ]
      : [
          `No row of ${counted(found.length, 'table')} matches. Text is compared exactly, letter case included.`,
        ]),
    ...lacking,
    ...(unfinishedRuns.length > 0
      ? [`These unfinished runs are stopped, and lose what they have staged: ${someOf(unfinishedRuns)}.`]
      : []),
  ];
}

function countsOf({ rowCount, replacedRowCount, dirtyRowCount }: Counts): string {
  return `${counted(rowCount, 'row')}, ${formatCount(replacedRowCount)} in replaced files and ${formatCount(dirtyRowCount)} in quarantine`;
}
