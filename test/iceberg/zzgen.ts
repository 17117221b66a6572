import { DirectoryStore } from '/work/wt/core/shared/store/directory/directory-store.js';
import { IcebergWorld } from '/work/wt/core/test/iceberg/tables.js';
import { ID, TEXT } from '/work/wt/core/test/engine/memory-source.js';
const I = (name) => ({ name, type: { kind: 'int' } }),
  D = { name: 'at', type: { kind: 'date' } };
const cases = {
  drop: [
    [[ID, TEXT('part')], [1, 'a'], 'part'],
    [[ID], [1]],
  ],
  retype: [
    [[ID, TEXT('part')], [1, 'a'], 'part'],
    [[ID, I('part')], [1, 2], 'part'],
  ],
  retypeb: [
    [[ID, TEXT('part')], [1, 'a'], 'bucket(2, part)'],
    [[ID, I('part')], [1, 2], 'bucket(2, part)'],
  ],
  clash: [
    [[ID, D], [1, 1], 'day(at)'],
    [
      [ID, D, I('at_day')],
      [1, 2, 3],
    ],
  ],
};
const w: any = new IcebergWorld();
w.store = new DirectoryStore(process.argv[2]);
w.nowMs = Date.now() - 1e5;
for (const [n, steps] of Object.entries<any>(cases))
  for (const [fields, row, partition_by] of steps) {
    w.tables.orders = { fields, rows: [row] };
    console.log(n, (await w.run({ writer: { table_name: n, partition_by } })).error);
  }
