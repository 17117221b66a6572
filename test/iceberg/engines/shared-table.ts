import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, vi } from 'vitest';
import { openServices } from '../../../cli/runner/services.js';
import { newRunId } from '../../../shared/base/ids.js';
import type { Services } from '../../../shared/contracts/services.js';
import { openIcebergCatalog } from '../../../shared/destinations/iceberg/catalog/open.js';
import { IcebergTable } from '../../../shared/destinations/iceberg/table.js';
import { DatabaseWorld } from '../../engine/database-world.js';
import { createDatabase, type TestDatabase } from '../../rig/databases.js';

/** Statements about a table, given its full name. `round` tells one call of a test from the next. */
export type Script = (table: string, round?: number) => string[];

/** A query engine that shares a catalog with sailfan, and the SQL in which engines differ. */
export interface Partner {
  query(sql: string): Promise<unknown[][]>;
  /** The engine's name for the catalog. */
  readonly catalogName: string;
  /** How a job reaches it. */
  place(): { warehouse: string; catalog?: string };
  readonly textType: string;
  /** The hidden column that names a row's file. */
  readonly fileColumn: string;
  metadataTable(table: string, kind: 'partitions' | 'snapshots'): string;
  readonly compact: Script;
  /** These two spare nothing for being young. */
  readonly expire: Script;
  readonly removeOrphans: Script;
  rollBack(table: string, snapshotId: bigint): string[];
}

/** When a rival gets in a run's way. At `committing`, the run has written its delete files and manifests. `compacting` is the same for its upkeep. */
export type Moment = 'before' | 'reading' | 'committing' | 'compacting';

/** A job from PostgreSQL's table `orders` to an Iceberg table of its own, which the partner can read and write. */
export class SharedTable extends DatabaseWorld {
  readonly name = { database: 'mirror', table: `t_${randomBytes(4).toString('hex')}` };

  private constructor(
    db: TestDatabase,
    private readonly partner: Partner,
    private readonly real: Services,
    /** The job's keys, which a test may edit between runs. */
    readonly keys: { reader: any; writer: any },
  ) {
    super(db, {});
  }

  static async create(
    partner: Partner,
    sql: string,
    { reader = {}, writer = {} } = {},
  ): Promise<SharedTable> {
    const db = await createDatabase('postgres');
    await db.query(sql);
    const services = await openServices({ warehouse: partner.place().warehouse, connections: new Map() });
    return new SharedTable(db, partner, services, { reader: { ...reader }, writer: { ...writer } });
  }

  get fullName(): string {
    return `${this.partner.catalogName}.${this.name.database}.${this.name.table}`;
  }

  override services(changes = {}) {
    const { store, chooseCatalog, openCatalog, now } = this.real;
    return super.services({ store, chooseCatalog, openCatalog, now, ...changes });
  }

  override job() {
    this.nowMs = Date.now();
    const { database, table } = this.name;
    const own = {
      class: 'iceberg',
      db_name: database,
      table_name: table,
      catalog: this.partner.place().catalog,
    };
    return super.job({
      common: { job_name: table },
      reader: this.keys.reader,
      writer: { ...own, ...this.keys.writer },
    });
  }

  override newRunId() {
    return newRunId(new Date());
  }

  /** Runs the job, which must succeed, and returns the report on its table. */
  override async run(request = {}) {
    const report = await super.run({}, request);
    expect(report.error).toBeUndefined();
    return report.tables[0];
  }

  /** Runs the job with a rival in its way, and returns the report on its table. */
  async runAgainst(moment: Moment, rival: () => Promise<unknown>) {
    let hasActed = false;
    const actAt = async (now: Moment) => {
      if (now !== moment || hasActed) return;
      hasActed = true;
      await rival();
    };
    const { update } = IcebergTable.prototype;
    const spy = vi.spyOn(IcebergTable.prototype, 'update').mockImplementation(async function (
      this: IcebergTable,
      ...args
    ) {
      const [{ snapshot } = {}]: any[] = args[0].filter(({ action }) => action === 'add-snapshot');
      if (snapshot) await actAt(snapshot.summary.operation === 'replace' ? 'compacting' : 'committing');
      return update.apply(this, args);
    });
    onTestFinished(() => spy.mockRestore());

    await actAt('before');
    const staged = await this.stage();
    await actAt('reading');
    const report = await this.finalize(staged);
    spy.mockRestore();
    expect(hasActed).toBe(true);
    return report.tables[0];
  }

  /** Has the partner run the scripts. */
  async execute(...scripts: Script[]): Promise<void> {
    for (const script of scripts) for (const sql of script(this.fullName)) await this.partner.query(sql);
  }

  /** The partner's answer. */
  select(columns: string, rest = 'ORDER BY id'): Promise<unknown[][]> {
    return this.partner.query(`SELECT ${columns} FROM ${this.fullName} ${rest}`);
  }

  async sourceRows(columns = ORDER_COLUMNS): Promise<unknown[][]> {
    const rows = await this.db.query(`SELECT ${columns} FROM orders ORDER BY id`);
    return rows.map((row) => Object.values(row));
  }

  async expectSourceRows(columns = ORDER_COLUMNS): Promise<void> {
    const asText = (rows: unknown[][]) => rows.map((row) => row.map(String).join(' | '));
    expect(asText(await this.select(columns))).toEqual(asText(await this.sourceRows(columns)));
  }

  /** The newest version, as sailfan sees it. */
  async open(): Promise<IcebergTable> {
    const address = this.job().writers[0].iceberg.catalog ?? this.real.chooseCatalog(undefined);
    return (await IcebergTable.open(await openIcebergCatalog(address, this.real), this.name, Date.now))!;
  }

  async countFiles(): Promise<{ data: number; deletes: number }> {
    const live = await (await this.open()).liveFiles();
    return { data: live.length, deletes: new Set(live.flatMap(({ deletes }) => deletes)).size };
  }

  /**
   * Changes the source in a way of its own for each round from 1 to 9: it updates a row, moves one to another kind,
   * and inserts one. It also deletes one, unless the job would keep it.
   */
  async change(round: number): Promise<void> {
    const note = `'round ${round}'`;
    await this.db.query(`
      INSERT INTO orders VALUES (${10 + round}, 'a', ${note}), (${60 + round}, 'c', ${note}), (${200 + round}, 'b', ${note})
      ON CONFLICT (id) DO UPDATE SET kind = excluded.kind, note = excluded.note, revision = excluded.revision`);
    if (this.keys.reader.incremental?.deletes !== false)
      await this.db.query(`DELETE FROM orders WHERE id = ${20 + round}`);
  }
}

const ORDER_COLUMNS = 'id, kind, note';

export const ORDERS = `
  CREATE TABLE orders (id INT PRIMARY KEY, kind TEXT, note TEXT, revision SERIAL);
  INSERT INTO orders SELECT id, CASE WHEN id <= 50 THEN 'a' ELSE 'b' END, 'first' FROM generate_series(1, 100) AS id`;

/** 100 orders of two kinds, after the first run. By default the job is an incremental merge. */
export async function ordersTable(partner: Partner, { reader = {}, writer = {} } = {}): Promise<SharedTable> {
  const table = await SharedTable.create(partner, ORDERS, {
    reader: { incremental: { column: 'revision' }, ...reader },
    writer,
  });
  await table.run();
  return table;
}
