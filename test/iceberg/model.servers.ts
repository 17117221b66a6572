import { expect, it } from 'vitest';
import { createDatabase } from '../rig/databases.js';
import { MODEL_TABLE, playModel } from './model.js';

it('keeps a mirror equal to its source through 200 random steps', async () => {
  const met = new Set();
  for (let seed = 0; seed < Number(process.env.MODEL_SEEDS ?? 4); seed++) {
    const db = await createDatabase('postgres');
    await db.query(MODEL_TABLE);
    for (const each of await playModel(db, 100 + seed, 50)) met.add(each);
    await db.close();
  }
  expect([...met].sort()).toEqual([
    ...['a compaction', 'a kill after a commit', 'a kill before a commit'],
    ...['a recopy', 'delete files', 'deleted rows'],
  ]);
});
