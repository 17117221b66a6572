// Statements that return no rows, spoken without the driver: it would copy each of their bytes twice.
import { InvalidJobError } from '../../../base/errors.js';
import type { Wire } from '../client.js';
import { PacketReader, withinBounds } from '../packets.js';
import { unofferedFileError, writeError } from './errors.js';

const COM_QUERY = Buffer.of(0x03);
const FULL_PACKET_BYTES = 0xffffff;
/** Below any max_allowed_packet that a server is likely to have. */
const FILE_PACKET_BYTES = 256 * 1024;
const OK = 0x00;
const FILE_REQUEST = 0xfb;
const ERROR = 0xff;

export interface Outcome {
  readonly rowCount: number;
  readonly warningCount: number;
}

/** The bytes that stand for a file of this name. No file is ever opened. */
export interface Offer {
  readonly name: string;
  readonly chunks: AsyncIterable<Buffer>;
}

export class Statements {
  private sequence = 0;

  constructor(
    private readonly wire: Wire,
    private readonly server: string,
  ) {}

  /** `sql` may be changed as soon as this returns. */
  async send(sql: Buffer): Promise<void> {
    this.sequence = 0;
    const body = sql.length + 1;
    for (let start = 0; start <= body; start += FULL_PACKET_BYTES) {
      const piece = sql.subarray(Math.max(0, start - 1), start - 1 + FULL_PACKET_BYTES);
      await this.writePacket(...(start === 0 ? [COM_QUERY, piece] : [piece]));
    }
  }

  async outcome(offer?: Offer): Promise<Outcome> {
    const packet = await this.readPacket();
    if (packet[0] === FILE_REQUEST) {
      if (packet.toString('utf8', 1) !== offer?.name) throw unofferedFileError(this.server);
      for await (const chunk of offer.chunks) {
        for (let start = 0; start < chunk.length; start += FILE_PACKET_BYTES)
          await this.writePacket(chunk.subarray(start, start + FILE_PACKET_BYTES));
      }
      await this.writePacket();
      return this.outcome();
    }
    if (packet[0] === ERROR) {
      const [sqlState, message] = [packet.toString('latin1', 4, 9), packet.toString('utf8', 9)];
      throw writeError({ errno: withinBounds(() => packet.readUInt16LE(1)), sqlState, message }, this.server);
    }
    if (packet[0] !== OK) throw new InvalidJobError('"pre_query" must return no rows. Remove its RETURNING.');
    return withinBounds(() => {
      const reader = new PacketReader(packet, 1);
      const rowCount = reader.length();
      // The last id that was made, and then the status.
      reader.length();
      return { rowCount, warningCount: reader.take(4).readUInt16LE(2) };
    });
  }

  private async readPacket(): Promise<Buffer> {
    const header = await this.wire.read(4);
    this.sequence = header[3]! + 1;
    return this.wire.read(header.readUIntLE(0, 3));
  }

  private writePacket(...pieces: Buffer[]): Promise<void> {
    const header = Buffer.of(0, 0, 0, this.sequence++ & 0xff);
    header.writeUIntLE(
      pieces.reduce((sum, { length }) => sum + length, 0),
      0,
      3,
    );
    return this.wire.write([header, ...pieces]);
  }
}
