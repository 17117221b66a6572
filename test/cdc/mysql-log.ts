import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parsePlace } from '../../shared/connectors/mysql/log/marks.js';
import { sequence } from '../connectors/sources.js';
import type { Engine, TestServer } from '../rig/databases.js';
import { Followed } from './followed.js';
import { TWO_ROWS } from './mysql-cases.js';

export function describeLog(engine: Engine, serverOf: () => TestServer): void {
  const isMariadb = engine === 'mariadb';

  async function open(setUp = TWO_ROWS.replaceAll('$t', 't')) {
    const database = await serverOf().createDatabase();
    await database.query(setUp);
    const followed = await Followed.open(database);
    /** Checks the reason, and that it is not met again after the copy. */
    async function expectRecopy(reason: RegExp) {
      const { recopy, copyMark } = await followed.survey();
      expect(recopy).toMatch(reason);
      await expect(followed.catchUp()).rejects.toThrow(/^A recopy/);
      followed.mark = copyMark;
      expect(await followed.survey()).toMatchObject({ mayHaveChanged: false, recopy: undefined });
    }
    return { database, followed, expectRecopy, query: (sql: string) => database.query(sql) };
  }

  async function setGlobal(name: string, value: string) {
    const session = await serverOf().createDatabase();
    const [{ old }] = await session.query(`SELECT @@GLOBAL.${name} AS old`);
    await session.query(`SET GLOBAL ${name} = ${value}`);
    const restore = async () =>
      void (await session.query(`SET GLOBAL ${name} = ${/^\d+$/.test(old) ? old : `'${old}'`}`));
    onTestFinished(restore);
    return restore;
  }

  describe('the log', () => {
    it('moves a quiet table on past other databases, new files, and files with no checksums', async () => {
      const [{ followed, query }, other] = [await open(), await open()];
      await other.query('DELETE FROM t; TRUNCATE t; FLUSH BINARY LOGS');
      await other.query(`DROP DATABASE ${other.database.database}`);
      const { mayHaveChanged, unchangedMark, end } = await followed.survey();
      expect(mayHaveChanged).toBe(false);
      expect(unchangedMark.split('\n')[0]).toBe((await followed.log.head()).split('\n')[0]);
      expect(end.split('\n')[0]).toBe(unchangedMark.split('\n')[0]);
      followed.mark = unchangedMark;
      await query('INSERT INTO t VALUES (2, 2)');
      const restore = await setGlobal('binlog_checksum', "'NONE'");
      await query('INSERT INTO t VALUES (3, 3)');
      await followed.catchUp();
      await query('INSERT INTO t VALUES (4, 4)');
      await restore();
      await query('INSERT INTO t VALUES (5, 5)');
      await followed.catchUp();
      expect([...followed.rows.keys()]).toEqual([2, 3, 4, 5]);
      expect(followed.changeCount).toBe(4);
    });

    it('leaves the rest of a backlog to a later survey', async () => {
      const { followed, query } = await open(
        'CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (v longblob)',
      );
      await query(`${"INSERT INTO other VALUES (REPEAT('a', 400000));".repeat(12)} INSERT INTO t VALUES (1)`);
      const first = await followed.survey(0);
      expect(first.mayHaveChanged).toBe(false);
      expect(parsePlace(first.end).offset).toBeGreaterThan(parsePlace(followed.mark).offset);
      followed.mark = first.unchangedMark;
      expect((await followed.survey()).mayHaveChanged).toBe(true);
    });

    it.each(isMariadb ? [''] : ['', 'SET binlog_transaction_compression = 1;'])(
      'goes on from inside a transaction %s',
      async (setting) => {
        const { followed, query } = await open(
          'CREATE TABLE t (id int PRIMARY KEY, v mediumtext CHARSET latin1)',
        );
        // Each euro sign takes one byte in the log, and three once it is decoded.
        await query(`${setting} INSERT INTO t SELECT seq, REPEAT('€', 100000) FROM ${sequence(engine, 250)}`);
        expect(await followed.catchUp()).toBeGreaterThanOrEqual(3);
        expect([followed.changeCount, followed.rows.size]).toEqual([250, 250]);
      },
    );

    it('joins an event of several packets, and copies a table again for one that is too large', async () => {
      await setGlobal('max_allowed_packet', '134217728');
      const setUp = 'CREATE TABLE t (id int PRIMARY KEY, v longtext) ENGINE=MyISAM';
      const [{ followed, query }, other] = [await open(setUp), await open(setUp)];
      await other.query("INSERT INTO t VALUES (1, REPEAT('a', 68000000))");
      await query("INSERT INTO t VALUES (1, REPEAT('abc', 6000000)), (2, 'z')");
      await followed.catchUp();
      expect(followed.rows.get(1)![1] === 'abc'.repeat(6e6)).toBe(true);
      expect(followed.rows.get(2)).toEqual([2, 'z']);
      expect((await other.followed.survey()).recopy).toMatch(/over 64 MiB/);
    });

    it('cannot explain a statement in place of rows, unless it is on the mysql database', async () => {
      const { followed, query, expectRecopy } = await open();
      await query("SET binlog_format = 'STATEMENT'; DELETE FROM mysql.time_zone_name WHERE name = 'none'");
      expect((await followed.survey()).recopy).toBeUndefined();
      await query('CREATE VIEW v AS SELECT * FROM t; UPDATE v SET n = 0');
      await expectRecopy(/binlog_format/);
    });

    it('remembers that a prepared XA transaction is of other tables, and copies again for one that may not be', async () => {
      const [{ followed }, other] = [await open(), await open()];
      await other.query("XA START 'x'; DELETE FROM t; XA END 'x'; XA PREPARE 'x'");
      followed.mark = (await followed.survey()).unchangedMark;
      await other.expectRecopy(/XA/);
      await other.query("XA COMMIT 'x'");
      expect((await followed.survey()).mayHaveChanged).toBe(false);
      await other.expectRecopy(/XA/);
    });

    it('gives no mark for a copy while a transaction before it is logged but not visible', async () => {
      const { database, query } = await open();
      const [patient, hasty] = [await Followed.open(database), await Followed.open(database, 0)];
      if (!isMariadb) await query("INSTALL PLUGIN rpl_semi_sync_master SONAME 'semisync_master.so'");
      await setGlobal('rpl_semi_sync_master_wait_point', "'AFTER_SYNC'");
      await setGlobal('rpl_semi_sync_master_timeout', '600000');
      const release = await setGlobal('rpl_semi_sync_master_enabled', '1');
      const before = await patient.log.head();
      const deleting = (await database.connect()).query('DELETE FROM t');
      while ((await patient.log.head()) === before) await sleep(10);
      expect(await query('SELECT * FROM t')).toHaveLength(2);
      await expect(hasty.survey()).rejects.toThrow(/has been committing a transaction/);
      const copied = patient.survey().then(() => patient.copy());
      await sleep(300);
      await release();
      expect((await copied).rows.size).toBe(0);
      await deleting;
    });

    it('gives a mark for a copy while transactions are committing all the time', async () => {
      const { database } = await open();
      await setGlobal('sync_binlog', '1');
      if (!isMariadb) await setGlobal('binlog_group_commit_sync_delay', '20000');
      let isBusy = true;
      const writers = [1, 2, 3, 4, 5, 6].map(async (writer) => {
        const session = await database.connect();
        await sleep(7 * writer);
        for (let n = 0; isBusy; n++) await session.query(`REPLACE INTO t VALUES (${writer}, ${n})`);
      });
      await sleep(100);
      const followed = await Followed.open(database).finally(() => (isBusy = false));
      for (const [key, row] of (await followed.copy()).rows) followed.rows.set(key, row);
      await Promise.all(writers);
      await followed.catchUp();
      expect(followed.rows).toEqual((await followed.copy()).rows);
    });

    it('names each setting and grant that is wrong', async () => {
      const { database, query } = await open();
      const user = { ...database, user: 'plain' };
      await query(
        `CREATE USER plain IDENTIFIED BY '${database.password}'; GRANT SELECT ON ${database.database}.* TO plain`,
      );
      const restores = [
        await setGlobal('binlog_format', "'MIXED'"),
        await setGlobal('binlog_row_image', "'NOBLOB'"),
      ];
      await expect(Followed.open(user)).rejects.toThrow(
        /SET \w+ binlog_format = 'ROW';.*SET \w+ binlog_row_image = 'FULL';.*GRANT REPLICATION SLAVE, .* ON \*\.\* TO 'plain'@'%';/,
      );
      for (const restore of restores) await restore();
      await query('GRANT REPLICATION CLIENT ON *.* TO plain');
      await expect(Followed.open(user)).rejects.toThrow(/GRANT REPLICATION SLAVE/);
      await query(`GRANT REPLICATION SLAVE ON *.* TO plain; CREATE TABLE up (id int PRIMARY KEY); INSERT INTO up VALUES (1), (7);
        ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES up (id) ON DELETE CASCADE`);
      const followed = await Followed.open(user);
      await query('DELETE FROM up');
      expect((await followed.survey()).recopy).toMatch(/cascaded/);
    });

    it('cannot explain a table whose part of it was purged, or is on another server', async () => {
      const { followed, query, expectRecopy } = await open();
      await query('DELETE FROM t; FLUSH BINARY LOGS');
      const file = (await followed.log.head()).split(':')[0];
      // MariaDB keeps a file until its transactions are on the disk.
      for (; (await query('SHOW BINARY LOGS')).length > 1; await sleep(50))
        await query(`FLUSH ENGINE LOGS; PURGE BINARY LOGS TO '${file}'`);
      await expectRecopy(/purge/);
      await setGlobal('server_id', '2');
      await expectRecopy(/failed over/);
    });

    it('cannot explain a table after a reset, even once it has grown past the mark again', async () => {
      const reset = isMariadb ? 'RESET MASTER' : 'RESET BINARY LOGS AND GTIDS';
      const { query, expectRecopy } = await open(
        `CREATE TABLE t (id int PRIMARY KEY, v text); ${reset}; INSERT INTO t VALUES (1, 'a')`,
      );
      await query(`DO SLEEP(1); ${reset}; INSERT INTO t VALUES (2, REPEAT('b', 5000))`);
      await expectRecopy(/reset/);
    });
  });
}
