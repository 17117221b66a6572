import { type OnReadOpts, Socket, type SocketConstructorOpts } from 'node:net';

const READ_BYTES = 512 * 1024;

/**
 * A socket that reads into one buffer, since a new one for each read sets off full collections. `take` is lent
 * each chunk, and those that it declines come as `data`.
 * Node has no such way to read under TLS that starts late, so there every chunk comes as `data`.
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
