// Each test fails if a library changes a private part that sailfan uses. Run them after raising a pinned version.
import { readFileSync } from 'node:fs';
import { Zstd } from '@hpcc-js/wasm-zstd';
import { ByteWriter } from 'hyparquet-writer';
import { writeMetadata } from 'hyparquet-writer/src/metadata.js';
import { unconvertMinMax } from 'hyparquet-writer/src/unconvert.js';
import { parquetMetadata } from 'hyparquet';
import { parquetHeader } from 'hyparquet/src/column.js';
import { parseFloat16 } from 'hyparquet/src/convert.js';
import { readVarInt, readZigZagBigInt } from 'hyparquet/src/thrift.js';
import thrift from 'thrift';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { bundleProgram } from '../../scripts/bundle-program.js';
import { viewOf } from '../../shared/columns/bytes.js';
import { Cluster } from '../../shared/connectors/kafka/cluster.js';
import { Client as MysqlClient } from '../../shared/connectors/mysql/client.js';
import { Client as PostgresClient } from '../../shared/connectors/postgres/client.js';
import { NO_SERVER_CONNECTION } from '../../shared/contracts/connection.js';
import { readValue, writeValue } from '../../shared/destinations/hive/catalog/metastore/structs.js';
import { loadCodec } from '../../shared/formats/parquet/codecs.js';
import { listen } from '../connectors/mysql/relay.js';

const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex');

/** A server that greets each connection, and answers each chunk with the next of `answers`. */
async function scriptedServer(answers: ((request: Buffer) => Buffer)[], greeting = Buffer.alloc(0)) {
  const requests: Buffer[] = [];
  const port = await listen((socket) => {
    socket.write(greeting);
    socket.on('data', (request: Buffer) => {
      const answer = answers[requests.push(request) - 1];
      if (answer) socket.write(answer(request));
    });
  });
  const endpoint = { host: '127.0.0.1', port };
  return { requests, settings: { endpoint, login: { user: 'u', password: '' }, timeoutSeconds: 60 } };
}

it.each([
  '@hpcc-js/wasm-zstd',
  '@platformatic/kafka',
  'hyparquet',
  'hyparquet-writer',
  'mysql2',
  'pg',
  'thrift',
])('%s is pinned to the version that is tested here', (name) => {
  const { version } = JSON.parse(readFileSync(`node_modules/${name}/package.json`, 'utf8'));
  expect(manifest.devDependencies[name]).toBe(version);
});

it('mysql2 lends its socket, and takes it back', async () => {
  const packet = (sequence: number, body: Buffer) =>
    Buffer.concat([Buffer.of(body.length, 0, 0, sequence), body]);
  const ok = (sequence: number) => packet(sequence, hex('00 00 00 0200 0000'));
  const [version, id, salt, flags] = ['0a 382e3000', '01000000', '61'.repeat(8), '0082 2d 0200 0000 15'];
  const greeting = packet(
    0,
    hex(`${version} ${id} ${salt} 00 ${flags} ${'00'.repeat(10)} ${'61'.repeat(12)} 00`),
  );
  const { settings } = await scriptedServer(
    [() => ok(2), () => Buffer.from('not a packet'), () => ok(1)],
    greeting,
  );
  const client = await new MysqlClient(settings).connect();
  onTestFinished(() => client.close());

  const answer = await client.lend(async (wire) => {
    await wire.write([Buffer.from('ping')]);
    return wire.read(12);
  });

  expect(answer.toString()).toBe('not a packet');
  expect(await client.query('DO 1')).toEqual([]);
});

describe('pg', () => {
  const message = (letter: string, body: string | Buffer) =>
    Buffer.concat([Buffer.of(letter.charCodeAt(0), 0, 0, 0, body.length + 4), Buffer.from(body)]);
  const READY = message('Z', 'I');
  const completed = (tag: string) => Buffer.concat([message('C', `${tag}\0`), READY]);
  const BACKEND_KEY = '00000007 0000002a';

  async function connect(...answers: (() => Buffer)[]) {
    const welcome = [
      message('R', hex('00000000')),
      message('S', 'TimeZone\0UTC\0'),
      message('K', hex(BACKEND_KEY)),
      READY,
    ];
    const { requests, settings } = await scriptedServer([() => Buffer.concat(welcome), ...answers]);
    const client = await new PostgresClient({ ...settings, database: 'd' }).connect();
    onTestFinished(() => client.close());
    return { client, requests };
  }

  it("tells the server's parameters", async () => {
    expect([...(await connect()).client.parameters]).toEqual([['TimeZone', 'UTC']]);
  });

  it("lets an answer's bytes be diverted, and parses those that are passed on", async () => {
    const { client } = await connect(() => Buffer.from('not a message'));
    const onBytes = vi.fn(String);
    const { answer, passOn, giveBack } = client.divert(['COPY t TO STDOUT'], 'read', onBytes);
    await vi.waitFor(() => expect(onBytes).toHaveReturnedWith('not a message'), 60_000);
    giveBack();
    passOn(completed('COPY 3'));

    expect(await answer).toMatchObject([{ rowCount: 3 }]);
  });

  it('leaves the data of a COPY FROM STDIN to us', async () => {
    const { client, requests } = await connect(
      () => message('G', hex('01 0000')),
      () => completed('COPY 0'),
    );

    expect(await client.copyIn('COPY t FROM STDIN', [], 'write')).toBe(0);
    expect(requests[2]).toEqual(message('c', ''));
  });

  it("cancels a query with the backend's key", async () => {
    const { client, requests } = await connect();
    const failed = expect(client.query(['SELECT 1'], 'wait')).rejects.toThrow('was lost');
    client.close();
    await failed;

    await vi.waitFor(() => expect(requests).toContainEqual(hex(`00000010 04d2162e ${BACKEND_KEY}`)), 60_000);
  });

  it('looks for a Response in the file where the bundle hides it', () => {
    expect(readFileSync('node_modules/pg/lib/stream.js', 'utf8')).toContain('typeof Response');
  });
});

