import { readFileSync } from 'node:fs';
import { afterAll, describe, expect, it } from 'vitest';
import { lakeOrders } from './looks.js';
import { startPglite } from './postgres.js';
import { Site } from './site.js';

const postgres = await startPglite();
afterAll(() => postgres.stop());

const open = (name: string) => new Site(postgres).restore('0.1.0', name);
const idsIn = async (site: Site) => (await lakeOrders(site)).map(({ id }) => id);
const problems = async (site: Site) =>
  (await site.sailfan('verify job.json', 1)).tables[0].differences
    .flatMap(({ samples }) => samples.map(({ key, problem }) => `${key.id} ${problem}`))
    .sort();

describe('a wrong table that 0.1.0 wrote, and found equal to its source', () => {
  it('lacks a partition whose value looked like an old date', async () => {
    const site = await open('wrongly-expired');
    expect(await idsIn(site)).toEqual([1]);
    expect(await problems(site)).toEqual(['2 missing from the lake']);

    await site.sailfan('run job.json');
    expect(await idsIn(site)).toEqual([1, 2]);
    await site.sailfan('verify job.json');
  });

  it('has a day that a moving filter replaced by a part of it', async () => {
    const site = await open('part-of-a-day');
    expect(await idsIn(site)).toEqual(Array.from({ length: 15 }, (_, at) => 8 + at));
    await site.sailfan('verify job.json', 2);

    const file = JSON.parse(readFileSync(`${site.folder}/job.json`, 'utf8'));
    file.job.writer.overwrite_other_windows = true;
    site.write('job.json', JSON.stringify(file));
    expect(await problems(site)).toEqual([1, 2, 3, 4, 5, 6, 7].map((id) => `${id} missing from the lake`));
  });

  it('keeps a partition whose last row has moved to another', async () => {
    const site = await open('stale-partition');
    expect(await idsIn(site)).toEqual([10, 10, 11]);
    expect(await problems(site)).toEqual(['10 repeated in the lake']);

    await site.sailfan('run job.json --refresh');
    expect(await idsIn(site)).toEqual([10, 11]);
    await site.sailfan('verify job.json');
  });
});
