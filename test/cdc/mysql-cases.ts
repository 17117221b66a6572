import type { Case } from './mirror.js';

export const TWO_ROWS = 'CREATE TABLE $t (id int PRIMARY KEY, n int); INSERT INTO $t VALUES (1, 1), (7, 7)';

const withRows = (change: Case['change'], recopied?: RegExp): Case => ({ setUp: TWO_ROWS, change, recopied });

const oneValue = (type: string, value: string): Case => ({
  setUp: `CREATE TABLE $t (id int PRIMARY KEY, v ${type})`,
  change: `INSERT INTO $t VALUES (1, ${value})`,
});

const family = (action: string, change: string, recopied?: RegExp): Case => ({
  setUp: `CREATE TABLE x_$t (note text, id int PRIMARY KEY); INSERT INTO x_$t VALUES ('a', 1), ('b', 2);
    CREATE TABLE $t (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES x_$t (id) ${action});
    INSERT INTO $t VALUES (1, 1), (2, 2)`,
  change,
  recopied,
});

/** The case's table refers to `x_$t`, and that to `x_$t_top`. */
const chain = (action: string, recopied?: RegExp): Case => ({
  setUp: `CREATE TABLE x_$t_top (id int PRIMARY KEY); INSERT INTO x_$t_top VALUES (1), (2);
    CREATE TABLE x_$t (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES x_$t_top (id) ${action});
    CREATE TABLE $t (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES x_$t (id) ON DELETE CASCADE);
    INSERT INTO x_$t VALUES (1, 1), (2, 2); INSERT INTO $t VALUES (1, 1), (2, 2)`,
  change: 'DELETE FROM x_$t_top WHERE id = 1',
  recopied,
});

/** MariaDB logs the rows that were rolled back, and MySQL does not. */
const SAVEPOINT: Case = {
  setUp: `${TWO_ROWS}; CREATE TABLE x_$t (id int) ENGINE=MyISAM`,
  change: `BEGIN; UPDATE $t SET n = 2; SAVEPOINT s; DELETE FROM $t; INSERT INTO x_$t VALUES (1);
      CREATE TEMPORARY TABLE x_passing (id int); ROLLBACK TO s; COMMIT; DROP TEMPORARY TABLE x_passing`,
};

