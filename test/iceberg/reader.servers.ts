import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { sailfan, writeJob } from '../cli/sailfan.js';
import { useAws } from '../rig/aws.js';
import { pyicebergScript } from '../rig/iceberg.js';
import { startRestCatalog } from '../rig/rest-catalog.js';
import { scratchFolder } from '../rig/scratch.js';

const SCRIPT = readFileSync(new URL('write-foreign.py', import.meta.url), 'utf8');

/** Runs a job that prints the reader's rows. */
function print(reader: object, warehouse = scratchFolder()) {
  const job = writeJob({ reader: { class: 'iceberg', ...reader }, writer: { class: 'print' } });
  return sailfan(['run', job, '--warehouse', warehouse]);
}

async function rowsOf(reader: object, warehouse?: string) {
  const { status, stdout, stderr } = await print(reader, warehouse);
  expect(status, stdout + stderr).toBe(0);
  return (stdout.match(/^\{.*\}$/gm) ?? []).sort();
}

describe("pyiceberg's tables in a REST catalog", () => {
  let catalog: string;
  let files: Record<string, string>;
  beforeAll(async () => {
    const [url, warehouse] = [await startRestCatalog(await useAws()), `file://${scratchFolder()}`];
    catalog = `${url}?warehouse=${warehouse}`;
    files = JSON.parse(await pyicebergScript(SCRIPT, url, warehouse));
  });

  it.each([
    [
      'types',
      [
        '{"id":1,"big":9007199254740993,"price":-12.50,"day":"1969-12-31","at":"2024-02-29T13:00:00.000001Z",' +
          '"clock":"01:02:03.000004","token":"00000000-0000-0000-0000-0000000000ff","tags":["a",null],' +
          '"place":{"city":"Zürich","zip":8001},"counts":{"x":1}}',
        '{"id":2,"big":null,"price":null,"day":null,"at":null,"clock":null,"token":null,"tags":null,"place":null,"counts":null}',
      ],
    ],
    [
      'changed',
      [
        '{"id":1,"b":"a1","a":"b1","c":null}',
        '{"id":3,"b":"a3","a":"b3","c":null}',
        '{"id":5000000000,"b":"new b","a":"new a","c":"x/y z"}',
      ],
    ],
    ['format1', ['{"id":1}', '{"id":2}']],
    ['adopted', ['{"renamed":1}', '{"renamed":2}']],
    ['empty', []],
  ])('are read: %s', async (table_name, rows) => {
    expect(await rowsOf({ catalog, db_name: 'theirs', table_name })).toEqual(rows);
  });

  it('include one of ours, which needs no "catalog" in the warehouse that wrote it', async () => {
    const [warehouse, name] = [scratchFolder(), { db_name: 'theirs', table_name: 'copy' }];
    const job = writeJob({
      reader: { class: 'iceberg', catalog, db_name: 'theirs', table_name: 'format1' },
      writer: { class: 'iceberg', catalog, ...name },
    });
    expect(await sailfan(['run', job, '--warehouse', warehouse])).toMatchObject({ status: 0 });
    expect(await rowsOf(name, warehouse)).toEqual(['{"id":1}', '{"id":2}']);
  });

  it('are read by a metadata file, and not by their folder, which does not say which is current', async () => {
    expect(await rowsOf({ file_path: files.changed })).toHaveLength(3);
    const refused = await print({ file_path: dirname(dirname(files.changed)) });
    expect([refused.status, refused.stderr]).toEqual([2, expect.stringContaining('belongs to a catalog')]);
  });

  it('are refused in format 3', async () => {
    const metadata = readFileSync(files.types.replace(/^file:/, ''), 'utf8');
    const file_path = join(scratchFolder(), 'v1.metadata.json');
    writeFileSync(file_path, metadata.replace(/"format-version" ?: ?2/, '"format-version":3'));
    const refused = await print({ file_path });
    expect([refused.status, refused.stderr]).toEqual([2, expect.stringContaining('has Iceberg format 3')]);
  });
});

it('reads a table of ours from Glue, and from its folder in another warehouse', async () => {
  const job = writeJob({
    reader: { class: 'fake', total_count: 3, columns: [{ name: 'id', type: 'long' }] },
    writer: { class: 'iceberg', db_name: 'ours', table_name: 't' },
  });
  const [bucket, folder] = [`s3://${await (await useAws()).createBucket()}/lake`, scratchFolder()];
  for (const warehouse of [bucket, folder])
    expect(await sailfan(['run', job, '--warehouse', warehouse])).toMatchObject({ status: 0 });

  expect(await rowsOf({ db_name: 'ours', table_name: 't' }, bucket)).toHaveLength(3);
  expect(await rowsOf({ file_path: join(folder, 'ours', 't') })).toHaveLength(3);
});
