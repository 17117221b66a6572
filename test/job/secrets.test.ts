import { afterEach, describe, expect, it, vi } from 'vitest';
import { InvalidJobError } from '../../shared/base/errors.js';
import { digestOf } from '../../shared/base/ids.js';
import { itemFilter, jsonToSend } from '../../shared/connectors/mongodb/filter-text.js';
import { readJobVersions, storeJobVersion } from '../../shared/engine/run/job-versions.js';
import { resumeRun, startRun } from '../../shared/engine/run/start.js';
import { CONNECTORS } from '../../shared/registry.js';
import { warehouseKeys } from '../../shared/store/paths.js';
import { ordersOf, World } from '../engine/world.js';
import { MemoryStore } from '../store/memory-store.js';
import { bind, jobText, parse } from './jobs.js';

afterEach(() => void vi.unstubAllEnvs());

const written = (keys: object) => ({ reader: { connection: undefined, user_name: 'etl', ...keys } });
const atUrl = (db_url: string, keys = {}) => written({ connections: [{ slaves: [{ db_url }] }], ...keys });
const shownOf = (job: object) => JSON.stringify(parse(job).shown);
const METASTORE = {
  'hive.metastore.uris': 'thrift://m:9083',
  'fs.s3a.secret.key': 'hunter2',
  'x.y': 'hunter2',
};
const NOT_SQL = { connection: undefined, db_name: undefined, table_name: undefined };

describe('a job file as it is stored and shown', () => {
  it.each([
    ['mysql://etl@shopdb:hunter2@host/shop', 'mysql://etl@shopdb:(hidden)@host/shop'],
    ['jdbc:mysql://etl(1):hu@nter2:hunter2@host:1/shop', 'jdbc:mysql://etl(1):(hidden)@host:1/shop'],
    [
      'mysql://h/shop?user=a&password=x&hunter2&pwd=hunter2',
      'mysql://h/shop?user=a&password=(hidden)&(hidden)&(hidden)',
    ],
    ['mysql://${env:U}:${env:P}@${host}:3306/shop?sslMode=REQUIRED', undefined],
    ['${env:URL}', undefined],
    ['mysql://${user}:hunter2@${host}/shop', 'mysql://${user}:(hidden)@${host}/shop'],
    ['mysql://u:hunter2/x@${host}/shop', '(hidden)'],
    ['mysql://(host=${h},password=hunter2)/shop', '(hidden)'],
  ])('has the URL %s as %s', (url, shown) => {
    expect((parse(atUrl(url)).shown as any).job.reader.connections[0].slaves[0].db_url).toBe(shown ?? url);
  });

  it.each([
    atUrl('mysql://h/shop', { password: 'hunter2' }),
    atUrl('mysql://h/shop', { connection_parameters: 'keyStorePass=hunter2' }),
    { writer: { metastore_properties: METASTORE } },
    { writer: { metastore_properties: JSON.stringify(METASTORE) } },
    { writer: { hadoop_conf: { 'fs.azure.account.key.a': 'hunter2' } } },
    {
      common: { extra_properties: { a: ['hunter2'] }, messenger_auth: 'hunter2', optional: { a: 'hunter2' } },
    },
    { writer: { class: 'mongodb', table_name: undefined, mongo_url: 'mongodb://a@b:hunter2@h/db' } },
    {
      writer: {
        class: 'clickhouse',
        jdbc_url: 'jdbc:clickhouse://h',
        customized_connection_properties: { PassWord: 'hunter2' },
      },
    },
    {
      common: { optional: { 'sasl.jaas.config': 'M required username="a" password="b" key="hunter2";' } },
      writer: { ...NOT_SQL, class: 'kafka', bootstrap_servers: 'h:1', topic_name: 't' },
    },
  ])('has no secret of %j', (job) => {
    expect(shownOf(job)).not.toContain('hunter2');
  });

  it('keeps what is no secret', () => {
    const job = { reader: { mask: { password: 'null' }, rename: { image_url: 'image' }, filter: 'a = 1' } };
    expect(parse(job).shown).toMatchObject(JSON.parse(jobText(job)));
    expect(shownOf({ writer: { metastore_properties: METASTORE } })).toContain('thrift://m:9083');
  });

  it('has a version that the password of a user with @ does not change', () => {
    const [a, b] = ['a', 'b'].map((password) => parse(atUrl(`mysql://etl@shopdb:${password}@host/shop`)));
    expect([a!.hasPassword, a!.version]).toEqual([true, b!.version]);
  });

  it('is cleaned or dropped where format 1 kept a secret, whichever job runs', async () => {
    const store = new MemoryStore({ like: 'directory' });
    const contents = [
      JSON.parse(jobText(atUrl('mysql://etl@db:hunter2@host/shop'))),
      { job: { a: 'hunter2' } },
    ];
    for (const [version, content] of contents.entries()) {
      const record = { format: 1, name: 'old', version: `${version}`, content };
      await store.put(warehouseKeys.jobVersion('old', `${version}`), Buffer.from(JSON.stringify(record)));
    }
    const folder = warehouseKeys.jobVersions('old');
    const served = JSON.stringify(await readJobVersions(store, folder, CONNECTORS));
    await storeJobVersion(store, parse({}), 0);

    const keys = await store.listKeys(folder);
    expect(keys).toHaveLength(1);
    for (const text of [served, String(await store.get(keys[0]))]) {
      expect(text).toContain('mysql://etl@db:(hidden)@host/shop');
      expect(text).not.toContain('hunter2');
    }
  });
});

