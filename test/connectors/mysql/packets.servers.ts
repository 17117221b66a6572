import fc from 'fast-check';
import mysql from 'mysql2/promise';
import { describe, expect, it, onTestFinished } from 'vitest';
import { SailfanError, TransientError } from '../../../shared/base/errors.js';
import { RowDecoder } from '../../../shared/connectors/mysql/decode.js';
import { Answer } from '../../../shared/connectors/mysql/packets.js';
import type { Spec } from '../../../shared/connectors/mysql/spec.js';
import { RawRows } from '../../../shared/connectors/sql/result-buffer.js';
import { MAX_ROW_BYTES } from '../../../shared/contracts/source.js';
import { rowsOf, type Value } from '../../columns/vectors.js';
import { databaseWith, describeOne, NEVER, NO_RULES, readRows, sourceOn } from '../sources.js';
import { relayTo } from './relay.js';

const FULL_PACKET_BYTES = 0xffffff;

describe('rows taken from under mysql2', () => {
  it('equal its own decoding, at and around the size that takes several packets', async () => {
    // A row here is its blob and 24 bytes more, or 19 while the blob's length fits in 3 bytes.
    const sizes = [
      0,
      250,
      251,
      65_536,
      FULL_PACKET_BYTES - 20,
      FULL_PACKET_BYTES - 19,
      2 * FULL_PACKET_BYTES - 24,
      20_000_000,
      1,
    ];
    const rows = sizes.map(
      (size, id) => `(${id}, LEFT(REPEAT(UNHEX(MD5(${id})), ${Math.ceil(size / 16)}), ${size}), ${id}.5, '')`,
    );
    const database = await databaseWith(
      'mariadb',
      `CREATE TABLE t (id INT PRIMARY KEY, body LONGBLOB, tail DOUBLE, note TEXT) ENGINE MyISAM; INSERT INTO t VALUES ${rows}`,
    );
    const { host, port, user, password } = database;
    const driver = await mysql.createConnection({
      host,
      port,
      user,
      password,
      database: database.database,
      rowsAsArray: true,
    });
    onTestFinished(() => driver.end());
    const [expected] = (await driver.execute('SELECT * FROM t ORDER BY id')) as any[];
    const source = await sourceOn(database);

    const batchSizes = [];
    const seen = [];
    for await (const batch of source.read(await describeOne(source), {}, { signal: NEVER })) {
      batchSizes.push(batch.sizeBytes);
      for (const [id, body, ...rest] of rowsOf(batch))
        seen.push([id, expected[id as number][1].equals(body), ...rest]);
    }
    expect(seen).toEqual(expected.map(([id, , ...rest]: Value[]) => [id, true, ...rest]));
    // Each of these ends with an empty packet, and is alone in its batch, since batches close on bytes.
    expect(batchSizes).toEqual(expect.arrayContaining([FULL_PACKET_BYTES, 2 * FULL_PACKET_BYTES]));
  });

  it('arrive whole through a heavy stretch, in memory that follows the largest row', async () => {
    const database = await databaseWith(
      'mariadb',
      `CREATE TABLE t (id INT PRIMARY KEY, size INT, body LONGBLOB AS (REPEAT('0123456789', size / 10)) VIRTUAL);
       INSERT INTO t (id, size) SELECT seq, IF(seq > 20000, 20000000, 50) FROM seq_1_to_20012`,
    );
    const source = await sourceOn(database);
    const buffers = new Set<Buffer>();
    let sizeBytes = 0;
    for await (const { columns, rowCount } of source.read(await describeOne(source), {}, { signal: NEVER })) {
      const { bytes, words } = columns[2]!;
      buffers.add(bytes);
      for (let row = 0; row < rowCount; row++) sizeBytes += words[2 * row + 1]! - words[2 * row]!;
      expect(words[2 * rowCount - 1]).toBeLessThan(25e6);
    }

    expect(sizeBytes).toBe(20_000 * 50 + 12 * 20_000_000);
    expect(buffers.size).toBeLessThanOrEqual(3);
  });

  it('are refused past the limit, by their key unless that is masked', async () => {
    const database = await databaseWith(
      'mariadb',
      `CREATE TABLE t (size INT, body LONGBLOB AS (REPEAT('x', size)) VIRTUAL, email VARCHAR(20), n INT, PRIMARY KEY (email, n));
       INSERT INTO t (size, email, n) VALUES (1, 'a@example.com', 1), (${MAX_ROW_BYTES}, 'b@example.com', 2)`,
    );
    const read = async (rules = NO_RULES as any) => {
      const source = await sourceOn(database, { rules });
      return readRows(source, await describeOne(source));
    };

    await expect(read()).rejects.toThrow(
      /with email = b@example.com, n = 2 is larger than the limit of 64 MiB/,
    );
    await expect(read({ ...NO_RULES, mask: [{ column: 'EMAIL', mask: 'hash' }] })).rejects.toThrow(
      /with email = \(hidden\), n = 2 is/,
    );
  });

  it.each([
    ['INT', 'BIGINT'],
    ['INT', 'INT UNSIGNED'],
    ['BIGINT', 'DOUBLE'],
    ['DECIMAL(9,2)', 'DECIMAL(9,3)'],
    ['DATETIME', 'TIMESTAMP NULL'],
    ['TEXT', 'TEXT CHARSET latin1'],
    ['TEXT', 'BLOB'],
    ['BIT(1)', 'BIT(32)'],
  ])('are refused once %s has become %s', async (before, after) => {
    const database = await databaseWith('mariadb', `CREATE TABLE t (id INT PRIMARY KEY, c ${before})`);
    const source = await sourceOn(database);
    const table = await describeOne(source);
    await database.query(`ALTER TABLE t MODIFY c ${after}; INSERT INTO t VALUES (1, 200101)`);

    await expect(readRows(source, table)).rejects.toThrow(/Column c of .*\.t has changed its type/);
  });
});

