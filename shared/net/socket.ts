import { once } from 'node:events';
import { connect, type OnReadOpts, Socket, type SocketConstructorOpts } from 'node:net';
import type { Endpoint } from '../contracts/connection.js';
import { CONNECT_TIMEOUT_MS, networkError, unreachableError } from './errors.js';

const READ_BYTES = 512 * 1024;

/**
 * A socket that reads into one buffer, since a new one for each read sets off full garbage collections.
 * `take` sees each chunk first, and must copy what it keeps. If it returns false, the chunk is emitted as `data`.
 * Node cannot do this for a socket that is upgraded to TLS, so there every chunk is emitted as `data`.
 */
export function createReusingSocket(usesTls: boolean, take: (chunk: Buffer) => boolean): Socket {
  if (usesTls) return new Socket();
  const buffer = Buffer.allocUnsafeSlow(READ_BYTES);
  const callback = (sizeBytes: number) => {
    const chunk = buffer.subarray(0, sizeBytes);
    // Drivers keep what they are given.
    if (!take(chunk)) socket.emit('data', Buffer.from(chunk));
    return true;
  };
  const options: SocketConstructorOpts & { onread: OnReadOpts } = { onread: { buffer, callback } };
  const socket = new Socket(options);
  return socket;
}

/** A TCP connection without TLS. A failure to connect is explained. */
export async function openSocket(
  endpoint: Endpoint,
  server: string,
  timeoutMs = CONNECT_TIMEOUT_MS,
): Promise<Socket> {
  const socket = connect(endpoint);
  await once(socket, 'connect', { signal: AbortSignal.timeout(timeoutMs) }).catch((error: unknown) => {
    socket.destroy();
    throw networkError(error, server) ?? unreachableError(server);
  });
  return socket;
}
