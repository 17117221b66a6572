import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, connect, type Socket } from 'node:net';
import { createServer } from 'node:tls';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { TransientError } from '../../../shared/base/errors.js';
import { type Certificates, createCertificates } from '../../rig/certificates.js';
import { freePort, LOOPBACK } from '../../rig/daemon.js';
import { type KafkaMock, startKafka } from '../../rig/kafka.js';
import { scratchFolder } from '../../rig/scratch.js';
import { sinkFor, sourceFor } from '../job-connectors.js';
import { runLoad } from '../loads.js';
import { listen } from '../mysql/relay.js';
import { describeOne, readRows } from '../sources.js';
import { failureOf, requestOf } from '../sql-writers/writers.js';

const [HANDSHAKE, AUTHENTICATE] = [17, 36];

let kafka: KafkaMock;
let certificates: Certificates;
let front: ReturnType<typeof createServer>;
let keys: any;

/** The mock has no TLS and no SASL. This does both, for PLAIN, and then passes everything on. */
function guard(client: Socket): void {
  client
    .on('error', () => {})
    .on('data', function logIn(request: Buffer) {
      const answer = (code: number, rest: string, header = '') => {
        const body = Buffer.concat([
          request.subarray(8, 12),
          Buffer.from(header, 'hex'),
          Buffer.of(0, code),
          Buffer.from(rest, 'hex'),
        ]);
        client.write(Buffer.concat([Buffer.of(0, 0, 0, body.length), body]));
      };
      const apiKey = request.readInt16BE(4);
      if (apiKey === HANDSHAKE) return answer(request.includes('PLAIN') ? 0 : 33, '00000000');
      if (apiKey !== AUTHENTICATE) return void client.destroy();
      const isKnown = request.includes('\0ann\0open "sesame"');
      answer(isKnown ? 0 : 58, '0001000000000000000000', '00');
      if (isKnown)
        client
          .off('data', logIn)
          .pipe(connect(kafka.port, LOOPBACK).on('error', () => {}))
          .pipe(client);
    });
}

beforeAll(async () => {
  [kafka, certificates] = await Promise.all([
    startKafka({ isRecent: true }),
    createCertificates(scratchFolder()),
  ]);
  front = createServer(
    { cert: readFileSync(certificates.certFile), key: readFileSync(certificates.keyFile) },
    guard,
  );
  await once(front.listen(0, LOOPBACK), 'listening');
  const { port } = front.address() as AddressInfo;
  await kafka.call('broker_set_host_port', 1, LOOPBACK, port);
  keys = {
    ...{ class: 'kafka', bootstrap_servers: `${LOOPBACK}:${port}`, topic_name: await kafka.createTopic(1) },
    ...{ tls: { ca_file: certificates.caFile }, user_name: 'ann', password: 'open "sesame"' },
  };
});
afterAll(() => (kafka.stop(), front.close()));

const describeWith = async (changes: object) =>
  describeOne(await sourceFor({ ...keys, ...changes }), keys.topic_name);

describe('a connection to Kafka', () => {
  it('writes and reads over TLS with a login, though the first broker is down', async () => {
    await runLoad(await sinkFor(keys), requestOf('id int'), [[7]]);
    const source = await sourceFor({
      ...{ ...keys, user_name: undefined, password: undefined, columns: [{ name: 'id', type: 'int' }] },
      bootstrap_servers: `${LOOPBACK}:${await freePort()},SASL_SSL://${keys.bootstrap_servers}`,
      'connector.connector.kafka.properties.sasl.jaas.config':
        'Module required username="ann" password="open \\"sesame\\"";',
    });
    expect(await readRows(source, await describeOne(source, keys.topic_name))).toEqual([[7]]);
  });

  it.each([
    { name: 'a wrong password', changes: { password: 'hunter2' }, message: /refused the login of "ann"/ },
    {
      name: 'another mechanism',
      changes: { sasl: 'SCRAM-SHA-512' },
      message: /UNSUPPORTED_SASL_MECHANISM.*"sasl"/,
    },
    { name: 'no login', changes: { user_name: undefined }, message: /was lost.*"tls", "sasl" and login/ },
    { name: 'an unknown authority', changes: { tls: 'verify' }, message: /TLS with .* failed/ },
    { name: 'no TLS', changes: { tls: 'off' }, message: /was lost.*"tls", "sasl" and login/ },
  ])('explains $name', async ({ changes, message }) => {
    const error = await failureOf(describeWith(changes));
    expect(error.message).toMatch(message);
    expect(error.message).not.toMatch(/hunter2|sesame/);
  });

  it('stops a read of a silent broker at once', async () => {
    const table = await describeWith({});
    const stop = new AbortController();
    const port = await listen(() => stop.abort(new Error('Stopped.')));
    const source = await sourceFor({ ...keys, bootstrap_servers: `${LOOPBACK}:${port}` });
    await expect(readRows(source, table, [[0, 0, 1]], { signal: stop.signal })).rejects.toThrow('Stopped.');
  });

  it('says when the address that fails is one that a broker gave', async () => {
    const port = await freePort();
    await kafka.call('broker_set_host_port', 1, LOOPBACK, port);
    const error = await failureOf(describeWith({}));

    expect(error).toBeInstanceOf(TransientError);
    expect(error.message).toMatch(new RegExp(`${port} refused the connection.*advertised.listeners`));
  });
});