/** Tables named `x_...` are not captured. The session's sql_mode lets bad values in. */
export const CASES: Record<string, Case> = {
  new_key: withRows('UPDATE $t SET id = 2 WHERE id = 1'),
  inserted_and_updated: withRows('INSERT INTO $t VALUES (5, 1); UPDATE $t SET n = 2 WHERE id = 5'),
  back_again: withRows('DELETE FROM $t; INSERT INTO $t VALUES (1, NULL); REPLACE INTO $t VALUES (1, 3)'),
  by_status: {
    setUp:
      "CREATE TABLE $t (id int PRIMARY KEY, status varchar(9)); INSERT INTO $t VALUES (1, 'new'), (2, 'new')",
    change: "UPDATE $t SET status = 'paid' WHERE id = 1",
  },
  respelled_key: {
    setUp:
      "CREATE TABLE $t (n int, id varchar(9), PRIMARY KEY (id, n)); INSERT INTO $t VALUES (1, 'a'), (1, 'b')",
    change: "UPDATE $t SET id = 'A' WHERE id = 'a'; DELETE FROM $t WHERE id = 'B'",
  },
  unique_as_key: {
    setUp: 'CREATE TABLE $t (id int NOT NULL, n int, UNIQUE KEY u (id)); INSERT INTO $t VALUES (1, 1)',
    change: 'UPDATE $t SET n = 2',
  },
  unique_dropped: {
    setUp: 'CREATE TABLE $t (id int NOT NULL, n int, UNIQUE KEY u (id)); INSERT INTO $t VALUES (1, 1)',
    change: `DROP INDEX u ON $t; INSERT INTO $t VALUES (1, 2); DELETE FROM $t WHERE n = 2;
      CREATE UNIQUE INDEX u ON $t (id)`,
    recopied: /altered/,
  },
  medium: oneValue('mediumint unsigned', '16777215'),
  negative_time: oneValue('time(2)', "'-00:00:00.01'"),
  latin: oneValue('varchar(9) CHARSET latin1', "X'80E981'"),
  no_label: oneValue("enum('a','b')", "'x'"),
  document: oneValue('json', `'{"name":"a","id":9007199254740993,"v":1.0}'`),
  generated_columns: {
    setUp: `CREATE TABLE $t (id int PRIMARY KEY, n int, v int AS (n + 1) VIRTUAL, s int AS (n * 2) STORED,
      h int INVISIBLE DEFAULT 4, m int); INSERT INTO $t (id, n) VALUES (1, 1), (2, 2)`,
    change:
      'UPDATE $t SET n = 5 WHERE id = 1; UPDATE $t SET m = 5 WHERE id = 2; INSERT INTO $t (id, n) VALUES (3, 3)',
  },
  partitioned: {
    setUp:
      'CREATE TABLE $t (id int PRIMARY KEY, n int) PARTITION BY HASH (id) PARTITIONS 2; INSERT INTO $t VALUES (1, 1)',
    change: 'UPDATE $t SET id = 2; INSERT INTO $t VALUES (3, 3)',
  },
  not_transactional: {
    setUp: 'CREATE TABLE $t (id int PRIMARY KEY, n int) ENGINE=MyISAM; INSERT INTO $t VALUES (1, 1)',
    change: 'BEGIN; INSERT INTO $t VALUES (2, 2); ROLLBACK',
  },
  by_trigger: {
    setUp: `${TWO_ROWS}; CREATE TABLE x_$t (id int);
      CREATE TRIGGER $t AFTER INSERT ON x_$t FOR EACH ROW UPDATE $t SET n = 0 WHERE id = NEW.id`,
    change: 'INSERT INTO x_$t VALUES (1)',
  },

  added_default: withRows('ALTER TABLE $t ADD COLUMN c int DEFAULT 11', /values for c/),
  added_in_the_middle: withRows([
    'INSERT INTO $t VALUES (2, 2); ALTER TABLE $t ADD middle varchar(3) AFTER id',
    "INSERT INTO $t VALUES (3, 'm', 3); ALTER TABLE $t ADD COLUMN `first` int NULL DEFAULT NULL FIRST, ADD (z date)",
    'UPDATE $t SET `first` = 9 WHERE id = 1',
  ]),
  indexed: withRows([
    'CREATE INDEX a ON $t (n); ALTER TABLE $t ADD UNIQUE b (n), DROP INDEX a, ALGORITHM=INPLACE; OPTIMIZE TABLE $t',
    'CREATE TABLE IF NOT EXISTS $t (id int); CREATE TABLE x_$t LIKE $t; DROP TABLE x_$t; UPDATE $t SET n = -n',
  ]),
  truncated: withRows('INSERT INTO $t VALUES (2, 2); TRUNCATE $t; INSERT INTO $t VALUES (3, 3)', /truncated/),
  made_again: withRows(
    'DROP TABLE $t; CREATE TABLE $t (id int PRIMARY KEY, n int); INSERT INTO $t VALUES (3, 3)',
    /dropped/,
  ),
  swapped: withRows(
    'CREATE TABLE _$t_gho LIKE $t; INSERT INTO _$t_gho VALUES (3, 3); RENAME /* gh-ost */ TABLE $t TO _$t_del, _$t_gho TO $t',
    /renamed/,
  ),
  column_made_again: withRows('ALTER TABLE $t DROP n; /*!50000 ALTER TABLE $t ADD n int */', /altered/),
  partition_emptied: {
    setUp:
      'CREATE TABLE $t (id int PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2; INSERT INTO $t VALUES (1), (2)',
    change: 'ALTER TABLE $t TRUNCATE PARTITION p0',
    recopied: /altered/,
  },
  added_unlogged: withRows('SET sql_log_bin = 0; ALTER TABLE $t ADD c int; SET sql_log_bin = 1', /columns/),
  partial_image: withRows(
    "SET binlog_row_image = 'MINIMAL'; UPDATE $t SET n = 0; SET binlog_row_image = 'FULL'",
    /only a part/,
  ),
  two_phases: withRows(
    "XA START '$t'; UPDATE $t SET n = 0; XA END '$t'; XA PREPARE '$t'; XA ROLLBACK '$t'",
    /XA/,
  ),
  one_phase: withRows("XA START '$t'; UPDATE $t SET n = 0; XA END '$t'; XA COMMIT '$t' ONE PHASE"),

  cascade_delete: family('ON DELETE CASCADE', 'DELETE FROM x_$t WHERE id = 1', /cascaded/),
  cascade_null: family('ON DELETE SET NULL', 'DELETE FROM x_$t WHERE id = 1', /cascaded/),
  cascade_key: family('ON UPDATE CASCADE', 'UPDATE x_$t SET id = id + 5 WHERE id = 2', /cascaded/),
  cascade_idle: family(
    'ON DELETE CASCADE ON UPDATE CASCADE',
    "UPDATE x_$t SET note = 'other'; INSERT INTO x_$t VALUES ('c', 3); DELETE FROM $t WHERE id = 1",
  ),
  cascade_chain: chain('ON DELETE CASCADE', /x_cascade_chain_top may have cascaded/),
  cascade_stopped: chain('ON DELETE SET NULL'),
  cascade_self: {
    setUp: `CREATE TABLE $t (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES $t (id) ON DELETE CASCADE);
      INSERT INTO $t VALUES (1, NULL), (2, 1), (3, NULL)`,
    change: 'DELETE FROM $t WHERE id = 1',
    recopied: /cascaded/,
  },

  no_key: {
    setUp: 'CREATE TABLE $t (n int); INSERT INTO $t VALUES (1), (1)',
    change: 'DELETE FROM $t LIMIT 1',
    recopied: /no primary key/,
  },
  viewed: {
    setUp: 'CREATE TABLE x_$t (id int); CREATE VIEW $t AS SELECT * FROM x_$t',
    change: 'INSERT INTO x_$t VALUES (1)',
    recopied: /view/,
  },
  rare_charset: { ...oneValue('varchar(9) CHARSET sjis', "'日本'"), recopied: /character set sjis/ },
  wide_label: { ...oneValue("enum('😀','b') CHARSET utf8mb4", "'😀'"), recopied: /labels/ },
};

