import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Glue } from '@aws-sdk/client-glue';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { openStore } from '../../../shared/store/open-store.js';
import { writeJob, type Ended } from '../../cli/sailfan.js';
import { expectStatus, filesUnder, useShop } from '../../cli/shop.js';
import { useAws, type TestAws } from '../../rig/aws.js';
import { pyiceberg, pyicebergScript } from '../../rig/iceberg.js';
import { startRestCatalog } from '../../rig/rest-catalog.js';
import { scratchFolder } from '../../rig/scratch.js';
import { loseReply, startFaultProxy, type FaultProxy } from '../../store/fault-proxy.js';
import { allowedByLentKey, allowedByTableBucket, guardBuckets, OauthFront } from './fronts.js';
import { changeShop, expectChangedShop, fillShop, shopJob } from './shop.js';

const shop = useShop();
let aws: TestAws;
let restUrl: string;
let awsProxy: FaultProxy;
let restProxy: FaultProxy;

beforeAll(async () => {
  aws = await useAws();
  restUrl = await startRestCatalog(aws);
  [awsProxy, restProxy] = await Promise.all([startFaultProxy(aws.endpoint), startFaultProxy(restUrl)]);
});
beforeEach(() => {
  for (const proxy of [awsProxy, restProxy]) proxy.reset();
  return fillShop(shop.database).then(() => {});
});
afterAll(() => [awsProxy, restProxy].forEach((proxy) => proxy?.close()));

/** Only the program's calls go through the proxies. */
const sailfan = (command: string, job: object, args: string[], env: NodeJS.ProcessEnv = {}) =>
  shop.sailfan([command, writeJob(job), ...args], {
    env: { AWS_ENDPOINT_URL: awsProxy.endpoint, AWS_ENDPOINT_URL_S3TABLES: restProxy.endpoint, ...env },
  });

async function runTwice(job: object, args: string[], env?: NodeJS.ProcessEnv): Promise<Ended[]> {
  const first = expectStatus(await sailfan('run', job, args, env), 0);
  await changeShop(shop.database);
  return [first, expectStatus(await sailfan('run', job, args, env), 0)];
}

const inBucket = async () => ['--warehouse', `s3://${await aws.createBucket()}/raw`];
const outputOf = ({ stdout, stderr }: Ended) => stdout + stderr;
const glueClient = () => ({ type: 'glue', 'glue.endpoint': aws.endpoint, 'glue.region': 'us-east-1' });
const loginUrl = (secret: string, warehouse: string) =>
  `${restProxy.endpoint.replace('//', `//sailfan:${encodeURIComponent(secret)}@`)}?warehouse=${warehouse}`;

/** Signs each request again with botocore, and prints the signatures. */
const SIGN_AGAIN = `
import json, re
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
signatures = []
for sent in args[0]:
    names = re.search("SignedHeaders=([^,]+)", sent["headers"]["authorization"])[1].split(";")
    headers = {name: sent["headers"][name] for name in names if name != "x-amz-content-sha256"}
    request = AWSRequest(sent["method"], sent["url"], headers, sent["body"].encode())
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials("test", "test"), *args[1:])
    if "x-amz-content-sha256" in names:
        request.headers["x-amz-content-sha256"] = signer.payload(request)
    signatures.append(signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request))
print(json.dumps(signatures))`;

/** Four snapshots of 600 KB stand for the hundreds that a frequent job makes. */
const ADD_LARGE_SNAPSHOTS = `
from pyiceberg.catalog import load_catalog
table = load_catalog("test", **properties, **args[0]).load_table(args[1])
for _ in range(4):
    table.append(table.schema().as_arrow().empty_table(), {"padding": "x" * 600_000})`;

async function expectSigned(service: string, region: string): Promise<void> {
  const sent = restProxy.requests.map(({ method, url, headers, body }) => ({
    ...{ method, headers, body: String(body) },
    url: restProxy.endpoint + url.pathname + url.search,
  }));
  expect(sent.map(({ method }) => method)).toContain('POST');
  expect(sent.map(({ headers }) => headers.authorization!.split('Signature=')[1])).toEqual(
    JSON.parse(await pyicebergScript(SIGN_AGAIN, sent, service, region)),
  );
}

