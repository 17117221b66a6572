import { DATABASE_READER } from './reader.js';
import { HIVE_WRITER } from './writer.js';

const BITSAIL = 'com.bytedance.bitsail.connector.legacy';

/** A connector's short name, BitSail's names for it, and its keys. */
export const READER_CLASSES = [
  { kind: 'mysql', aliases: ['mariadb', `${BITSAIL}.jdbc.source.JDBCInputFormat`], section: DATABASE_READER },
  {
    kind: 'postgres',
    aliases: ['postgresql', `${BITSAIL}.jdbc.source.PostgresqlInputFormat`],
    section: DATABASE_READER,
  },
] as const;

export const WRITER_CLASSES = [
  {
    kind: 'hive',
    aliases: [`${BITSAIL}.hive.sink.HiveOutputFormat`, `${BITSAIL}.hive.sink.HiveParquetOutputFormat`],
    section: HIVE_WRITER,
  },
] as const;
