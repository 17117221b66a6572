import type {
  DestinationServices,
  FragmentWriter,
  RunTable,
  WriterOptions,
} from '../../contracts/destination.js';
import { TableWriter, writeEmptyFile } from '../../formats/parquet/table-writer.js';
import { dataFileName } from '../../store/paths.js';
import { joinPartitions } from '../../transform/partition-path.js';
import { checkKeyFits, placeFiles, type HiveSpec } from './placement.js';

/** Stages a lane's rows as uploads in the folders where queries will find them. */
export function openFileWriter(
  { runId, table, target }: RunTable<HiveSpec>,
  { attempt, memoryBytes }: WriterOptions,
  services: Pick<DestinationServices, 'store' | 'openCatalog'>,
): FragmentWriter {
  const { fields, writer } = target;
  const folderOf = placeFiles(target, runId, services);
  let fileCount = 0;
  const openFile = async (path: string) => {
    const name = dataFileName(runId, table, `${attempt}-${fileCount++}`);
    const key = (await folderOf(joinPartitions(target.partition, path))) + name;
    checkKeyFits(services.store, target, key);
    return services.store.stage(key);
  };
  const files = new TableWriter({ fields, memoryBytes, codec: writer.codec, openFile });

  return {
    get finishEstimateMs() {
      return files.finishEstimateMs;
    },
    get isFull() {
      return files.isSpillFull;
    },
    write: (batch, partitions) => files.write(batch, partitions),
    async finish({ hasFirstSplit }) {
      const written = await files.finish();
      // Readers need a file to learn the schema of a partition with no rows. The commit drops it if it has some.
      if (written.length === 0 && hasFirstSplit && writer.partitionBy.length === 0) {
        written.push({
          partition: '',
          file: await writeEmptyFile(fields, await openFile('')),
          rowCount: 0,
          rowGroups: [],
        });
      }
      return written.map(({ partition, file, rowCount }) => ({
        ...file,
        rowCount,
        partition: joinPartitions(target.partition, partition),
      }));
    },
    abort: () => files.abort(),
  };
}
