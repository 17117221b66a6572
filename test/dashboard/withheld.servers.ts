import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { LocalBackend } from '../../cli/backend/local.js';
import { readDirtyRows, readDirtySamples } from '../../shared/operations/overview/dirty.js';
import { openTable, viewTable } from '../../shared/operations/overview/tables.js';
import { textWithout, Withholding } from '../../shared/operations/overview/withheld.js';
import { sailfan, startSailfan, writeJob } from '../cli/sailfan.js';
import { expectStatus, useShop } from '../cli/shop.js';
import { folderWith, typed } from '../connectors/file/files.js';
import { scratchFolder } from '../rig/scratch.js';
import { served } from './dashboard.js';

const shop = useShop();
const open = (warehouse: string) => new LocalBackend(warehouse, undefined).openWarehouse();

it('withholds a malformed record once its job masks a column, though no run has committed', async () => {
  const [file, warehouse] = [join(scratchFolder(), 'people.json'), scratchFolder()];
  writeFileSync(file, '{"id":1,"email":"a@b"}\n{"id":2,"email":"ann@private.example",}\n');
  const columns = [
    { name: 'id', type: 'long' },
    { name: 'email', type: 'string' },
  ];
  const run = async (mask?: object) => {
    const reader = { class: 'file', file_path: file, content_type: 'json', columns, mask };
    const job = writeJob({ reader, writer: { class: 'hive', db_name: 'lake', table_name: 'people' } });
    return expectStatus(await sailfan(['run', job, '--warehouse', warehouse, '--json']), 3).json.runId;
  };
  const runId = await run();
  const store = await open(warehouse);
  const shown = async () => {
    const rows = [];
    for await (const row of await readDirtyRows(store, runId, 'lake.people')) rows.push(row);
    return [rows, await readDirtySamples(store, runId)].map((each) =>
      JSON.stringify(each).includes('private.example'),
    );
  };

  expect(await shown()).toEqual([true, true]);
  await run({ email: 'null' });
  expect(await shown()).toEqual([false, false]);
});

it('withholds old partition paths, split bounds and watermarks once their columns are masked', async () => {
  await shop.database.query(`CREATE TABLE cards (number BIGINT PRIMARY KEY, town VARCHAR(40), visits INT);
    INSERT INTO cards SELECT 4111111110000 + seq, CONCAT('Private ', seq % 2), seq FROM seq_1_to_40`);
  const warehouse = scratchFolder();
  const env = { SAILFAN_MASK_KEY: 'a key that is long enough for a mask' };
  const run = async (reader: object, writer?: object) => {
    const job = shop.job('cards', {
      reader: { reader_parallelism_num: 2, ...reader },
      writer: { partition_by: ['town'], ...writer },
    });
    const ended = await shop.sailfan(['run', job, '--warehouse', warehouse, '--json'], { env });
    return expectStatus(ended, 0).json.runId;
  };
  const runId = await run({ incremental: { column: 'number' } });
  const dashboard = await served(await shop.start(['ui', '--warehouse', warehouse], { env }));
  const preview = (filter: Record<string, string>) =>
    dashboard.ask(`preview?${new URLSearchParams({ name: 'lake.orders', ...filter })}`);
  const leaks = async () => {
    const replies = {
      plan: await dashboard.ask(`plan?runId=${runId}`),
      run: await dashboard.ask(`run?runId=${runId}`),
      table: await dashboard.ask('table?name=lake.orders'),
      versions: await dashboard.ask('versions?name=lake.orders'),
      preview: await preview({}),
      rollback: await dashboard.ask('findRollbacks', { job: 'orders', vars: {} }),
    };
    expect(Object.values(replies).flatMap((reply) => reply.message ?? [])).toEqual([]);
    const holding = (text: string) =>
      Object.entries(replies).flatMap(([name, reply]) => (JSON.stringify(reply).includes(text) ? name : []));
    const guesses = [
      await preview({ partition: 'town=Private 1' }),
      await preview({ where: "town = 'Private 1'" }),
    ];
    return {
      number: holding('411111111'),
      town: holding('Private'),
      guessed: guesses.map(({ rows }) => rows.length),
    };
  };

  try {
    expect(await leaks()).toEqual({
      number: ['plan', 'table', 'preview'],
      town: ['table', 'versions', 'preview', 'rollback'],
      guessed: [20, 20],
    });
    await shop.database.query(
      'CREATE TABLE more_cards LIKE cards; INSERT INTO more_cards SELECT * FROM cards',
    );
    const masked = { table_name: 'more_cards', mask: { number: 'null', town: 'md5' } };
    await run(masked, { write_mode: 'append' });
    expect(await leaks()).toEqual({ number: [], town: [], guessed: [0, 0] });
    const { partitions, watermarks } = await dashboard.ask('table?name=lake.orders');
    expect(watermarks).toMatchObject([{ column: 'number', mark: '(withheld)' }]);
    expect(partitions.map(({ path }: any) => path.replace(/[0-9a-f]{32}/, 'md5')).sort()).toEqual([
      'town=(withheld)',
      'town=(withheld)',
      'town=md5',
      'town=md5',
    ]);
    const withholding = await Withholding.of(
      await openTable(await open(warehouse), 'lake.orders'),
      (await open(warehouse)).store,
    );
    expect(
      await withholding.notesOf(runId, ['It drops town=Private 0, town=Private 1.', 'It drops dt=1.']),
    ).toEqual(['It drops town=(withheld)', 'It drops dt=1.']);
  } finally {
    await dashboard.close();
  }
});

