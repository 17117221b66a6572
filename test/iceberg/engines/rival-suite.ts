import { describe, expect, it } from 'vitest';
import { LEAST_COMMITS } from '../../../shared/destinations/compaction.js';
import { EVERY_TYPE_TABLE, expectEveryType } from './samples.js';
import { ORDERS, ordersTable, SharedTable, type Moment, type Partner, type Script } from './shared-table.js';

/** What only one of the engines can do. */
export interface Extras {
  /** Scripts that change no row. */
  readonly upkeep?: Record<string, Script>;
  /** Switches the engine from copy-on-write to delete files. */
  readonly otherWayToDelete?: Script;
}

const MOMENTS: Moment[] = ['before', 'reading', 'committing'];
const KEEPS_DELETED = { incremental: { column: 'revision', deletes: false } };

/** Each touches a row that the round's run changes too, and one that it does not. PostgreSQL runs them as well. */
const ROW_CHANGES: Record<string, Script> = {
  inserts: (table, round) => [
    `INSERT INTO ${table} (id, kind, note, revision) VALUES (${200 + round}, 'a', 'theirs', 0), (${300 + round}, 'b', 'theirs', 0)`,
  ],
  deletes: (table, round) => [`DELETE FROM ${table} WHERE id IN (${10 + round}, ${30 + round})`],
  updates: (table, round) => [
    `UPDATE ${table} SET note = 'theirs', kind = 'd' WHERE id IN (${60 + round}, ${70 + round})`,
  ],
  merges: (table, round) => [
    `MERGE INTO ${table} AS old
     USING (SELECT * FROM (VALUES (${10 + round}), (${80 + round}), (${400 + round})) AS ids (id)) AS new ON old.id = new.id
     WHEN MATCHED THEN UPDATE SET note = 'merged'
     WHEN NOT MATCHED THEN INSERT (id, kind, note, revision) VALUES (new.id, 'a', 'merged', 0)`,
  ],
};