export const MARIADB_CASES: Record<string, Case> = {
  savepoint: { ...SAVEPOINT, recopied: /rolled back/ },
  long_unique: {
    setUp: "CREATE TABLE $t (id int PRIMARY KEY, v text, UNIQUE (v)); INSERT INTO $t VALUES (1, 'a')",
    change: "UPDATE $t SET v = 'b'; ALTER TABLE $t ADD n int; INSERT INTO $t VALUES (2, 'c', 2)",
  },
  rolled_back: withRows(
    'BEGIN; DELETE FROM $t; CREATE TEMPORARY TABLE x_passing (id int); ROLLBACK; DROP TABLE x_passing',
    /rolled back/,
  ),
  deduplicated: withRows(
    'UPDATE $t SET n = 1; SET STATEMENT lock_wait_timeout = 9 FOR ALTER IGNORE TABLE $t ADD UNIQUE (n)',
    /altered/,
  ),
  versioned: {
    setUp: 'CREATE TABLE $t (id int PRIMARY KEY) WITH SYSTEM VERSIONING; INSERT INTO $t VALUES (1), (2)',
    change: 'DELETE FROM $t WHERE id = 1',
    recopied: /system versioning/,
  },
  compressed_column: { ...oneValue('text COMPRESSED', "REPEAT('a', 500)"), recopied: /not supported/ },
  compressed_events: {
    setUp: 'CREATE TABLE $t (id int PRIMARY KEY, v text)',
    change: `SET GLOBAL log_bin_compress = 1, GLOBAL log_bin_compress_min_len = 10;
      INSERT INTO $t VALUES (1, REPEAT('a', 900)), (2, REPEAT('b', 900)); ALTER TABLE $t ADD n int;
      UPDATE $t SET n = 1; DELETE FROM $t WHERE id = 2; SET GLOBAL log_bin_compress = 0`,
  },
};

export const MYSQL_CASES: Record<string, Case> = {
  savepoint: SAVEPOINT,
  functional_index: {
    setUp: 'CREATE TABLE $t (id int PRIMARY KEY, n int, INDEX ((n + 1))); INSERT INTO $t VALUES (1, 1)',
    change: 'UPDATE $t SET n = 2; INSERT INTO $t VALUES (2, 2)',
  },
  partial_json: {
    setUp: `CREATE TABLE $t (id int PRIMARY KEY, v json); INSERT INTO $t VALUES (1, JSON_OBJECT('a', 1, 'b', REPEAT('x', 99)))`,
    change: `SET binlog_row_value_options = 'PARTIAL_JSON'; UPDATE $t SET v = JSON_SET(v, '$.a', 2);
      SET binlog_row_value_options = ''`,
    recopied: /only a part/,
  },
  json_with_gaps: {
    setUp: `CREATE TABLE $t (id int PRIMARY KEY, v json); INSERT INTO $t VALUES (1, '{"a": "long text", "b": [1, "x"], "c": 3}')`,
    change: `UPDATE $t SET v = JSON_REMOVE(JSON_SET(v, '$.a', 'z'), '$.b[0]', '$.c')`,
  },
  compressed_events: {
    setUp: 'CREATE TABLE $t (id int PRIMARY KEY, v text)',
    change: `SET binlog_transaction_compression = 1;
      INSERT INTO $t WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 900) SELECT n, REPEAT(SHA(n), 9) FROM s;
      UPDATE $t SET v = 'b' WHERE id < 9; DELETE FROM $t WHERE id = 2; SET binlog_transaction_compression = 0`,
  },
  with_gtids: withRows([
    "SET gtid_next = '11111111-1111-1111-1111-111111111111:tag:1'; UPDATE $t SET n = 0",
    "SET gtid_next = '11111111-1111-1111-1111-111111111111:1'; DELETE FROM $t WHERE id = 7",
    "SET gtid_next = 'AUTOMATIC'",
  ]),
};