describe("Kafka's client", () => {
  it('sends our older requests to an older broker, and lets us drop its socket', async () => {
    // The broker has Metadata, which is request 3, in versions 0 to 8.
    const versions = (request: Buffer) =>
      Buffer.concat([hex('00000010'), request.subarray(8, 12), hex('0000 00000001 0003 0000 0008')]);
    const { requests, settings } = await scriptedServer([versions]);
    const cluster = new Cluster({ ...NO_SERVER_CONNECTION, replicas: [settings.endpoint] });
    const failed = expect(cluster.logIn()).rejects.toThrow('was lost');
    await vi.waitFor(() => expect(requests).toHaveLength(2), 60_000);
    cluster.close();
    await failed;

    const keysAndVersions = requests.map((request) => [request.readInt16BE(4), request.readInt16BE(6)]);
    expect(keysAndVersions).toEqual([
      [18, 0],
      [3, 2],
    ]);
  });

  it('compiles no schema as its bundle loads', async () => {
    const chunks = await bundleProgram({ cluster: 'shared/connectors/kafka/cluster.ts' }, []);
    const code = chunks.map((chunk) => chunk.code).join('\n');

    expect(code).toMatch(/baseOptionsValidator = /);
    expect(code).not.toMatch(/Validator = ajv\S*\.compile/);
  });
});

it('zstd copies its results with our function', async () => {
  const codec = await loadCodec('zstd');
  const copy = vi.spyOn((await Zstd.load())._mainModule, 'heapToUint8Array');
  const [page] = codec.compress([Buffer.from('abc')], 3);

  expect(Buffer.from(codec.decompress(page, 3)).toString()).toBe('abc');
  expect(copy).toHaveBeenCalledTimes(2);
});

it('thrift shows the bytes of a field that it skips', () => {
  const struct = hex('08 0001 00000005  0b 0009 00000002 6869  00');
  let value, written;
  thrift.TBufferedTransport.receiver(
    (input) => (value = readValue(new thrift.TBinaryProtocol(input), { 1: ['id', 'i32'] })),
  )(struct);
  const output = new thrift.TBinaryProtocol(
    new thrift.TBufferedTransport(undefined, (bytes) => (written = bytes)),
  );
  writeValue(output, { 1: ['id', 'i32'] }, value);
  output.flush();

  expect(written).toEqual(struct);
});

it('hyparquet has its decoders of numbers and page headers', () => {
  const readerOf = (text: string) => ({ view: viewOf(hex(text)), offset: 0 });

  expect(readVarInt(readerOf('ac02'))).toBe(300);
  expect(readZigZagBigInt(readerOf('03'))).toBe(-2n);
  expect(parseFloat16(hex('003e'))).toBe(1.5);
  expect(parquetHeader(readerOf('1500 1514 150a 00'))).toMatchObject({
    type: 'DATA_PAGE',
    uncompressed_page_size: 10,
    compressed_page_size: 5,
  });
});

it('hyparquet-writer writes a footer, and rounds a long maximum up', () => {
  const writer = new ByteWriter();
  const footer = { version: 1, schema: [{ name: 'root', num_children: 0 }], num_rows: 7n, row_groups: [] };
  writeMetadata(writer, footer, 2);
  writer.appendBytes(Buffer.from('PAR1'));

  expect(parquetMetadata(writer.getBuffer())).toMatchObject(footer);
  expect([...unconvertMinMax(Uint8Array.of(1, 2, 3), { name: 'a', type: 'BYTE_ARRAY' }, true, 2)]).toEqual([
    1, 3,
  ]);
});
