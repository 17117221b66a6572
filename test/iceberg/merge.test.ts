import { describe, expect, it } from 'vitest';
import { usePglite } from '../rig/pglite.js';
import { MergeWorld } from './merge-world.js';

const pgliteWith = usePglite();

const ONE_SESSION = { consistency: 'split', reader_parallelism_num: 1 };

describe('a merge', () => {
  it('inserts new rows and updates changed ones', async () => {
    const db = await pgliteWith(`CREATE TABLE orders (id int PRIMARY KEY, note text, version int);
      INSERT INTO orders SELECT n, 'old', n FROM generate_series(1, 20) n`);
    const world = new MergeWorld(db, { ...ONE_SESSION, incremental: { column: 'version' } });
    expect(await world.merge()).toEqual([20, 0, 0]);

    await db.query(
      `UPDATE orders SET note = 'new', version = 21 WHERE id IN (3, 4); INSERT INTO orders VALUES (21, 'new', 22)`,
    );

    expect(await world.merge()).toEqual([1, 2, 0]);
    expect(await world.rows()).toEqual(await world.sourceRows());
    expect(await world.merge()).toEqual([0, 0, 0]);
  });
});
