import { Command } from 'commander';
import { formatCount } from '../../shared/base/wording.js';
import type { RunSummary } from '../../shared/contracts/report.js';
import { columns, formatInstant } from '../views/layout.js';
import { durationOf } from '../views/report.js';
import * as common from '../options.js';

const MOST_RUNS = 5000;
const MOST_ERROR_CHARACTERS = 60;

export const runsCommand = new Command('runs')
  .summary('list runs, newest first')
  .description('Lists runs, newest first.')
  .argument('[job]', "only this job's runs: its name, or its file")
  .addOption(common.warehouseOption)
  .addOption(common.envOption)
  .option('--limit <count>', 'how many to list', common.countUpTo(MOST_RUNS), 20)
  .addHelpText('after', common.examples('runs --warehouse ./lake', 'runs orders --env prod --limit 100'))
  .action(async (given: string | undefined, options: common.BackendOptions & { limit: number }) => {
    const backend = await common.openBackend(options);
    const job = given && /\.jsonc?$/.test(given) ? (await backend.readJob(given)).name : given;
    const runs = await backend.listRuns({ job, limit: options.limit });
    const heading = ['RUN', 'JOB', 'STATUS', 'TRIGGER', 'LOGICAL TIME', 'READ', 'DIRTY', 'TOOK', 'ERROR'];
    common.show(options, runs, () =>
      runs.length > 0
        ? columns([heading, ...runs.map(cellsOf)], [5, 6, 7])
        : [job ? `Job ${job} has no runs here.` : 'There are no runs here.'],
    );
  });

function cellsOf(run: RunSummary): string[] {
  const { runId, job, status, trigger, at, rows, error = '' } = run;
  const counts = [rows.read, rows.dirty].map((count) => (status === 'running' ? '' : formatCount(count)));
  const cause = error.replaceAll('\n', ' ').slice(0, MOST_ERROR_CHARACTERS);
  const more = error.length > MOST_ERROR_CHARACTERS ? '...' : '';
  const state = run.isUndone && status === 'succeeded' ? 'rolled back' : status;
  return [runId, job.name, state, trigger, formatInstant(at), ...counts, durationOf(run), cause + more];
}
