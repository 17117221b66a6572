// The packets of prepared statements, whose rows come in the binary protocol.
import { MAX_ROW_BYTES } from '../../contracts/source.js';
import { corruptError } from '../../net/errors.js';
import type { RawRows } from '../sql/result-buffer.js';
import { serverError, type ServerFault } from './errors.js';

export const HEADER_BYTES = 4;
/** A packet of this length is continued by the next. */
export const FULL_PACKET_BYTES = 0xffffff;
const ROW = 0x00;
export const END = 0xfe;
export const ERROR = 0xff;

const COM_STMT_PREPARE = 0x16;
const COM_STMT_EXECUTE = 0x17;
const COM_STMT_CLOSE = 0x19;

/** A column of a result, as the server describes it. */
export interface WireColumn {
  readonly name: string;
  readonly type: number;
  readonly flags: number;
  readonly length: number;
  readonly decimals: number;
  readonly collationId: number;
  /** MariaDB's name for a type that travels as a string, such as `uuid`. */
  readonly extendedType?: string;
}

/** Thrown with the start of a row that is over the limit. */
export class OversizeRow extends Error {
  constructor(
    readonly head: Buffer,
    readonly columns: readonly WireColumn[],
  ) {
    super('A row is over the limit.');
  }
}

export function preparePacket(sql: string): Buffer {
  return commandPacket(COM_STMT_PREPARE, Buffer.from(sql));
}

export function executePacket(statementId: number): Buffer {
  // No cursor, one iteration and no parameters.
  const body = Buffer.from([0, 0, 0, 0, 0, 1, 0, 0, 0]);
  body.writeUInt32LE(statementId);
  return commandPacket(COM_STMT_EXECUTE, body);
}

export function closePacket(statementId: number): Buffer {
  const body = Buffer.alloc(4);
  body.writeUInt32LE(statementId);
  return commandPacket(COM_STMT_CLOSE, body);
}

export function commandPacket(command: number, body: Buffer): Buffer {
  const header = Buffer.from([0, 0, 0, 0, command]);
  header.writeUIntLE(body.length + 1, 0, 3);
  return Buffer.concat([header, body]);
}

/** Takes apart the answer to a prepare or an execute. */
export class Answer {
  statementId = 0;
  parameterCount = 0;
  readonly columns: WireColumn[] = [];
  /** Whether the server ended the answer with an error, and so is ready for another command. */
  isRefused = false;
  private columnCount = 0;
  private stage: 'head' | 'parameters' | 'columns' | 'rows' = 'head';
  private sequence = 1;

  constructor(
    private readonly command: 'prepare' | 'execute',
    private readonly server: string,
  ) {}

  /** The `frame` of a `ResultBuffer`. */
  readonly frame = (rows: RawRows): boolean => {
    const { bytes, filled } = rows;
    for (;;) {
      if (this.stage === 'rows') this.takePlainRows(rows);
      if (rows.isFull) return false;
      const start = rows.scanned + HEADER_BYTES;
      if (start >= filled) return false;
      const length = lengthAt(bytes, rows.scanned);
      // The error that a KILL or a shutdown sends may be out of sequence.
      if (bytes[start - 1] !== this.sequence && bytes[start] !== ERROR) throw outOfSequence();
      if (start + length > filled) return false;

      if (bytes[start] !== ROW || this.stage !== 'rows') {
        this.advance(rows, start + length, 1);
        if (this.takePacket(bytes.subarray(start, start + length))) return true;
      } else if (!this.joinLongRow(rows, start)) {
        return false;
      }
    }
  };

  /** The loop that nearly every row takes. It stops at anything else. */
  private takePlainRows(rows: RawRows): void {
    const { view, filled, maxCount, maxBytes } = rows;
    let { scanned, count, sizeBytes } = rows;
    let { sequence } = this;
    while (scanned + HEADER_BYTES < filled && count < maxCount && sizeBytes < maxBytes) {
      const header = view.getInt32(scanned, true);
      const length = header & FULL_PACKET_BYTES;
      const start = (scanned + HEADER_BYTES) | 0;
      if (header >>> 24 !== sequence || length === FULL_PACKET_BYTES || length > filled - start) break;
      if (view.getUint8(start) !== ROW) break;
      rows.starts[count] = start;
      rows.ends[count++] = scanned = (start + length) | 0;
      sizeBytes = (sizeBytes + length) | 0;
      sequence = (sequence + 1) & 0xff;
    }
    rows.addAll(count, sizeBytes, scanned);
    this.sequence = sequence;
  }

  private advance(rows: RawRows, end: number, packetCount: number): void {
    rows.scanned = end;
    this.sequence = (this.sequence + packetCount) & 0xff;
  }

