import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, type AddressInfo } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';
import { Glue } from '@aws-sdk/client-glue';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import type { Store } from '../../../shared/contracts/store.js';
import { openIcebergCatalog } from '../../../shared/destinations/iceberg/catalog/open.js';
import { IcebergTable } from '../../../shared/destinations/iceberg/table.js';
import { catalogConnection } from '../../../shared/job/local-connections.js';
import { S3Store } from '../../../shared/store/s3/s3-store.js';
import { useAws } from '../../rig/aws.js';
import { createCertificates } from '../../rig/certificates.js';
import { LOOPBACK } from '../../rig/daemon.js';
import { startRestCatalog } from '../../rig/rest-catalog.js';
import { scratchFolder } from '../../rig/scratch.js';
import {
  startFaultProxy,
  type Fault,
  type FaultProxy,
  type ProxiedRequest,
  type Reply,
} from '../../store/fault-proxy.js';
import { catalogContract, commit, NEW_TABLE, type Wire } from './contract.js';
import { allowedByLentKey, guardBuckets, OauthFront } from './fronts.js';

const wire: Wire = {};
let bucket: string;
let tablesBucket: string;
let restUrl: string;
let awsProxy: FaultProxy;
let restProxy: FaultProxy;
let glue: Glue;

beforeAll(async () => {
  const aws = await useAws();
  [bucket, tablesBucket, restUrl] = await Promise.all([
    aws.createBucket(),
    aws.createBucket(),
    startRestCatalog(aws),
  ]);
  [awsProxy, restProxy] = await Promise.all([startFaultProxy(aws.endpoint), startFaultProxy(restUrl)]);
  process.env.AWS_ENDPOINT_URL = awsProxy.endpoint;
  glue = new Glue({});
});
beforeEach(() => [awsProxy, restProxy].forEach((proxy) => proxy.reset()));
afterAll(() => [awsProxy, restProxy].forEach((proxy) => proxy?.close()));

const policyOf = (silenceMs = 60_000) => ({ retries: 2, firstDelayMs: 1, silenceMs });
const storeOf = (prefix: string, silenceMs?: number) =>
  new S3Store(`s3://${bucket}/${prefix}`, policyOf(silenceMs));

function open(address: string | undefined, store: Store, silenceMs?: number) {
  const services = { store, connection: async (url: string) => catalogConnection(url) };
  return openIcebergCatalog(address, services, policyOf(silenceMs));
}

function onWire(isCommit: (request: ProxiedRequest) => boolean): Fault {
  return async (request, forward) => {
    if (!wire.interfere || !isCommit(request)) return forward();
    let reply: Reply;
    const heard = await wire.interfere(async () => void (reply = await forward()));
    if (heard === 'the reply') return reply!;
    if (heard === 'nothing') return new Promise(() => {});
    return heard === 'a server error' ? { status: 502, body: '' } : 'drop';
  };
}

describe('a directory on S3', () => {
  beforeEach(() =>
    awsProxy.inject(
      'PutObject',
      onWire(({ headers }) => 'if-none-match' in headers),
      Infinity,
    ),
  );
  catalogContract(wire, {
    open: (silenceMs) => open(undefined, storeOf('plain', silenceMs)),
    drop: async ({ database }) => storeOf('plain').delete(await storeOf('plain').listKeys(`${database}/`)),
  });
});

describe('Glue', () => {
  beforeEach(() =>
    awsProxy.inject(
      'UpdateTable',
      onWire(() => true),
      Infinity,
    ),
  );
  catalogContract(wire, {
    open: (silenceMs) => open('glue', storeOf('glue'), silenceMs),
    drop: ({ database, table }) => glue.deleteTable({ DatabaseName: database, Name: table }),
  });

  it("registers a table as Iceberg's own client does, and keeps what others have set on it", async () => {
    const catalog = await open('glue', storeOf('glue'));
    const first = await catalog.create({ database: 'shown', table: 'orders' }, NEW_TABLE);
    const fetch = async () => (await glue.getTable({ DatabaseName: 'shown', Name: 'orders' })).Table!;
    const { Name, Parameters, StorageDescriptor, TableType } = await fetch();
    StorageDescriptor!.Columns![0]!.Comment = 'The key';
    const TableInput = {
      Name,
      TableType,
      StorageDescriptor,
      Description: 'Sales',
      Parameters: { ...Parameters, pii: 'no' },
    };
    await glue.updateTable({ DatabaseName: 'shown', TableInput });

    const second = (await commit(new IcebergTable(catalog, first, Date.now), 'first'))!;
    expect(second.loaded.metadataLocation).toMatch(/\/shown\/orders\/metadata\/00001-.*\.metadata\.json$/);
    expect(await fetch()).toMatchObject({
      TableType: 'EXTERNAL_TABLE',
      Description: 'Sales',
      Parameters: {
        table_type: 'ICEBERG',
        metadata_location: second.loaded.metadataLocation,
        previous_metadata_location: first.metadataLocation,
        pii: 'no',
      },
      StorageDescriptor: {
        Location: `s3://${bucket}/glue/shown/orders`,
        Columns: [
          { Name: 'id', Type: 'bigint', Comment: 'The key', Parameters: { 'iceberg.field.id': '1' } },
          { Name: 'at', Type: 'timestamp' },
        ],
      },
    });
    expect(JSON.parse(String(awsProxy.requestsOf('UpdateTable').at(-1)!.body)).SkipArchive).toBe(true);
  });
});