describe('a job that overwrites, appends and merges', () => {
  it('writes to a directory on S3', async () => {
    const args = await inBucket();
    await runTwice(shopJob('plain'), [...args, '--catalog', 'none']);
    await expectChangedShop((table) => pyiceberg(`${args[1]}/plain/${table}`));
    expect(awsProxy.requestsOf('GetTable')).toEqual([]);
  });

  it('writes to Glue, whose first replies are lost', async () => {
    awsProxy.inject('CreateTable', loseReply, 2);
    awsProxy.inject('UpdateTable', loseReply, 3);
    await runTwice(shopJob('glued'), await inBucket());
    await expectChangedShop((table) => pyiceberg(`glued.${table}`, { catalog: glueClient() }));
  });

  it('writes to a REST catalog with OAuth2 and lent keys, and shows and stores no secret', async () => {
    const [front, bucket, folder, refused] = [
      new OauthFront(),
      await aws.createBucket(),
      scratchFolder(),
      [],
    ];
    restProxy.inject('*', front.answer, Infinity);
    awsProxy.inject('*', guardBuckets({ [bucket]: allowedByLentKey }, refused), Infinity);
    const warehouse = `s3://${bucket}`;
    const env = { SAILFAN_CONNECTION_POLARIS: loginUrl(front.secret, warehouse) };
    const ended = await runTwice(shopJob('lent', { catalog: 'polaris' }), ['--warehouse', folder], env);
    expect(refused).toEqual([]);

    const tables = await openStore(warehouse);
    const stored = [
      ...filesUnder(folder).map((file) => readFileSync(file)),
      ...(await Promise.all((await tables.listKeys('')).map((key) => tables.get(key)))),
    ];
    const written = [...ended.map(outputOf), ...stored].join();
    expect(written).toContain('connection:polaris');
    for (const secret of ['s3cret', 't0ken']) expect(written).not.toContain(secret);

    const catalog = { uri: restProxy.endpoint, warehouse, credential: `sailfan:${front.secret}` };
    await expectChangedShop((table) => pyiceberg(`lent.${table}`, { catalog }));
  });

  it('writes to S3 Tables with only the calls that it supports, signed as botocore signs them', async () => {
    const [bucket, refused] = [await aws.createBucket(), []];
    awsProxy.inject('*', guardBuckets({ [bucket]: allowedByTableBucket }, refused), Infinity);
    const warehouse = `arn:aws:s3tables:eu-west-1:111122223333:bucket/${bucket}`;
    const job = shopJob('tabled', { catalog: warehouse });
    await runTwice(job, ['--warehouse', scratchFolder()], { AWS_SESSION_TOKEN: 'a/b+c=' });
    expect(refused).toEqual([]);
    expect(awsProxy.requestsOf('PutObject')[0]!.headers.authorization).toContain('/eu-west-1/s3/');
    await expectSigned('s3tables', 'eu-west-1');
    await expectChangedShop((table) =>
      pyiceberg(`tabled.${table}`, { catalog: { uri: restUrl, warehouse } }),
    );
  });

  it("keeps an S3 table's metadata far below the 5 MB at which it could not be loaded", async () => {
    const warehouse = `arn:aws:s3tables:us-east-1:111122223333:bucket/${await aws.createBucket()}`;
    const [catalog, args] = [
      { uri: restUrl, warehouse },
      ['--warehouse', scratchFolder(), '--table', 'overwritten'],
    ];
    const run = async () =>
      expectStatus(await sailfan('run', shopJob('long', { catalog: warehouse }), args), 0);
    await run();
    await pyicebergScript(ADD_LARGE_SNAPSHOTS, catalog, 'long.overwritten');
    await run();
    const { snapshots, rows } = await pyiceberg('long.overwritten', { catalog });
    expect(snapshots.map(({ sequenceNumber }) => sequenceNumber)).toEqual([5, 6]);
    expect(rows).toHaveLength(10);
  });

  it("gives Glue's REST endpoint a location in the warehouse", async () => {
    const args = await inBucket();
    const catalog = `${restProxy.endpoint}/iceberg?warehouse=111122223333&sigv4=glue`;
    expectStatus(await sailfan('run', shopJob('signed', { catalog }), args), 0);
    await expectSigned('glue', 'us-east-1');
    const { files } = await pyiceberg('signed.merged', {
      catalog: { uri: restUrl, warehouse: '111122223333' },
    });
    expect(files[0]!.path).toContain(`${args[1]}/signed/merged/data/`);
  });
});