  /** Once all the packets of a row are there, closes the gaps that their headers leave. */
  private joinLongRow(rows: RawRows, start: number): boolean {
    const { bytes, filled } = rows;
    const lengths: number[] = [];
    let next = rows.scanned;
    do {
      if (next + HEADER_BYTES > filled) return false;
      if (bytes[next + 3] !== ((this.sequence + lengths.length) & 0xff)) throw outOfSequence();
      lengths.push(lengthAt(bytes, next));
      next += HEADER_BYTES + lengths.at(-1)!;
      if (next - rows.scanned - lengths.length * HEADER_BYTES > MAX_ROW_BYTES) {
        throw new OversizeRow(bytes.subarray(start, start + FULL_PACKET_BYTES), this.columns);
      }
    } while (lengths.at(-1) === FULL_PACKET_BYTES);
    if (next > filled) return false;

    let end = start + FULL_PACKET_BYTES;
    for (let part = 1; part < lengths.length; part++) {
      const from = end + part * HEADER_BYTES;
      bytes.copyWithin(end, from, from + lengths[part]!);
      end += lengths[part]!;
    }
    rows.add(start, end);
    this.advance(rows, next, lengths.length);
    return true;
  }

  /** Takes any packet but a row. True if it is the last. */
  private takePacket(packet: Buffer): boolean {
    if (packet[0] === ERROR && packet[3] === '#'.charCodeAt(0)) {
      this.isRefused = true;
      throw serverError(faultOf(packet), this.server);
    }
    const isEnd = packet[0] === END && packet.length === 5;
    if (this.stage === 'head') return withinBounds(() => this.takeHead(packet));
    if (this.stage === 'parameters') {
      if (isEnd) this.stage = 'columns';
      return isEnd && this.columnCount === 0;
    }
    if (this.stage === 'columns' && this.columns.length < this.columnCount) {
      this.columns.push(withinBounds(() => parseColumn(packet)));
      return false;
    }
    if (!isEnd) throw corruptError('a packet is of an unexpected kind');
    const isLast = this.stage === 'rows' || this.command === 'prepare';
    this.stage = 'rows';
    return isLast;
  }

  private takeHead(packet: Buffer): boolean {
    if (this.command === 'execute') {
      this.columnCount = new PacketReader(packet).length();
      if (this.columnCount === 0) throw corruptError('a result has no columns');
    } else {
      this.statementId = packet.readUInt32LE(1);
      this.columnCount = packet.readUInt16LE(5);
      this.parameterCount = packet.readUInt16LE(7);
    }
    this.stage = this.parameterCount > 0 ? 'parameters' : 'columns';
    return this.parameterCount + this.columnCount === 0;
  }
}

export function faultOf(packet: Buffer): ServerFault {
  const [sqlState, message] = [packet.toString('latin1', 4, 9), packet.toString('utf8', 9)];
  return { errno: packet.readUInt16LE(1), sqlState, message };
}

function lengthAt(bytes: Buffer, at: number): number {
  return bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16);
}

export function outOfSequence(): Error {
  return corruptError('a packet is out of sequence');
}

/** Runs a parser whose reads throw when they pass the end of their bytes. */
export function withinBounds<T>(parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw error instanceof RangeError ? corruptError('a packet is cut short') : error;
  }
}

/** Reads a packet from front to back. Too slow for rows, but for the odd one. */
export class PacketReader {
  constructor(
    private readonly packet: Buffer,
    public at = 0,
  ) {}

  take(sizeBytes: number): Buffer {
    if (this.at + sizeBytes > this.packet.length) throw new RangeError('Past the end of the packet.');
    return this.packet.subarray(this.at, (this.at += sizeBytes));
  }

  length(): number {
    const first = this.take(1)[0]!;
    if (first < 0xfb) return first;
    if (first === 0xfe) return Number(this.take(8).readBigUInt64LE());
    if (first !== 0xfc && first !== 0xfd) throw corruptError('a length is not valid');
    return this.take(first - 0xfa).readUIntLE(0, first - 0xfa);
  }

  /** Bytes that follow their length. */
  counted(): Buffer {
    return this.take(this.length());
  }
}

const FIXED_PART_BYTES = 13;

function parseColumn(packet: Buffer): WireColumn {
  const reader = new PacketReader(packet);
  // Catalog, database, table and its own name, then the column and its own name.
  const name = Array.from({ length: 6 }, () => reader.counted())[4]!.toString();
  const extended = packet.length - reader.at > FIXED_PART_BYTES ? reader.counted() : undefined;
  const fixed = reader.counted();
  return {
    name,
    collationId: fixed.readUInt16LE(0),
    length: fixed.readUInt32LE(2),
    type: fixed.readUInt8(6),
    flags: fixed.readUInt16LE(7),
    decimals: fixed.readUInt8(9),
    extendedType: extended?.[0] === 0 ? new PacketReader(extended, 1).counted().toString() : undefined,
  };
}

/** A row starts with a zero byte and then a bit for each NULL, after two that are not used. */
export function nullMapBytes(columnCount: number): number {
  return 1 + ((columnCount + 9) >> 3);
}

/** Counts from the lowest bit of the row's first byte. */
export function nullBitIndexOf(column: number): number {
  return column + 10;
}
