import { expect } from 'vitest';
import { DirectoryStore } from '../../shared/store/directory/directory-store.js';
import { type Options, sailfan, writeJob } from '../cli/sailfan.js';
import { ICEBERG, readTable } from '../iceberg/tables.js';
import { startServer, type Engine, type TestDatabase, type TestServer } from '../rig/databases.js';
import { scratchFolder } from '../rig/scratch.js';

const LOG_ARGS = {
  postgres: ['-c', 'wal_level=logical', '-c', 'max_replication_slots=100'],
  mariadb: ['--log-bin=binlog', '--binlog-format=ROW', '--server-id=1'],
  mysql8: ['--log-bin=binlog', '--server-id=1'],
};

/** A private server that keeps a log of its changes. */
export function startLoggingServer(engine: Engine, args: string[] = []): Promise<TestServer> {
  return startServer(engine, { args: [...LOG_ARGS[engine], ...args] });
}

/** A job that mirrors a whole database through the built program, and a plain copy to hold it against. */
export class Mirror {
  readonly warehouse = scratchFolder();
  readonly env: NodeJS.ProcessEnv;
  moreWriters: object[] = [];
  readonly store = new DirectoryStore(this.warehouse);

  constructor(
    readonly database: TestDatabase,
    public reader: object = {},
    public writer: object = {},
    public common: object = {},
  ) {
    this.env = { SAILFAN_CONNECTION_SHOP: database.url, SAILFAN_MASK_KEY: 'a key for these tests' };
  }

  job(isPlain = false): string {
    const kind = this.database.engine === 'postgres' ? 'postgres' : 'mysql';
    return writeJob({
      common: { job_name: isPlain ? 'plain' : 'shop', ...this.common },
      reader: { class: kind, connection: 'shop', tables: ['*'], cdc: !isPlain, ...this.reader },
      writer: [{ ...ICEBERG, ...this.writer, ...(isPlain && { db_name: 'plain' }) }, ...this.moreWriters],
    });
  }

  command(name: string, args: string[] = [], job = this.job(), options: Options = {}) {
    return sailfan([name, job, '--warehouse', this.warehouse, ...args], { ...options, env: this.env });
  }

  /** The run's report, with `of` for a table's entry. */
  async run(status = 0, args: string[] = [], job = this.job()) {
    const ended = await this.command('run', ['--json', ...args], job);
    const report = JSON.parse(ended.stdout || '{}');
    const errors = report.tables?.flatMap(({ name, error }) => (error ? `${name}: ${error}` : []));
    expect(ended.status, [ended.stderr, report.error, errors].flat().join('\n')).toBe(status);
    return { ...report, of: (table: string) => report.tables.find(({ name }) => name === `lake.${table}`) };
  }

  async copyPlainly(): Promise<void> {
    await this.run(0, ['--force'], this.job(true));
  }

  /** Each row as JSON, by the columns' names, sorted. */
  async rows(table: string, database = 'lake'): Promise<string[]> {
    const { columns, rows } = await readTable(this.store, `${database}/${table}`);
    const exact = (_, value) =>
      typeof value === 'bigint' || Object.is(value, -0) || Number.isNaN(value) ? `${value}` : value;
    const named = (row) =>
      columns.map(({ name }, place) => [name, row[place]]).sort(([a], [b]) => a.localeCompare(b));
    return rows.map((row) => JSON.stringify(Object.fromEntries(named(row)), exact)).sort();
  }

  /** Call `copyPlainly` first. */
  async expectEqual(table: string): Promise<void> {
    expect(await this.rows(table), table).toEqual(await this.rows(table, 'plain'));
  }
}

export interface Case {
  /** `$t` stands for the case's own table. */
  readonly setUp: string;
  readonly change: string | string[];
  /** Set if the table is to be copied again. */
  readonly recopied?: RegExp;
}

/** Gives each case a table, copies them all, makes all the changes, and runs again. */
export async function runCases(mirror: Mirror, cases: Record<string, Case>) {
  const apply = async (sqlOf: (each: Case) => string | string[]) => {
    for (const [name, each] of Object.entries(cases))
      for (const sql of [sqlOf(each)].flat()) await mirror.database.query(sql.replaceAll('$t', name));
  };
  await apply(({ setUp }) => setUp);
  await mirror.run();
  await apply(({ change }) => change);
  const report = await mirror.run();
  await mirror.copyPlainly();
  return report;
}
