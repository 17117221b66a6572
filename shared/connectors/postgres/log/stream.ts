import { TransientError } from '../../../base/errors.js';
import { MAX_ROW_BYTES, type SourceOptions } from '../../../contracts/source.js';
import { onAbort } from '../../../net/abort.js';
import { corruptError } from '../../../net/errors.js';
import { RawRows, ResultBuffer } from '../../sql/result-buffer.js';
import { Session } from '../session.js';
import { formatLsn } from './marks.js';

// A message is a letter, a 32-bit length that counts itself, and a body. The body of a CopyData message is `w`, 24
// bytes and one message of pgoutput, or `k` and the position that the server has read up to.
const HEAD_BYTES = 5;
const WAL_HEAD_BYTES = 25;
const KEEPALIVE_BYTES = 18;
const BEGIN_BYTES = 21;
/** An update may have the row twice. */
const MOST_MESSAGE_BYTES = 2 * MAX_ROW_BYTES;
const [COPY_DATA, WAL_DATA, KEEPALIVE, BEGIN, COMMIT] = Buffer.from('dwkBC');

/** Asks where the server is, and confirms nothing. A server that is behind does not say so unasked. */
const PING = Buffer.concat([Buffer.from('d\0\0\0\x26r', 'latin1'), Buffer.alloc(32), Buffer.of(1)]);
const PING_MS = 250;

export function lsnAt(view: DataView, at: number): number {
  return view.getUint32(at) * 2 ** 32 + view.getUint32(at + 4);
}

/** Finds pgoutput's messages in a replication stream, until the first transaction that commits at `to` or later. */
export class LogFramer {
  private isInTransaction = false;

  constructor(
    private readonly to: number,
    /** Takes an error or a notice. */
    private readonly onMessage: (message: Buffer) => void,
  ) {}

  frame(rows: RawRows): boolean {
    const { view, filled } = rows;
    while (!rows.isFull && filled - rows.scanned >= HEAD_BYTES) {
      const { scanned } = rows;
      const [start, length] = [scanned + HEAD_BYTES, view.getUint32(scanned + 1)];
      if (length < 4 || length > MOST_MESSAGE_BYTES)
        throw corruptError('a message of the log has an impossible length');
      const end = scanned + 1 + length;
      if (end > filled) break;
      rows.scanned = end;
      if (view.getUint8(scanned) !== COPY_DATA) this.takeOther(rows.bytes.subarray(scanned, end));
      else if (this.takeData(rows, start, end)) return true;
    }
    return false;
  }

  private takeData(rows: RawRows, start: number, end: number): boolean {
    const { view } = rows;
    const kind = start < end ? view.getUint8(start) : 0;
    if (kind === KEEPALIVE && end - start === KEEPALIVE_BYTES) {
      if (!this.isInTransaction && lsnAt(view, start + 1) >= this.to) return true;
      // It tells the reader that time has passed.
      rows.add(end, end);
      return false;
    }
    const first = start + WAL_HEAD_BYTES;
    if (kind !== WAL_DATA || first >= end) throw corruptError('a message of the log has an unknown type');
    const type = view.getUint8(first);
    if (this.isInTransaction === (type === BEGIN))
      throw corruptError('a transaction in the log lacks its start or end');
    if (type === BEGIN && end - first !== BEGIN_BYTES)
      throw corruptError('a transaction in the log starts wrongly');
    if (type === BEGIN && lsnAt(view, first + 1) >= this.to) return true;
    this.isInTransaction = type !== COMMIT;
    rows.add(first, end);
    return false;
  }

  private takeOther(message: Buffer): void {
    const letter = String.fromCharCode(message[0]!);
    if ('cC'.includes(letter))
      throw new TransientError('The server ended the log, as it does when it shuts down.');
    if (!'WENSZ'.includes(letter)) throw corruptError('a message of the log has an unknown type');
    if (letter === 'E') this.onMessage(message);
  }
}

/** The messages of the transactions that commit from `from` up to `to`, in batches. An empty message is a keepalive. */
export async function* streamMessages(
  options: SourceOptions,
  slot: string,
  { from, to }: { from: number; to: number },
  signal?: AbortSignal,
): AsyncGenerator<RawRows> {
  const session = new Session(options, options.endpoint, { isReplication: true });
  const stopListening = onAbort(signal, () => session.end());
  let pings: NodeJS.Timeout | undefined;
  try {
    const { client, isTextUnchecked } = await session.open();
    const action = 'send its log';
    // Our own end may be slow, and silence is timed here.
    await client.query(
      ['SET wal_sender_timeout = 0', `SET client_encoding = '${isTextUnchecked ? 'SQL_ASCII' : 'UTF8'}'`],
      action,
    );
    const start = `START_REPLICATION SLOT ${slot} LOGICAL ${formatLsn(from)} (proto_version '1', binary 'true', publication_names '${slot}')`;
    const diversion = client.divert([start], action, (chunk) => result.push(chunk));
    const framer = new LogFramer(to, diversion.passOn);
    const result: ResultBuffer = new ResultBuffer({
      ...{ rows: new RawRows(), frame: (rows) => framer.frame(rows), signal },
      ...{ socket: client.socket, server: client.server, timeoutSeconds: options.reader.timeoutSeconds },
    });
    diversion.answer.catch((error: unknown) => result.fail(error));
    pings = setInterval(() => client.socket.writable && client.socket.write(PING), PING_MS);
    yield* result.batches();
  } finally {
    clearInterval(pings);
    stopListening();
    session.end();
  }
}
