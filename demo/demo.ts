import { execFile } from 'node:child_process';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { RunSummary } from '../shared/contracts/report.js';
import { duckdb } from '../test/rig/readers.js';
import { SOURCES, type DemoSource, type SourceChoice } from './sources.js';

export interface DemoOptions {
  /** The built command line. */
  readonly program: string;
  /** Where the job file and the lake go, as a path that can be typed where the demo is started. */
  readonly folder: string;
  readonly source: SourceChoice;
  readonly print: (text: string) => void;
}

export async function runDemo({ program, folder, source: choice, print }: DemoOptions): Promise<void> {
  const [jobFile, lake] = [join(folder, 'shop.json'), join(folder, 'lake')];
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
    print(`$ sailfan ${args.join(' ')} --warehouse ${lake}`);
    print(await sailfan(...args));
  };

  try {
    step(`The job, ${jobFile}`);
    await mkdir(folder, { recursive: true });
    await writeFile(jobFile, jobText(source));
    print(jobText(source).trimEnd());

    step('Copying it');
    await show('run', jobFile);
  } finally {
    await source.stop();
  }

  step('The rows that were kept out');
  const [run] = JSON.parse(await sailfan('runs', '--json')) as RunSummary[];
  await show('dirty', run!.runId);

  step('Querying the lake with DuckDB');
  const query = revenueSql(lake);
  print(`${query}\n`);
  const rows = await duckdb(query);
  for (const cells of [Object.keys(rows[0]!), ...rows.map(Object.values)]) {
    print(
      cells.map((cell, place) => (place === 0 ? String(cell).padEnd(8) : String(cell).padStart(12))).join(''),
    );
  }

  print(`
The source has been stopped. The lake stays in ${lake}, as Parquet files that any engine reads. Try next:

  alias sailfan='node ${program}'
  sailfan runs --warehouse ${lake}
  sailfan ui --warehouse ${lake}

  export SAILFAN_CONNECTION_MINE=postgres://user:password@host/database    # or mysql://...
  sailfan init --connection mine -o mine.json
  sailfan plan mine.json
  sailfan run mine.json --warehouse ${lake}`);
}

function jobText({ reader }: DemoSource): string {
  const job = {
    common: { job_name: 'shop', dirty_records_count_threshold: 10 },
    reader: { ...reader, connection: 'shop', tables: '*', mask: { email: 'null' } },
    writer: { class: 'hive', db_name: 'shop' },
  };
  return `${JSON.stringify({ job }, null, 2)}\n`;
}

function revenueSql(lake: string): string {
  const files = (table: string) => `'${join(lake, 'shop', table, '*.parquet').replaceAll("'", "''")}'`;
  return `SELECT country, count(*) AS orders, sum(total) AS revenue
FROM ${files('orders')} o
JOIN ${files('customers')} c ON c.id = o.customer_id
GROUP BY country ORDER BY revenue DESC`;
}
