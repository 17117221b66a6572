import { readFileSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Follower } from '../../shared/connectors/mysql/log/follower.js';
import { HeldRows } from '../../shared/connectors/mysql/log/held-rows.js';
import { type Mark, parsePlace } from '../../shared/connectors/mysql/log/marks.js';
import { classify } from '../../shared/connectors/mysql/log/statements.js';
import { Dump } from '../../shared/connectors/mysql/log/stream.js';
import { Walker } from '../../shared/connectors/mysql/log/walker.js';
import { RawRows } from '../../shared/connectors/sql/result-buffer.js';
import { rowsWithDirt } from './followed.js';

const [TYPE_AT, XID] = [4, 16];

function packetsOf(events: readonly Buffer[]): Buffer {
  return Buffer.concat(
    events.flatMap((event, place) => {
      const header = Buffer.from([0, 0, 0, place + 1, 0]);
      header.writeUIntLE(event.length + 1, 0, 3);
      return [header, event];
    }),
  );
}

function withChecksum(event: Buffer): Buffer {
  event.writeUInt32LE(crc32(event.subarray(0, -4)), event.length - 4);
  return event;
}

describe.each(['mariadb', 'mysql8'])('a recorded log of %s', (engine) => {
  const recorded = JSON.parse(readFileSync(new URL(`recorded/${engine}.json`, import.meta.url), 'utf8'));
  const events = (): Buffer[] => recorded.events.map((event) => Buffer.from(event, 'base64'));
  const rows = new RawRows();

  /** The changes, the reason for a recopy, or what else kept it from the end. */
  async function read(packets: Buffer): Promise<unknown[][] | string> {
    const follower = new Follower(recorded.table, parsePlace<Mark>(recorded.mark));
    const [held, dump] = [new HeldRows(), new Dump('server')];
    const walker = new Walker([follower], parsePlace(recorded.end), false, held);
    walker.startAt(follower.after);
    rows.clear();
    rows.append(packets);
    try {
      dump.frame(rows);
      for (const some of dump.eventsOf(rows)) expect((await walker.walk(some).next()).done).toBe(true);
    } catch (error) {
      expect((error as Error).message).toMatch(/^The server's answer is corrupt|^server /);
      return 'refused';
    }
    if (follower.recopy || !walker.isDone) return follower.recopy ?? 'unfinished';
    return Array.from(held.take(), ([, batch]) =>
      rowsWithDirt(batch).map((row, place) => [batch.operations[place], ...row]),
    ).flat();
  }

  const damage = fc.array(fc.tuple(fc.nat(), fc.integer({ min: 1, max: 255 })), {
    minLength: 1,
    maxLength: 3,
  });
  const samples = fc.sample(fc.tuple(fc.nat(), damage), { seed: 7, numRuns: 700, unbiased: true });

  it('gives its changes', async () => {
    const changes = (await read(packetsOf(events()))) as unknown[][];
    expect(changes.map((row) => row.slice(0, 2).join())).toEqual(['0,1', '2,1', '0,2', '0,3', '2,3', '0,4']);
    expect(changes[5]).toEqual(
      expect.arrayContaining([
        '-00:00:00.01',
        'é'.repeat(99),
        'y',
        'x,y',
        '{"k": [1, 70000, 2.5, "z", true]}',
      ]),
    );
  });

  it('never gives other changes when bytes are damaged', async () => {
    const whole = await read(packetsOf(events()));
    let refusedCount = 0;
    for (const [, flips] of samples) {
      const packets = packetsOf(events());
      for (const [at, bits] of flips) packets[at % packets.length]! ^= bits;
      const outcome = await read(packets);
      if (typeof outcome === 'string') refusedCount++;
      else expect(outcome).toEqual(whole);
    }
    expect(refusedCount).toBeGreaterThan(samples.length * 0.9);
  });

  it('ends with changes or a clear error when a damaged event has the right checksum', async () => {
    const outcomes = new Set<string>();
    for (const [which, flips] of samples) {
      const all = events();
      const event = all[which % all.length]!;
      for (const [at, bits] of flips) event[at % event.length]! ^= bits;
      withChecksum(event);
      const outcome = await read(packetsOf(all));
      outcomes.add(typeof outcome === 'string' ? outcome : 'changes');
    }
    expect([...outcomes]).toEqual(expect.arrayContaining(['changes', 'refused']));
  });

  it.each([
    { type: 26, reason: /changes are missing/ },
    { type: 99, reason: /unknown type 99/ },
    { type: 29, reason: /no end/ },
  ])('leads to a recopy with an event of type $type in place of a commit', async ({ type, reason }) => {
    const all = events();
    const commit = all.find((event) => event[TYPE_AT] === XID)!;
    commit[TYPE_AT] = type;
    withChecksum(commit);
    expect(await read(packetsOf(all))).toMatch(reason);
  });
});

describe('a statement in the log', () => {
  function meaningOf(sql: string, hasEscapes = true): string {
    const statement = classify(sql, 'db', hasEscapes);
    if (statement.kind === 'extend') return `extends ${statement.name.table} by ${statement.addedColumns}`;
    if (statement.kind !== 'change') return statement.kind;
    return statement.names.some(({ schema, table }) => schema === 'db' && table === 't')
      ? 'changes t'
      : 'spares t';
  }

  it.each([
    ['/* app */ truncate table `db` . "t"', 'changes t'],
    ['TRUNCATE other.t', 'spares t'],
    ['DROP TABLE IF EXISTS `a``b`,t /* generated by server */', 'changes t'],
    ['DROP /*!40005 TEMPORARY */ TABLE IF EXISTS `t`', 'harmless'],
    ['DROP TABLE a -- t\n# t', 'spares t'],
    ['DROP SCHEMA IF EXISTS db', 'drop-database'],
    ['CREATE OR REPLACE TABLE t (id int)', 'changes t'],
    ['CREATE TABLE a AS SELECT f()', 'write'],
    ['CREATE DEFINER=`a`@`b` TRIGGER x AFTER INSERT ON t FOR EACH ROW DELETE FROM t', 'harmless'],
    ['ALTER TABLE a CHANGE t b int, RENAME COLUMN c TO t', 'spares t'],
    ['ALTER TABLE a RENAME TO t', 'changes t'],
    ['ALTER TABLE a EXCHANGE PARTITION p WITH TABLE t', 'changes t'],
    ['ALTER TABLE t ADD PARTITION (PARTITION p VALUES IN (1))', 'changes t'],
    ['ALTER TABLE t ADD SYSTEM VERSIONING', 'changes t'],
    ['ALTER TABLE t DROP FOREIGN KEY f', 'changes t'],
    ['ALTER TABLE t ALTER c DROP DEFAULT', 'changes t'],
    ['ALTER TABLE t ADD c int NOT NULL', 'changes t'],
    ['ALTER TABLE t ADD c int, ADD d int AS (1)', 'changes t'],
    ["ALTER TABLE t COMMENT 'a' ENGINE=BLACKHOLE", 'changes t'],
    [
      "ALTER TABLE t ADD c decimal(9,2) COMMENT 'it\\'s, NOT' AFTER id, ADD KEY (a, b), LOCK=NONE",
      'extends t by c',
    ],
    ['/*!40000 ALTER TABLE `t` DISABLE KEYS */', 'extends t by '],
    ['TRUNCATE caf\ufffd', 'write'],
    [
      'INSERT INTO mysql.rds_heartbeat2(id, value) values (1,2) ON DUPLICATE KEY UPDATE value = 2',
      'harmless',
    ],
    ['UPDATE mysql.a, t SET n = 1', 'write'],
    ['SELECT `db`.`f`()', 'write'],
    ['ROLLBACK TO `s`', 'rollback-to'],
  ])('%s: %s', (sql, meaning) => expect(meaningOf(sql)).toBe(meaning));

  it('is read with NO_BACKSLASH_ESCAPES if its session had that', () => {
    expect(meaningOf("ALTER TABLE t ADD c int COMMENT '\\', DROP n", false)).toBe('changes t');
  });
});
