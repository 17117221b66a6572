import { expect, it, onTestFinished } from 'vitest';
import { sailfan, startSailfan, writeJob } from '../cli/sailfan.js';
import { expectStatus } from '../cli/shop.js';
import { folderWith, typed } from '../connectors/file/files.js';
import { scratchFolder } from '../rig/scratch.js';
import { cellsOf, served, useBrowser } from './dashboard.js';

const open = useBrowser();

it("tells a lake table's commit that was rolled back, also once it has expired", async () => {
  const warehouse = scratchFolder();
  const job = writeJob({
    common: { dirty_records_count_threshold: 1 },
    reader: { class: 'file', file_path: folderWith({ 'a.csv': '1\n2\nx\n' }), columns: typed('id long') },
    writers: [{ class: 'hive', db_name: 'lake', table_name: 'ids' }, { class: 'print' }],
  });
  const call = async (...args: string[]) =>
    expectStatus(await sailfan([...args, '--warehouse', warehouse]), 0);
  await call('run', job);
  await call('run', job);
  const dashboard = await served(await startSailfan(['ui', '--warehouse', warehouse]));
  onTestFinished(async () => void (await dashboard.close()));
  const statuses = async () => (await dashboard.ask('audit?days=1')).flawed.map(({ status }: any) => status);
  const [{ runId }] = (await dashboard.ask('audit?days=1')).flawed;

  await call('rollback', job, '--yes');
  const page = await open(dashboard, '/audit?table=lake.ids');
  const cells = await cellsOf(page, 'Runs with dirty rows or a variance');
  expect(cells.map(([status]) => status)).toEqual(['Rolled back', 'Committed']);
  expect(await page.locator('dt:text-is("Written") ~ dd').allInnerTexts()).toEqual(['4', '2 rolled back']);
  expect(await statuses()).toEqual(['undone', 'committed', 'committed', 'committed']);

  await call('purge', job, '--yes');
  expect(await statuses()).toEqual(['undone', 'committed', 'committed', 'committed']);
  const { tables } = await dashboard.ask(`run?runId=${runId}`);
  expect(tables.map(({ isRolledBack }: any) => isRolledBack)).toEqual([true, false]);
});
