import { readFileSync } from 'node:fs';
import { afterAll, describe, expect, it } from 'vitest';
import { openStore } from '../../shared/store/open-store.js';
import { hashed } from '../engine/forgetting.js';
import { readTable } from '../iceberg/tables.js';
import { startPglite } from './postgres.js';
import { insertOrders, orders } from './shop.js';
import { MASK_KEY, RELEASES, Site } from './site.js';

const postgres = await startPglite();
afterAll(() => postgres.stop());

describe.each(RELEASES)('a Hive-layout table that %s wrote', (release) => {
  /** Writes `ice.json`: the fixture's job, with an Iceberg writer. */
  async function open(name: string): Promise<Site> {
    const site = await new Site(postgres).restore(release, name);
    const { job } = JSON.parse(readFileSync(`${site.folder}/job.json`, 'utf8'));
    const { partition_by } = job.writer;
    const writer = { class: 'iceberg', db_name: 'ice', table_name: 'orders', partition_by };
    site.write('ice.json', JSON.stringify({ job: { ...job, writer } }));
    return site;
  }

  it('becomes an Iceberg mirror that goes on from its watermark, with the same hashes', async () => {
    const site = await open('masked');
    await postgres.query(insertOrders(13, 15));
    expect((await site.sailfan('run ice.json --from-hive lake')).rows.written).toBe(12);
    expect((await site.sailfan('run ice.json')).rows.written).toBe(3);
    const { rows } = await readTable(await openStore(`${site.folder}/warehouse`), 'ice/orders');
    expect(rows.map(([id, email]) => [id, email]).sort(([a], [b]) => +a - +b)).toEqual(
      orders(1, 15).map(({ id, email }) => [id, hashed(email, MASK_KEY)]),
    );
  });

  it('is not taken while it has rows that the release left in clear', async () => {
    const site = await open('masked-late');
    await expect(site.sailfan('run ice.json --from-hive lake')).rejects.toThrow(
      'is not masked as the job now',
    );
  });
});