describe('a name that is taken in Glue', () => {
  const jobOf = (writer: string, database: string) => ({
    reader: { class: 'mysql', connection: 'shop', table_name: 'merged' },
    writer: { class: writer, db_name: database, table_name: 'orders' },
  });

  it.each([
    ['hive', 'iceberg', /hive.orders in Glue is a Hive table .* Nothing was changed/],
    ['iceberg', 'hive', /iceberg.orders is not a Hive table/],
  ])("by another warehouse's %s table is refused by the writer %s", async (first, second, message) => {
    expectStatus(await sailfan('run', jobOf(first, first), await inBucket()), 0);
    const entry = () =>
      new Glue({}).getTable({ DatabaseName: first, Name: 'orders' }).then(({ Table }) => Table);
    const [before, args] = [await entry(), await inBucket()];

    const ended = await sailfan('run', jobOf(second, first), args);
    expect(ended.status).not.toBe(0);
    expect(outputOf(ended)).toMatch(message);
    expect(await entry()).toEqual(before);
    expect(await (await openStore(args[1]!)).listKeys(`${first}/`)).toEqual([]);
  });
});

describe('doctor', () => {
  const job = shopJob('checked', { catalog: 'polaris' });
  const catalogCheckOf = (ended: Ended) => ended.json.find(({ area }) => area === 'catalog');

  it('looks a table up in a REST catalog, and creates nothing', async () => {
    const front = new OauthFront();
    restProxy.inject('*', front.answer, Infinity);
    const folder = scratchFolder();
    const env = { SAILFAN_CONNECTION_POLARIS: loginUrl(front.secret, join(folder, 'tables')) };
    const ended = expectStatus(await sailfan('doctor', job, ['--warehouse', folder, '--json'], env), 0);
    expect(catalogCheckOf(ended).found).toBe('Its tables can be looked up in the REST catalog "polaris".');
    expect(restProxy.requestsOf('POST').filter(({ url }) => url.pathname.includes('namespaces'))).toEqual([]);
    expect(filesUnder(folder)).toEqual([]);
  });

  it.each([
    ['a wrong secret', () => loginUrl('wr0ng', 'lake'), /gave no token to the client "sailfan"/],
    ['no connection', () => '', /The connection "polaris" is not defined/],
    ["a database's URL", () => shop.database.url, /"polaris" is not an Iceberg catalog/],
  ])('names the fix for %s, with no warehouse', async (_, urlOf, found) => {
    restProxy.inject('*', new OauthFront().answer, Infinity);
    const ended = expectStatus(
      await sailfan('doctor', job, ['--json'], { SAILFAN_CONNECTION_POLARIS: urlOf() }),
      1,
    );
    expect(catalogCheckOf(ended)).toMatchObject({
      status: 'failed',
      found: expect.stringMatching(found),
      mend: expect.stringContaining('SAILFAN_CONNECTION_POLARIS'),
    });
    expect(outputOf(ended)).not.toContain('wr0ng');
  });

  it('names the actions that a table bucket needs', async () => {
    restProxy.inject('*', () => ({ status: 403, body: '{"message": "Access Denied"}' }), Infinity);
    const catalog = 'arn:aws:s3tables:us-east-1:111122223333:bucket/lake';
    const ended = expectStatus(await sailfan('doctor', shopJob('checked', { catalog }), ['--json']), 1);
    expect(catalogCheckOf(ended)).toMatchObject({
      found: expect.stringContaining('(HTTP 403: Access Denied). Check the AWS credentials'),
      mend: expect.stringContaining('s3tables:GetTableBucket'),
    });
  });
});