/** Another engine writes to sailfan's table: between runs, while a run reads, and just as it commits. */
export function rivalSuite(partner: Partner, { upkeep, otherWayToDelete }: Extras = {}): void {
  /** A mirror with two partitions, delete files, and three snapshots to its name. */
  async function mergedTable({ reader = {}, writer = {} } = {}): Promise<SharedTable> {
    const table = await ordersTable(partner, { reader, writer: { partition_by: ['kind'], ...writer } });
    await table.change(9);
    await table.run();
    return table;
  }

  /** The run must have read its three changed rows and no more, which shows that the watermark is intact. */
  async function runRound(
    table: SharedTable,
    round: number,
    moment: Moment,
    scripts: Script[],
  ): Promise<void> {
    await table.change(round);
    const rival = () => table.execute(...scripts.map((script) => (name) => script(name, round)));
    const { error, recopied, rows } = await table.runAgainst(moment, rival);
    expect({ moment, error, recopied, read: rows.read }).toEqual({ moment, read: 3 });
  }

  it.each<[string, Script[]]>([
    ['compacts', [partner.compact]],
    ['compacts and expires the snapshots that the run began with', [partner.compact, partner.expire]],
    ...Object.entries(upkeep ?? {}).map(([name, script]): [string, Script[]] => [name, [script]]),
  ])('stays a mirror when the rival %s', async (_, scripts) => {
    const table = await mergedTable();
    for (const [at, moment] of MOMENTS.entries()) await runRound(table, at + 1, moment, scripts);
    await table.expectSourceRows();
  });

  describe.each([
    { name: 'delete files', writer: {}, prepare: [] },
    { name: 'rewritten files', writer: { rewrite_threshold: 0 }, prepare: [otherWayToDelete ?? []].flat() },
    ...(otherWayToDelete
      ? [{ name: 'delete files, as the rival does', writer: {}, prepare: [otherWayToDelete] }]
      : []),
  ])('merging with $name', ({ writer, prepare }) => {
    it.each(['reading', 'committing'] as const)(
      "keeps the rival's changes to rows, made while it is %s",
      async (moment) => {
        const table = await mergedTable({ reader: KEEPS_DELETED, writer });
        await table.execute(...prepare);
        for (const [at, script] of Object.values(ROW_CHANGES).entries()) {
          // The source gets the rival's change with no new revision, so only the rival can have brought it to the lake.
          for (const sql of script('orders', at + 1)) await table.db.query(sql);
          await runRound(table, at + 1, moment, [script]);
        }
        await table.expectSourceRows();
      },
    );
  });

  it.each([
    { name: 'overwrite', reader: { incremental: null }, writer: {}, rowCount: 100 },
    { name: 'append', reader: {}, writer: { write_mode: 'append' }, rowCount: 106 },
  ])('doubles no row when the rival compacts just as an $name commits', async ({ rowCount, ...keys }) => {
    const table = await mergedTable(keys);
    await table.change(1);
    expect(
      (await table.runAgainst('committing', () => table.execute(partner.compact))).error,
    ).toBeUndefined();
    expect(await table.select('count(*), count(DISTINCT revision)', '')).toEqual([[rowCount, rowCount]]);
  });

  it('brings back no row that the rival deletes just as sailfan compacts', async () => {
    const table = await ordersTable(partner, { reader: KEEPS_DELETED });
    const insert = (id: number) => table.db.query(`INSERT INTO orders VALUES (${id}, 'a', 'new')`);
    for (let commit = 2; commit < LEAST_COMMITS; commit++) await insert(200 + commit).then(() => table.run());
    const remove: Script = (name) => [`DELETE FROM ${name} WHERE id IN (7, 202)`];
    await table.db.query(remove('orders')[0]);
    await insert(300);
    expect((await table.runAgainst('compacting', () => table.execute(remove))).error).toBeUndefined();
    await table.expectSourceRows();
  });

  it("finds keys in the rival's files, and rewrites every type in them", async () => {
    // Java cuts a bound at 16 characters, so all of these keys have the same bounds.
    const keyed = `ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD revision SERIAL, ADD code TEXT, ADD part DECIMAL(20,2) DEFAULT -1.5,
        ADD at TIMESTAMP DEFAULT '1969-12-31 23:59:59.999999';
      UPDATE orders SET code = repeat('é😀', 10) || id; ALTER TABLE orders ADD PRIMARY KEY (code, part, at)`;
    const table = await SharedTable.create(partner, `${EVERY_TYPE_TABLE}; ${keyed}`, {
      reader: { incremental: { column: 'revision' } },
      writer: { rewrite_threshold: 0 },
    });
    await table.run();
    await table.execute((name) => [`UPDATE ${name} SET revision = 0`], partner.compact);
    await table.db.query(
      'UPDATE orders SET revision = DEFAULT WHERE id = 2; DELETE FROM orders WHERE id = 3',
    );
    expect((await table.run()).rows).toMatchObject({ inserted: 0, updated: 1, deleted: 1 });
    await expectEveryType(table, 2);
  });

  it.each(['DROP COLUMN note', 'RENAME COLUMN note TO memo'])(
    "copies a mirror again after the rival's %s",
    async (change) => {
      const table = await mergedTable();
      await table.execute((name) => [`ALTER TABLE ${name} ${change}`]);
      await table.change(1);
      expect((await table.run()).recopied).toMatch(/note/);
      await table.expectSourceRows();
    },
  );

  it('overwrites a table that the rival made, and then merges into it', async () => {
    // This creates the database.
    await ordersTable(partner);
    const table = await SharedTable.create(partner, ORDERS, {
      reader: { incremental: { column: 'revision' } },
    });
    const text = partner.textType;
    await table.execute((name) => [
      `CREATE TABLE ${name} (note ${text}, id INT NOT NULL, kind ${text})`,
      `INSERT INTO ${name} VALUES ('theirs', 500, 'a')`,
    ]);
    await table.run({ refresh: true, force: true });
    await runRound(table, 1, 'before', []);
    await table.expectSourceRows();
  });

  it('makes a mirror equal its source again after the rival has changed its rows', async () => {
    const table = await mergedTable();
    await table.execute((name) => ROW_CHANGES.inserts(name, 1));
    await table.change(1);
    await table.run();
    await table.expectSourceRows();
  });

  it.each(MOMENTS)('loses no row when the rival adds a column: %s', async (moment) => {
    const table = await mergedTable({ reader: KEEPS_DELETED, writer: { rewrite_threshold: 0 } });
    const addColumn: Script = (name) => [
      `ALTER TABLE ${name} ADD COLUMN theirs INT`,
      `UPDATE ${name} SET theirs = 7 WHERE id = 1`,
    ];
    await runRound(table, 1, moment, [addColumn]);
    await table.expectSourceRows();
    expect(await table.select('id, theirs', 'WHERE theirs IS NOT NULL')).toEqual([[1, 7]]);
  });

  it('gives up a run whose new column has lost its id to one that the rival added', async () => {
    const table = await mergedTable();
    await table.db.query(
      'ALTER TABLE orders ADD ours INT; UPDATE orders SET ours = 7, revision = DEFAULT WHERE id = 1',
    );
    const rival = () => table.execute((name) => [`ALTER TABLE ${name} ADD COLUMN theirs INT`]);
    expect(await table.runAgainst('committing', rival)).toMatchObject({ status: 'failed', isConflict: true });
    expect(await table.select('count(theirs)', '')).toEqual([[0]]);
    await table.run();
    await table.expectSourceRows('id, kind, note, ours');
  });

  it('leaves the rival no orphan to remove but those of a run that has not committed, and gives that run up', async () => {
    const table = await mergedTable();
    await runRound(table, 1, 'before', [partner.expire, partner.removeOrphans]);
    const committed = await table.select('*');

    await table.change(2);
    // S3 dates a file to the second.
    const rival = () =>
      new Promise((resolve) => setTimeout(resolve, 1000)).then(() => table.execute(partner.removeOrphans));
    expect(await table.runAgainst('reading', rival)).toMatchObject({ status: 'failed', isConflict: true });
    expect(await table.select('*')).toEqual(committed);
    expect((await table.run()).rows.read).toBe(3);
    await table.expectSourceRows();
  });

  it.each<[string, Moment, Script[]]>([
    ['between runs', 'before', []],
    ['as a run commits', 'committing', []],
    ['and then compacts and expires all that showed it', 'before', [partner.compact, partner.expire]],
    [
      'and then writes twice and expires',
      'before',
      [(name) => ROW_CHANGES.deletes(name, 2), partner.compact, partner.expire],
    ],
  ])('copies a mirror again if the rival rolls it back %s', async (_, moment, afterwards) => {
    const table = await mergedTable();
    const earlier = (await table.open()).snapshot['snapshot-id'];
    await table.change(1);
    await table.run();

    await table.change(2);
    const first = await table.runAgainst(moment, () =>
      table.execute((name) => partner.rollBack(name, earlier), ...afterwards),
    );
    if (moment !== 'before') expect(first).toMatchObject({ status: 'failed', isConflict: true });
    expect((moment === 'before' ? first : await table.run()).recopied).toMatch(/rolled it back/);
    await table.expectSourceRows();
  });

  it('goes on from its watermark when the rival has written twice and expired every snapshot of ours', async () => {
    const table = await mergedTable({ reader: KEEPS_DELETED });
    await table.db.query(ROW_CHANGES.deletes('orders', 1)[0]);
    await runRound(table, 1, 'before', [ROW_CHANGES.deletes, partner.compact, partner.expire]);
    await table.expectSourceRows();
  });
}
