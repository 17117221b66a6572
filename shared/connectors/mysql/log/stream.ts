import { viewOf } from '../../../columns/bytes.js';
import type { SourceOptions } from '../../../contracts/source.js';
import { closingOnAbort } from '../../../net/abort.js';
import type { RawRows } from '../../sql/result-buffer.js';
import { serverError } from '../errors.js';
import {
  commandPacket,
  END,
  ERROR,
  faultOf,
  FULL_PACKET_BYTES,
  HEADER_BYTES,
  outOfSequence,
} from '../packets.js';
import { Session } from '../session.js';
import { type Events, KEPT_START_BYTES, MOST_EVENT_BYTES } from './events.js';
import { fileNameOf, type Place } from './marks.js';
import { damaged } from './table-map.js';

const COM_BINLOG_DUMP = 0x12;
const ENDS_WITH_THE_LOG = 1;
const EVENT = 0;

/** The server's events from a place on, until its log ends. Each batch is valid until the next is asked for. */
export async function* streamEvents(
  { reader, connection, endpoint }: SourceOptions,
  from: Place,
  signal?: AbortSignal,
): AsyncGenerator<Events> {
  // The server closes the connection afterwards, so each stream has its own.
  const session = new Session(reader, connection, endpoint);
  try {
    const client = await session.open(signal);
    await closingOnAbort(
      signal,
      () => client.close(),
      () =>
        client.query(
          "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', @mariadb_slave_capability = 4",
        ),
    );
    // The server id stays 0. Any other would disconnect a replica that has the same.
    const request = Buffer.concat([Buffer.alloc(10), Buffer.from(fileNameOf(from))]);
    request.writeUInt32LE(from.offset);
    request.writeUInt16LE(ENDS_WITH_THE_LOG, 4);
    const dump = new Dump(client.server);
    for await (const { rows } of client.exchange(commandPacket(COM_BINLOG_DUMP, request), dump, signal))
      yield* dump.eventsOf(rows);
  } finally {
    session.close();
  }
}

/** Takes apart the server's answer to COM_BINLOG_DUMP. */
export class Dump {
  readonly columns = [];
  isRefused = false;
  private sequence = 1;
  /** Whether the next packet continues an event. */
  private isContinued = false;
  /** The packets so far of an event that takes several. */
  private long: Buffer[] = [];
  private longBytes = 0;
  /** Whether the batch is one such packet. */
  private isPart = false;

  constructor(private readonly server: string) {}

  /** The `frame` of a `ResultBuffer`. A part of a long event is a batch of its own. */
  readonly frame = (rows: RawRows): boolean => {
    const { bytes, view, filled } = rows;
    while (!rows.isFull && rows.scanned + HEADER_BYTES <= filled) {
      const header = view.getInt32(rows.scanned, true);
      const length = header & FULL_PACKET_BYTES;
      const start = rows.scanned + HEADER_BYTES;
      if (start + length > filled) break;
      const first = this.isContinued ? EVENT : length > 0 ? bytes[start] : undefined;
      if (first === ERROR && length > 3) {
        this.isRefused = true;
        throw serverError(faultOf(bytes.subarray(start, start + length)), this.server);
      }
      if (header >>> 24 !== this.sequence) throw outOfSequence();
      if (first === END && length < 9) return true;
      if (first !== EVENT) throw damaged();
      const isPart = this.isContinued || length === FULL_PACKET_BYTES;
      if (!isPart || rows.count === 0) {
        rows.add(this.isContinued ? start : start + 1, (rows.scanned = start + length));
        this.sequence = (this.sequence + 1) & 0xff;
        this.isContinued = length === FULL_PACKET_BYTES;
        this.isPart = isPart;
      }
      if (isPart) rows.sizeBytes = rows.maxBytes;
    }
    return false;
  };

  *eventsOf(rows: RawRows): Generator<Events> {
    if (!this.isPart) {
      yield rows;
      return;
    }
    const part = rows.bytes.subarray(rows.starts[0], rows.ends[0]);
    this.longBytes += part.length;
    if (this.longBytes <= MOST_EVENT_BYTES) this.long.push(Buffer.from(part));
    if (this.isContinued) return;
    const bytes = Buffer.concat(
      this.long,
      this.longBytes <= MOST_EVENT_BYTES ? this.longBytes : KEPT_START_BYTES,
    );
    [this.long, this.longBytes] = [[], 0];
    yield { bytes, view: viewOf(bytes), starts: [0], ends: [bytes.length], count: 1 };
  }
}
