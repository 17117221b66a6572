import { unique } from '../../shared/base/collections.js';
import { counted, formatCount, someOf } from '../../shared/base/wording.js';
import type { Rollback } from '../../shared/destinations/hive/rollback.js';
import { confirm } from '../confirm.js';
import { formatInstant, indented } from '../views/layout.js';
import * as common from '../options.js';

export const rollbackCommand = common
  .jobCommand('rollback')
  .summary("undo a job's last run")
  .description(
    "Undoes the commits of a job's last run: files, columns and watermarks all go back. It shows them and " +
      'asks first. Repeat it to go further back.',
  )
  .addArgument(common.jobArgument)
  .addOption(common.yesOption)
  .addHelpText(
    'after',
    common.examples('rollback orders.json --warehouse ./lake', 'rollback orders --env prod --yes'),
  )
  .action(async (job: string, options: common.JobOptions & { yes?: boolean }) => {
    const backend = await common.openBackend(options);
    const call = await common.openJob(backend, job, options);
    const rollbacks = await backend.findRollbacks(call);
    const { runId, committedAt } = rollbacks[0]!;
    const kinds = unique(call.file.parts.writers.map(({ connector }) => connector.kind));
    const kept = kinds
      .filter((kind) => kind !== 'hive')
      .map((kind) => `What the job wrote to ${kind} stays as it is.`);
    await confirm(
      [
        `This undoes run ${runId}, committed at ${formatInstant(committedAt)}:`,
        ...indented(rollbacks.map(lineOf)),
        ...kept,
      ],
      options,
    );
    for (const rollback of rollbacks) await backend.rollBack(call, rollback);
    common.show(options, rollbacks, () => [
      `Run ${runId} is undone in ${counted(rollbacks.length, 'table')}.`,
      ...kept,
    ]);
  });

function lineOf({ table, partitions, rowsRemoved, rowsRestored }: Rollback): string {
  const where = `${table.database}.${table.table} ${someOf(partitions)}`.trimEnd();
  return `${where}: removes ${counted(rowsRemoved, 'row')} and restores ${formatCount(rowsRestored)}`;
}
