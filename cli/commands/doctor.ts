import { counted } from '../../shared/base/wording.js';
import type { Check } from '../../shared/operations/doctor/check.js';
import { EXIT } from '../exit-status.js';
import * as common from '../options.js';

export const doctorCommand = common
  .jobCommand('doctor')
  .summary('check network, login, grants, bucket and catalog')
  .description(
    'Checks all that a run needs, and says how to mend what is wrong. With --env the checks run inside the ' +
      "deployment's network, and cover every deployed job unless one is named.",
  )
  .argument('[job]', common.jobArgument.description)
  .addHelpText('after', common.examples('doctor orders.json --warehouse s3://my-lake', 'doctor --env prod'))
  .action(async (job: string | undefined, options: common.JobOptions) => {
    const backend = await common.openBackend(options);
    const checks = await backend.doctor(
      job === undefined ? undefined : await common.openJob(backend, job, options),
    );
    const failedCount = checks.filter(({ status }) => status === 'failed').length;
    common.show(options, checks, () => [
      ...checks.flatMap(linesOf),
      failedCount === 0 ? 'No check failed.' : `${failedCount} of ${counted(checks.length, 'check')} failed.`,
    ]);
    if (failedCount > 0) process.exitCode = EXIT.failed;
  });

function linesOf({ status, area, subject, found, mend }: Check): string[] {
  const lead = `${status.padEnd(9)}${area.padEnd(9)}`;
  return [`${lead}${subject}: ${found}`, ...(mend ? [' '.repeat(lead.length) + mend] : [])];
}