describe('a value from the environment', () => {
  const TEXT = `it's a "hunter2" \\`;
  const withEnv = (job: object, value: string) => {
    vi.stubEnv('V', value);
    return bind(job, { env: process.env }).job;
  };

  it.each([
    ["a = '<${V}>' AND b = ${V}", TEXT],
    ['a = 1-${V} AND t_${V}x = 1', '424242'],
    ['a = 1-${V}', '-424242'],
    ["t_${V}'${date}'", 'hunter2'],
  ])('is not in the job, and gives %s the digest of the same value written out', (sql, V) => {
    const readerOf = (text: string) => ({ reader: { filter: text, init_sql: text } });
    const { readers } = withEnv(readerOf(sql.replaceAll('${V}', '${env:V}')), V);
    expect(JSON.stringify(readers)).not.toMatch(/hunter2|424242/);
    expect(digestOf(readers)).toBe(digestOf(bind(readerOf(sql), { vars: { V } }).job.readers));
  });

  it('reaches MongoDB, in a filter and in a removal', () => {
    const mongodb = { class: 'mongodb', table_name: undefined, db_name: 'a', collection_name: 'b' };
    const pre_sql =
      '{"type": "remove", "item": [{"name": "a", "value": ${env:V}}, {"name": "b", "value": "${env:V}"}]}';
    const job: any = withEnv(
      {
        reader: { ...mongodb, filter: '{"a": ${env:V}, "b": "${env:V}"}' },
        writer: { ...mongodb, connection: 'docs', pre_sql },
      },
      '0424242',
    );
    expect(JSON.stringify(job)).not.toContain('424242');
    expect(JSON.parse(jsonToSend(job.readers[0].settings.filter))).toEqual({ a: 424242, b: '0424242' });
    expect(jsonToSend(job.writers[0].sink.settings.removal)).toBe(
      itemFilter([
        { name: 'a', value: 424242 },
        { name: 'b', value: '0424242' },
      ]),
    );
  });

  it('is hidden where a server quotes it, or a piece of it', () => {
    withEnv({ reader: { init_sql: "SET @k = '${env:V}'" } }, 'Correct-Horse-Battery');
    expect(new InvalidJobError("near 'correct-horse-battery' and 'Correct-Hor").message).toBe(
      "near '(hidden)' and '(hidden)",
    );
  });

  it('chooses the rows of a resumed run, which is refused if the value is another', async () => {
    const world = new World();
    world.tables = {
      orders: {
        ...ordersOf('a', 0),
        rows: [
          [1, TEXT],
          [2, 'other'],
          [424243, TEXT],
        ],
      },
    };
    vi.stubEnv('N', '424242');
    const job = withEnv({ reader: { where: "note = '${env:V}' AND id < ${env:N}" } }, TEXT);
    const ref = await startRun({ runId: world.newRunId(), job, trigger: 'manual' }, world.services());
    const resume = () => resumeRun({ runId: ref.runId, owner: 'me' }, world.services());

    vi.stubEnv('V', undefined);
    await world.stop({ runId: ref.runId, round: 0 }, false);
    await expect(resume()).rejects.toThrow('began with a value of V');
    vi.stubEnv('V', 'other');
    await expect(resume()).rejects.toThrow('began with another value of V');
    vi.stubEnv('V', TEXT);
    const resumed = await resume();
    await world.runLanes(resumed);
    await world.finalize({ runId: ref.runId, round: resumed.round });

    expect(await world.visibleRows()).toEqual([`1,${TEXT}`]);
    for (const key of await world.store.listKeys('.sailfan/'))
      expect(String(await world.store.get(key))).not.toMatch(/hunter2|424242/);
  });
});
