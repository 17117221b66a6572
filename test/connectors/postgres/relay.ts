import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import { onTestFinished } from 'vitest';

type Listener = (bytes: Buffer) => unknown;

/** A loopback port that passes everything to and from a test server, and lets the test listen in. */
export async function relayTo(
  { host, port }: { host: string; port: number },
  { onRequest, onAnswer = () => {} }: { onRequest: Listener; onAnswer?: Listener },
): Promise<{ port: number }> {
  const relay = createServer({ noDelay: true }, (client) => {
    const server = connect({ host, port, noDelay: true });
    client
      .on('data', onRequest)
      .on('error', () => server.destroy())
      .pipe(server);
    server
      .on('data', onAnswer)
      .on('error', () => client.destroy())
      .pipe(client);
  }).listen(0, host);
  onTestFinished(() => void relay.close());
  await once(relay, 'listening');
  return relay.address() as AddressInfo;
}
