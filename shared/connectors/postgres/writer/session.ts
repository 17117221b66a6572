import { InvalidJobError, SailfanError } from '../../../base/errors.js';
import type { Batch } from '../../../columns/batch.js';
import type { SourceName } from '../../../contracts/source.js';
import type { Need, StagedColumn, Target, WriteSession } from '../../sql/writer/dialect.js';
import { knownCharacters, type Limit } from '../../sql/writer/limits.js';
import { IDLE_SECONDS } from '../../sql/writer/settings.js';
import { SQL_LOAD_LOG } from '../../sql/writer/staging.js';
import type { Client } from '../client.js';
import { quoteName, quoteTable, quoteText } from '../quoting.js';
import type { CatalogReader } from '../session.js';
import { rowError } from './errors.js';
import { copyChunks } from './rows.js';
import { inspect } from './target.js';

const ACTION = 'write';

/** They are set in each transaction, so that a pooler hands none of them to another client. */
const SETTINGS = [
  ...[
    'statement_timeout = 0',
    'lock_timeout = 0',
    `idle_in_transaction_session_timeout = '${IDLE_SECONDS}s'`,
  ],
  ...["TimeZone = 'UTC'", "DateStyle = 'ISO, YMD'", "IntervalStyle = 'postgres'"],
  ...["client_min_messages = 'warning'", 'jit = off'],
  // When it is off, a statement that a policy would filter fails.
  'row_security = off',
  // A backend that waits in COPY for a client that has vanished learns of it only in this way.
  'tcp_keepalives_idle = 60',
];

/** A commit that is reported must survive a crash. */
const COMMIT_DURABLY =
  "SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'";

export class PostgresSession implements WriteSession, CatalogReader {
  readonly server: string;

  constructor(
    private readonly client: Client,
    private readonly database: string,
    private readonly schema: string | undefined,
  ) {
    this.server = client.server;
  }

  get isOpen(): boolean {
    return !this.client.isClosed;
  }

  inspect(table: string | SourceName): Promise<Target | undefined> {
    const isLatin1 = this.client.parameters.get('server_encoding') === 'LATIN1';
    const limits: Limit[] = isLatin1
      ? [{ kind: 'charset', name: 'LATIN1', known: knownCharacters(Array(256).keys()) }]
      : [];
    return inspect(this, typeof table === 'string' ? { table } : table, this.schema, limits);
  }

  async checkGrants({ name }: Target, needs: readonly Need[], stagingSchema: string): Promise<void> {
    const table = quoteTable(name);
    const schema = quoteName(stagingSchema);
    if (
      (await this.query(`SELECT FROM pg_namespace WHERE nspname = ${quoteText(stagingSchema)}`)).length === 0
    )
      throw new InvalidJobError(
        `${this.database} has no schema ${schema}. Create it, or correct "staging_schema".`,
      );
    const loadLog = quoteTable({ schema: stagingSchema, table: SQL_LOAD_LOG });
    // Another login may have made it. Looking it up by name would need the grant on the schema.
    const loadLogRow = `pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = ${quoteText(stagingSchema)} AND relname = ${quoteText(SQL_LOAD_LOG)}`;
    const grants = [
      ...needs.map((need) => [`${need} ON ${table}`, `has_table_privilege(${quoteText(table)}, '${need}')`]),
      ...['USAGE', 'CREATE'].map((need) => [
        `${need} ON SCHEMA ${schema}`,
        `has_schema_privilege(${quoteText(stagingSchema)}, '${need}')`,
      ]),
      ...['SELECT', 'INSERT', 'UPDATE', 'DELETE'].map((need) => [
        `${need} ON ${loadLog}`,
        `NOT EXISTS (SELECT FROM ${loadLogRow} AND NOT has_table_privilege(c.oid, '${need}'))`,
      ]),
    ];
    const [row] = await this.query(`SELECT ${grants.map(([, test]) => test).join(', ')}`);
    const missing = grants.filter((_, index) => row![index] !== 'true').map(([grant]) => grant);
    if (missing.length > 0)
      throw new SailfanError(`The login to ${this.server} needs ${missing.join(', and ')}.`);
  }

  async records<T>(query: string): Promise<T[]> {
    const [result] = await this.client.query(
      [`SELECT to_json(record) FROM (${query}) AS record`],
      'read its catalog',
    );
    return result!.rows.map(([record]) => record as T);
  }

  async query(sql: string): Promise<(string | null)[][]> {
    const [result] = await this.client.query([sql], ACTION);
    return result!.rows.map((row: (string | number | boolean | null)[]) =>
      row.map((value) => value?.toString() ?? null),
    );
  }

  change(sql: string): Promise<number> {
    return this.withNoWarning(async () => (await this.client.query([sql], ACTION))[0]!.rowCount ?? 0);
  }

  async begin(lockName: string): Promise<void> {
    const version = parseInt(this.client.parameters.get('server_version')!);
    const settings = [...SETTINGS, ...(version >= 17 ? ['transaction_timeout = 0'] : [])];
    await this.client.query(
      [
        'BEGIN ISOLATION LEVEL READ COMMITTED',
        ...settings.map((setting) => `SET LOCAL ${setting}`),
        COMMIT_DURABLY,
        `SELECT pg_advisory_xact_lock(hashtextextended(${quoteText(`sailfan ${lockName}`)}, 0))`,
      ],
      ACTION,
    );
  }

  async commit(): Promise<void> {
    // Deferred triggers run now, while a warning of theirs can still stop the commit.
    await this.change('SET CONSTRAINTS ALL IMMEDIATE');
    await this.query('COMMIT');
  }

  upload(table: string, columns: readonly StagedColumn[], batches: AsyncIterable<Batch>): Promise<number> {
    const chunks = copyChunks(
      columns.map(({ type }) => type),
      batches,
    );
    return this.withNoWarning(() =>
      this.client.copyIn(`COPY ${table} FROM STDIN (FORMAT binary)`, chunks, ACTION),
    );
  }

  close(): void {
    this.client.close();
  }

  private async withNoWarning(work: () => Promise<number>): Promise<number> {
    this.client.warningCode = undefined;
    const rowCount = await work();
    const code = this.client.warningCode as string | undefined;
    if (code !== undefined) throw rowError(this.server, `warning ${code}`);
    return rowCount;
  }
}
