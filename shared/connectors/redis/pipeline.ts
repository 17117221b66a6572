import { NEWLINE } from '../../columns/ascii.js';

import type { Socket } from 'node:net';

/** The server's own words for why it refused a command. */
export class ErrorReply extends Error {}

interface Waiter {
  answersLeft: number;
  refusal?: ErrorReply;
  readonly resolve: (text: string) => void;
  readonly reject: (error: Error) => void;
}

// A reply's first byte tells its kind.
const [STATUS, INTEGER, ERROR, TEXT] = Buffer.from('+:-$');
const NO_BYTES = Buffer.alloc(0);

/** Sends encoded commands without waiting for each reply. It reads only replies of one line or one text. */
export class Pipeline {
  private readonly waiters: Waiter[] = [];
  private partLine: Buffer = NO_BYTES;
  private failure?: Error;

  constructor(private readonly socket: Socket) {
    socket.on('data', (chunk: Buffer) => this.take(chunk));
    socket.on('error', (error) => this.close(error)).on('close', () => this.close());
  }

  /** Settles when all are answered, with the last reply if it is a text. Until then, `commands` must not change. */
  send(commands: Buffer, commandCount: number): Promise<string> {
    if (this.failure) return Promise.reject(this.failure);
    return new Promise((resolve, reject) => {
      this.waiters.push({ answersLeft: commandCount, resolve, reject });
      this.socket.write(commands);
    });
  }

  close(reason = new Error('The connection was closed.')): void {
    this.failure ??= reason;
    this.socket.destroy(reason);
    for (const { refusal, reject } of this.waiters.splice(0)) reject(refusal ?? this.failure);
  }

  private take(chunk: Buffer): void {
    const bytes = this.partLine.length > 0 ? Buffer.concat([this.partLine, chunk]) : chunk;
    let start = 0;
    for (let at = 0; at < bytes.length; at++) {
      if (bytes[at] !== NEWLINE) continue;
      const waiter = this.waiters[0];
      if (!waiter) return this.close();
      const kind = bytes[start];
      let text = '';
      if (kind === ERROR) {
        waiter.refusal ??= new ErrorReply(bytes.toString('latin1', start + 1, at - 1));
      } else if (kind !== STATUS && kind !== INTEGER) {
        // The line gives the length of the text, which follows with a line break of its own.
        const sizeBytes = Number(bytes.toString('latin1', start + 1, at - 1));
        if (kind !== TEXT || !(Number.isInteger(sizeBytes) && sizeBytes >= 0)) return this.close();
        if (at + sizeBytes + 2 >= bytes.length) break;
        text = bytes.toString('utf8', at + 1, at + 1 + sizeBytes);
        at += sizeBytes + 2;
      }
      start = at + 1;
      if (--waiter.answersLeft > 0) continue;
      this.waiters.shift();
      if (waiter.refusal) waiter.reject(waiter.refusal);
      else waiter.resolve(text);
    }
    this.partLine = bytes.subarray(start);
  }
}
