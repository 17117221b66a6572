import { CLICKHOUSE_READER, CLICKHOUSE_WRITER } from '../../connectors/clickhouse/keys.js';
import { FAKE_READER } from '../../connectors/fake/keys.js';
import { FILE_READER } from '../../connectors/file/keys.js';
import { KAFKA_READER } from '../../connectors/kafka/keys.js';
import { KAFKA_WRITER } from '../../connectors/kafka/writer-keys.js';
import { MONGODB_READER, MONGODB_WRITER } from '../../connectors/mongodb/keys.js';
import { PRINT_WRITER } from '../../connectors/print/keys.js';
import { REDIS_WRITER } from '../../connectors/redis/keys.js';
import { MYSQL_WRITER, POSTGRES_WRITER } from '../../connectors/sql/writer/keys.js';
import { HIVE_READER } from '../../destinations/hive/reader/keys.js';
import { MYSQL_READER, POSTGRES_READER } from '../build/database-reader.js';
import { LAKE_WRITER } from '../build/lake-writer.js';
import type { ReaderClass, WriterClass } from '../connector-class.js';

export const READER_CLASSES: readonly ReaderClass[] = [
  MYSQL_READER,
  POSTGRES_READER,
  KAFKA_READER,
  CLICKHOUSE_READER,
  MONGODB_READER,
  FAKE_READER,
  FILE_READER,
  HIVE_READER,
];

export const WRITER_CLASSES: readonly WriterClass[] = [
  LAKE_WRITER,
  MYSQL_WRITER,
  POSTGRES_WRITER,
  KAFKA_WRITER,
  REDIS_WRITER,
  CLICKHOUSE_WRITER,
  MONGODB_WRITER,
  PRINT_WRITER,
];
