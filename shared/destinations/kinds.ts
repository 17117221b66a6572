// Apart from shared/registry.ts, so that a command which only reads job files does not load the Parquet writer.
import type { DestinationKind } from '../contracts/destination.js';
import type { Writer } from '../contracts/job.js';
import { HIVE_DESTINATION } from './hive/destination.js';
import { ICEBERG_DESTINATION } from './iceberg/kind.js';
import { STAGED } from './staged/destination.js';

export function destinationOf(writer: Writer): DestinationKind {
  return writer.sink ? STAGED : writer.iceberg ? ICEBERG_DESTINATION : HIVE_DESTINATION;
}