it('withholds the partition that an error names, once its column is masked', async () => {
  const [file, warehouse] = [join(scratchFolder(), 'towns.csv'), scratchFolder()];
  writeFileSync(file, 'id,town\n1,"Private, of A"\n');
  const run = async (status: number, job_name: string, write_mode: string, mask?: object) => {
    const job = writeJob({
      common: { job_name },
      reader: { class: 'file', file_path: file, rename: { town: 'place' }, mask },
      writer: { class: 'hive', db_name: 'lake', table_name: 'towns', partition_by: ['place'], write_mode },
    });
    return expectStatus(await sailfan(['run', job, '--warehouse', warehouse, '--json']), status).json.runId;
  };
  await run(0, 'towns', 'overwrite');
  const runId = await run(1, 'towns', 'no_overwrite');
  const dashboard = await served(await startSailfan(['ui', '--warehouse', warehouse]));
  const replies = async () => ({
    jobs: await dashboard.ask('jobs'),
    job: await dashboard.ask('job?name=towns'),
    runs: await dashboard.ask('runs?job=towns&limit=9'),
    run: await dashboard.ask(`run?runId=${runId}`),
    resume: await dashboard.ask('resume', { runId, vars: {} }),
    preview: await dashboard.ask('preview?name=lake.towns'),
    rollback: await dashboard.ask('findRollbacks', { job: 'masked', vars: {} }),
  });
  const holding = async (text: string) =>
    Object.entries(await replies()).flatMap(([name, reply]) =>
      JSON.stringify(reply).includes(text) ? name : [],
    );

  try {
    expect(await holding('place=Private')).toEqual(['jobs', 'job', 'runs', 'run', 'resume']);
    await run(0, 'masked', 'append', { town: 'md5' });
    rmSync(join(warehouse, 'lake/towns/place=Private, of A'), { recursive: true });
    expect(await holding('Private')).toEqual([]);
    expect(await holding('place=(withheld)')).toEqual(['jobs', 'job', 'runs', 'run', 'resume', 'preview']);
    expect((await replies()).run.status.report.error).toBe(
      'lake.towns: "write_mode" is "no_overwrite", and partition place=(withheld)',
    );

    await run(0, 'masked', 'overwrite', { town: 'md5' });
    rmSync(join(warehouse, '.sailfan/replaced'), { recursive: true });
    expect((await replies()).rollback.message).toMatch(/cannot be undone.*place=\(withheld\)$/);
  } finally {
    await dashboard.close();
  }
});

it.each([
  ['At dt=1/TOWN=Oslo/a.parquet.', 'At dt=1/TOWN=(withheld)'],
  ['It refused: Partition(values:[Oslo], dbName:lake)', 'It refused: Partition(values:(withheld)'],
  ['It refused: partition values=[Oslo]', 'It refused: partition values=(withheld)'],
  ['The town has no partition dt=1.', 'The town has no partition dt=1.'],
])('shows %j only up to a hidden value', (text, shown) => {
  expect([textWithout(['town'], text), textWithout([], text)]).toEqual([shown, text]);
});

it("withholds the partition in the path of a dirty row's file", async () => {
  const [folder, warehouse] = [folderWith({ 'town=Private/a.csv': 'id,town\nx,Private\n' }), scratchFolder()];
  const run = async (mask?: object) => {
    const reader = { class: 'file', file_path: folder, columns: typed('id long, town string'), mask };
    const job = writeJob({ reader, writer: { class: 'hive', db_name: 'lake', table_name: 'towns' } });
    return expectStatus(await sailfan(['run', job, '--warehouse', warehouse, '--json']), 3).json.runId;
  };
  const runId = await run();
  await run({ town: 'md5' });

  const [table] = await readDirtySamples(await open(warehouse), runId);
  expect(table!.groups[0]!.samples[0]!.key).toEqual({ file: `${folder}/town=(withheld)/a.csv`, line: '2' });
});

it("sends a file job's watermark without its list of files", async () => {
  const [file, warehouse] = [join(scratchFolder(), 'lines.csv'), scratchFolder()];
  writeFileSync(file, 'id\n1\n');
  const job = writeJob({
    reader: { class: 'file', file_path: file, incremental: true },
    writer: { class: 'hive', db_name: 'lake', table_name: 'lines' },
  });
  expectStatus(await sailfan(['run', job, '--warehouse', warehouse]), 0);
  const table = await openTable(await open(warehouse), 'lake.lines');
  expect(table.current.state.watermarks[0]!.mark).toMatch(/^1 file\n./);
  expect((await viewTable(table, (await open(warehouse)).store)).watermarks).toMatchObject([
    { mark: '1 file' },
  ]);
});
