import { execFile } from 'node:child_process';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { commandLine } from '../shared/base/wording.js';
import type { RunSummary } from '../shared/contracts/report.js';
import { CHANGED_ORDERS, CHANGES } from './shop.js';
import { SOURCES, type DemoSource, type SourceChoice } from './sources.js';

export interface DemoOptions {
  /** The built command line. */
  readonly program: string;
  /** Where the job file and the lake go, as a path that can be typed where the demo is started. */
  readonly folder: string;
  readonly source: SourceChoice;
  readonly print: (text: string) => void;
}

const QUERY_TEXT = textOf({
  reader: { class: 'iceberg', db_name: 'shop', table_name: 'orders', columns: ['id', 'status', 'total'] },
  writer: { class: 'print' },
});

export async function runDemo({ program, folder, source: choice, print }: DemoOptions): Promise<void> {
  const [jobFile, queryFile, lake] = [
    join(folder, 'shop.json'),
    join(folder, 'orders.json'),
    join(folder, 'mirror'),
  ];
  let stepCount = 0;
  const step = (title: string) => print(`\n${++stepCount}. ${title}`);

  step(`Starting ${SOURCES[choice].title}, and loading a shop in which three orders have a bad date`);
  const source = await SOURCES[choice].start();
  const sailfan = async (...args: string[]) => {
    const env = { ...process.env, SAILFAN_CONNECTION_SHOP: source.url };
    const { stdout } = await promisify(execFile)(process.execPath, [program, ...args, '--warehouse', lake], {
      env,
    });
    return stdout.trimEnd();
  };
  const show = async (...args: string[]) => {
    print(`$ ${commandLine([...args, '--warehouse', lake])}`);
    print(await sailfan(...args));
  };

  const query = () => show('preview', queryFile, '--where', CHANGED_ORDERS);

  try {
    step(`The job, ${jobFile}`);
    await rm(lake, { recursive: true, force: true });
    await mkdir(folder, { recursive: true });
    await writeFile(jobFile, jobText(source));
    await writeFile(queryFile, QUERY_TEXT);
    print(jobText(source).trimEnd());

    step('Mirroring the shop in Iceberg');
    await show('run', jobFile);

    step('The rows that were kept out');
    const [run] = JSON.parse(await sailfan('runs', '--json')) as RunSummary[];
    await show('dirty', run!.runId);

    step(`The last orders in the lake, by ${queryFile}, which reads the Iceberg table`);
    await query();

    step('Changing the source');
    for (const sql of CHANGES) {
      print(`${sql};`);
      await source.query(sql);
    }

    step('Running the job again, which merges only the changes into the orders');
    await show('run', jobFile);
  } finally {
    await source.stop();
  }

  step('The same query: one order is refunded, one is gone and one is new');
  await query();

  print(`
The source has been stopped. Its mirror stays in ${lake} until the next demo, as Iceberg tables. Try next:

  alias sailfan='node ${program}'
  sailfan runs --warehouse ${lake}
  sailfan ui --warehouse ${lake}

  export SAILFAN_CONNECTION_MINE=postgres://user:password@host/database    # or mysql://...
  sailfan init --connection mine -o mine.json
  sailfan plan mine.json
  sailfan run mine.json --warehouse ./lake`);
}

function jobText({ reader }: DemoSource): string {
  const overrides = { orders: { incremental: { column: 'updated_at' } } };
  return textOf({
    common: { job_name: 'shop', dirty_records_count_threshold: 10 },
    reader: { ...reader, connection: 'shop', tables: '*', mask: { email: 'null' }, overrides },
    writer: { class: 'iceberg', db_name: 'shop' },
  });
}

function textOf(job: object): string {
  return `${JSON.stringify({ job }, null, 2)}\n`;
}
