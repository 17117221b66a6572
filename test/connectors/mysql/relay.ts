import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';
import type { Target } from '../sources.js';

/** Listens on a loopback port until the test ends. */
export async function listen(onSocket: (socket: Socket) => void, host = '127.0.0.1'): Promise<number> {
  const sockets: Socket[] = [];
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.push(socket.on('error', () => {}));
    onSocket(socket);
  }).listen(0, host);
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server, 'listening');
  return (server.address() as AddressInfo).port;
}

/** A way to a test server on which `pass` decides what becomes of each chunk of its answers. */
export async function relayTo(
  target: Target,
  pass: (chunk: Buffer, client: Socket) => unknown = (chunk, client) => client.write(chunk),
  host = '127.0.0.1',
): Promise<Target> {
  const port = await listen((client) => {
    const server = connect({ host: target.host, port: target.port, noDelay: true });
    client.on('close', () => server.destroy()).pipe(server);
    server
      .on('data', (chunk) => pass(chunk, client))
      .on('error', () => {})
      .on('close', () => client.end());
  }, host);
  return { ...target, host, port };
}
