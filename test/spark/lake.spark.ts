import { beforeAll, describe, expect, it } from 'vitest';
import { adminSuite } from '../iceberg/engines/admin-suite.js';
import { readingSuite } from '../iceberg/engines/reading-suite.js';
import { rivalSuite } from '../iceberg/engines/rival-suite.js';
import { ordersTable, type Partner } from '../iceberg/engines/shared-table.js';
import { useAws } from '../rig/aws.js';
import { startMetastore } from '../rig/metastore.js';
import { startRestCatalog } from '../rig/rest-catalog.js';
import { scratchFolder } from '../rig/scratch.js';
import { sparkCatalog, startSpark } from '../rig/spark.js';
import { metastoreSuite } from './metastore-suite.js';

// Spark is slow to start, so one serves every suite.

const [directory, restFolder] = [scratchFolder(), scratchFolder()];
let metastore, restUrl, spark;

beforeAll(async () => {
  [metastore, restUrl] = await Promise.all([startMetastore(), useAws().then(startRestCatalog)]);
  spark = await startSpark({
    settings: {
      'spark.sql.catalogImplementation': 'hive',
      'spark.hadoop.hive.metastore.uris': metastore.uri,
      // It lets `remove_orphan_files` take files that are less than a day old.
      'spark.testing': 'true',
      'spark.sql.adaptive.enabled': 'false',
      ...sparkCatalog('directory', { type: 'hadoop', warehouse: directory }),
      ...sparkCatalog('rest', {
        type: 'rest',
        uri: restUrl,
        warehouse: restFolder,
        'rest-metrics-reporting-enabled': 'false',
      }),
    },
  });
});

function partnerOf(catalogName: string, place: Partner['place']): Partner {
  return {
    ...{ catalogName, place },
    query: (sql) => spark.query(sql),
    textType: 'STRING',
    fileColumn: '_file',
    metadataTable: (table, kind) => `${table}.${kind}`,
    compact: call('rewrite_data_files', "options => map('rewrite-all', 'true')"),
    expire: (table) => call('expire_snapshots', `older_than => ${now()}`)(table),
    removeOrphans: (table) => call('remove_orphan_files', `older_than => ${now()}`)(table),
    rollBack: (table, snapshotId) => call('rollback_to_snapshot', `snapshot_id => ${snapshotId}`)(table),
  };
}

function call(procedure: string, ...args: string[]) {
  return (table: string) => [
    `CALL ${table.split('.')[0]}.system.${procedure}(${[`table => '${table}'`, ...args].join(', ')})`,
  ];
}

const now = () => `TIMESTAMP '${new Date().toISOString()}'`;

const inDirectory = partnerOf('directory', () => ({ warehouse: directory }));
const inRest = partnerOf('rest', () => ({
  warehouse: directory,
  catalog: `${restUrl}?warehouse=${restFolder}`,
}));

describe('Hive-layout tables in a metastore', () => metastoreSuite(() => ({ spark, metastore })));

describe('Iceberg tables in a directory', () => {
  readingSuite(inDirectory);

  it('takes turns with sailfan at writing', async () => {
    const table = await ordersTable(inDirectory);
    await table.change(1);
    await table.run();
    await table.execute(inDirectory.compact, inDirectory.expire, inDirectory.removeOrphans);
    await table.change(2);
    expect((await table.run()).rows).toMatchObject({ inserted: 1, updated: 2, deleted: 1 });
    await table.expectSourceRows();
  });
});

describe('Iceberg tables that are rolled back, erased from and masked', () => adminSuite(inRest));

describe('Iceberg tables in a REST catalog, written by both', () => {
  const mergeOnRead = ['delete', 'update', 'merge'].map((kind) => `'write.${kind}.mode' = 'merge-on-read'`);
  rivalSuite(inRest, {
    upkeep: {
      'rewrites manifests': call('rewrite_manifests'),
      'rewrites delete files': call('rewrite_position_delete_files', "options => map('rewrite-all', 'true')"),
      'changes the partitioning and compacts': (table, round) => [
        `ALTER TABLE ${table} ADD PARTITION FIELD bucket(${round + 1}, id)`,
        ...inRest.compact(table),
      ],
    },
    // By default Spark rewrites the files that it changes.
    otherWayToDelete: (table) => [
      `ALTER TABLE ${table} SET TBLPROPERTIES (${mergeOnRead}, 'write.delete.granularity' = 'partition')`,
    ],
  });
});