describe('a REST catalog', () => {
  const isCommit = ({ url }: ProxiedRequest) => /\/tables\/\w+$/.test(url.pathname);
  beforeEach(() => restProxy.inject('POST', onWire(isCommit), Infinity));
  catalogContract(wire, {
    open: (silenceMs) =>
      open(`${restProxy.endpoint}?warehouse=s3://${bucket}/rest`, storeOf('rest'), silenceMs),
    drop: ({ database, table }) =>
      fetch(
        `${restUrl}/v1/${encodeURIComponent(`s3://${bucket}/rest`)}/namespaces/${database}/tables/${table}`,
        {
          method: 'DELETE',
        },
      ),
  });
});

describe('a REST catalog behind TLS', () => {
  it('is used only if its authority is trusted', async () => {
    const { caFile, certFile, keyFile } = await createCertificates(scratchFolder());
    const server = createServer({ cert: readFileSync(certFile), key: readFileSync(keyFile) }, (socket) => {
      const upstream = connect(Number(new URL(restUrl).port), LOOPBACK);
      pipeline(socket, upstream, socket, () => {});
    });
    await once(server.listen(0, LOOPBACK), 'listening');
    onTestFinished(() => void server.close());
    const url = `https://${LOOPBACK}:${(server.address() as AddressInfo).port}?warehouse=s3://${bucket}/tls`;
    const create = async (address: string) =>
      (await open(address, storeOf('tls'))).create({ database: 'lake', table: 'orders' }, NEW_TABLE);

    await expect(create(url)).rejects.toThrow(/TLS with .* failed/);
    expect((await create(`${url}&ca_file=${caFile}`)).metadata.location).toBe(
      `s3://${bucket}/tls/lake/orders`,
    );
  });
});

describe('a REST catalog with OAuth2', () => {
  const NAME = { database: 'lake', table: 'orders' };
  let front: OauthFront;
  beforeEach(() => {
    front = new OauthFront();
    restProxy.inject('*', front.answer, Infinity);
    awsProxy.inject('*', guardBuckets({ [tablesBucket]: allowedByLentKey }, []), Infinity);
  });

  /** It reads `secret` anew each time, as a deployment does after a refusal. */
  function logIn(secret = () => front.secret, user = 'sailfan') {
    const server = catalogConnection(`${restProxy.endpoint}?warehouse=s3://${tablesBucket}`);
    const connection = async () => ({ ...server, login: async () => ({ user, password: secret() }) });
    return openIcebergCatalog('connection:lake', { store: storeOf('oauth'), connection }, policyOf());
  }

  it('shares one token among calls that come together', async () => {
    const catalog = await logIn();
    await Promise.all([1, 2, 3].map(() => catalog.load(NAME)));
    await catalog.load(NAME);
    expect(front.tokens).toHaveLength(1);
  });

  it('renews a token that has expired before it is refused', async () => {
    front.tokenSeconds = 0;
    await (await logIn()).load(NAME);
    const sent = restProxy.requestsOf('GET').map(({ headers }) => headers.authorization);
    expect(sent).toEqual([`Bearer ${front.tokens[0]}`, `Bearer ${front.tokens[1]}`]);
  });

  it('commits once when its token is revoked and its secret rotated on the way', async () => {
    const catalog = await logIn();
    const table = new IcebergTable(catalog, await catalog.create(NAME, NEW_TABLE), Date.now);
    front.valid.clear();
    front.secret = 'rotated';
    expect((await commit(table, 'first'))!.version).toBe(table.version + 1);
    expect(front.tokens).toHaveLength(2);
  });

  it.each([
    ['secret', 'sailfan', /gave no token to the client "sailfan" \(invalid_client\)/],
    [
      'bearer token',
      '',
      /the REST catalog "lake" \(HTTP 401: The token \(hidden\) is not valid\)\. Check the login/,
    ],
  ])('names a wrong %s as the cause, and does not repeat it as the server does', async (_, user, message) => {
    const error = await (await logIn(() => 'wr0ng', user)).load(NAME).catch((thrown) => thrown);
    expect(error.message).toMatch(message);
    expect(error.message).not.toContain('wr0ng');
  });

  it('asks for another key when the lent one is about to expire', async () => {
    front.loanMs = 60_000;
    const catalog = await logIn();
    const table = new IcebergTable(catalog, await catalog.create(NAME, NEW_TABLE), Date.now);
    const firstKey = `lent-${front.lent.count}/`;
    await table.put(table.uriOf('data/probe'), Buffer.from('x'));
    const { authorization } = awsProxy.requestsOf('PutObject')[0]!.headers;
    expect(authorization).toContain('Credential=lent-');
    expect(authorization).not.toContain(firstKey);
  });
});
