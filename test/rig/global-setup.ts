import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { LOOPBACK, stopDaemons } from './daemon.js';
import { isolateEnvironment } from './environment.js';
import { scratchRoot } from './scratch.js';
import { shareServers } from './shared-servers.js';

/** Runs once, in vitest's main process. The workers inherit the variables that it sets. */
export default async function setUp(): Promise<() => Promise<void>> {
  scratchRoot();
  const stopSharing = await shareServers();

  const noAws = createServer((_request, response) => {
    response
      .writeHead(400, { connection: 'close' })
      .end('This test calls AWS without calling useAws() first.');
  });
  await once(noAws.listen(0, LOOPBACK), 'listening');
  isolateEnvironment(`http://${LOOPBACK}:${(noAws.address() as AddressInfo).port}`);

  return async () => {
    noAws.close();
    stopSharing();
    await stopDaemons();
  };
}