describe('an answer that is damaged on the way', () => {
  /** A real answer to an execute, and a way to decode it or a changed copy. */
  async function recordAnswer() {
    const database = await databaseWith(
      'mariadb',
      `CREATE TABLE t (id INT PRIMARY KEY, a TEXT, b DECIMAL(20,2), c DATETIME(6), d TIME, e DATE, f TINYINT, g BLOB, h TEXT);
       INSERT INTO t SELECT seq, REPEAT('é', seq * 40), seq * 1e15, '2024-01-02 03:04:05.6', '-12:00', '2024-01-02', NULLIF(seq, 2), 'x', REPEAT('h', 169) FROM seq_1_to_4`,
    );
    const chunks: Buffer[] = [];
    const source = await sourceOn(
      await relayTo(database, (chunk, client) => chunks.push(chunk) && client.write(chunk)),
    );
    const table = await describeOne(source);
    const rows = await readRows(source, table);
    const all = Buffer.concat(chunks);
    // An execute's answer starts with a packet of one byte: the count of columns.
    const bytes = all.subarray(all.lastIndexOf(Buffer.from([1, 0, 0, 1, table.fields.length])));
    const { columns } = table.spec as unknown as Spec;
    const raw = new RawRows();
    // Text is selected last.
    const places = [0, 2, 3, 4, 5, 6, 7, 1, 8];

    /** Undefined while more is awaited, which ends in the time-out or a lost connection. */
    function decode(parts: Buffer[]) {
      const answer = new Answer('execute', 'server');
      raw.clear();
      const isComplete = parts.some((part) => (raw.append(part), answer.frame(raw)));
      return isComplete
        ? rowsOf(new RowDecoder('t', columns, places, answer.columns).decode(raw))
        : undefined;
    }
    const packets = [];
    for (let at = 0; at < bytes.length; at += packets.at(-1)!.length)
      packets.push(bytes.subarray(at, at + 4 + bytes.readUIntLE(at, 3)));
    return { bytes, packets, rows, decode };
  }

  it('is whole however it is divided, and never complete when cut short', async () => {
    const { bytes, rows, decode } = await recordAnswer();

    expect(decode([...bytes].map((byte) => Buffer.of(byte)))).toEqual(rows);
    for (let length = 0; length < bytes.length; length++)
      expect(decode([bytes.subarray(0, length)])).toBeUndefined();
  });

  it('is an error if a row is missing, repeated, or shorter or longer than its values', async () => {
    const { packets, decode } = await recordAnswer();
    const place = packets.length - 3;
    const row = packets[place]!;

    expect(() => decode(packets.toSpliced(place, 1))).toThrow(/out of sequence/);
    expect(() => decode(packets.toSpliced(place, 0, row))).toThrow(/out of sequence/);
    for (let length = 4; length < row.length + 9; length++) {
      if (length === row.length) continue;
      const resized = Buffer.concat([row], length);
      resized.writeUIntLE(length - 4, 0, 3);
      expect(() => decode(packets.with(place, resized))).toThrow(TransientError);
    }
  });

  it('has dirty text where a character is cut short, though the next length would complete it', async () => {
    const { bytes, decode } = await recordAnswer();
    // The last row's `a` ends in é, and `h` has a length of 0xa9, which is that letter's second byte.
    const changed = Buffer.from(bytes);
    changed.set([0x61, 0xc3], changed.lastIndexOf(Buffer.of(0xc3, 0xa9, 0xa9)));

    expect(decode([changed])!.map((row) => row[1] === null)).toEqual([false, false, false, true]);
  });

  it('is a clear error, or spoils no more than the row that holds it, if a byte is changed', async () => {
    const { bytes, packets, rows, decode } = await recordAnswer();
    const firstRowAt = packets.at(-5)!.byteOffset - bytes.byteOffset;
    let refused = 0;

    fc.assert(
      fc.property(fc.nat(bytes.length - 1), fc.integer({ min: 1, max: 255 }), (at, bits) => {
        const changed = Buffer.from(bytes);
        changed[at]! ^= bits;
        let decoded;
        try {
          decoded = decode([changed]);
        } catch (error) {
          refused++;
          return error instanceof SailfanError;
        }
        if (!decoded || at < firstRowAt) return true;
        // The protocol has no checksum, so a change within a value is beyond it.
        return (
          decoded.length === rows.length &&
          decoded.filter((row, place) => String(row) !== String(rows[place])).length <= 1
        );
      }),
      { seed: 3, numRuns: 3000 },
    );
    expect(refused).toBeGreaterThan(300);
  });
});
