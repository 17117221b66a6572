import { isDeepStrictEqual } from 'node:util';
import { sumOf } from '../../../base/collections.js';
import { InvalidJobError, TransientError } from '../../../base/errors.js';
import { counted } from '../../../base/wording.js';
import { STRING } from '../../../columns/convert.js';
import { typeName } from '../../../columns/types.js';
import type { Source, SourceField, SourceOptions } from '../../../contracts/source.js';
import { checkColumnName } from '../../../job/names.js';
import { chooseColumns, PARQUET_RATIO, splitFiles } from '../../lake-reading.js';
import { listPlainFolder } from './list-folder.js';
import { listTable } from './list-table.js';
import { readPieces } from './read.js';
import type { HiveSettings, HiveSpec, Listing, Piece } from './spec.js';
import { TableFiles } from './table-files.js';

/** Reads a table of Parquet files. Its splits name their files, so every lane reads the table as it was planned. */
export function createHiveSource({ reader, services }: SourceOptions): Source<HiveSpec, Piece[]> {
  const settings = reader.settings as HiveSettings;
  const opener = new TableFiles(services.store);
  /** Kept from `describe` for `split`: a spec goes to every lane, and the files can be many. */
  const listings = new Map<string, Listing>();

  async function list(table: string): Promise<Listing> {
    const { path } = settings;
    const listing = await (path === undefined
      ? listTable({ name: { database: reader.database!, table }, settings, services, opener })
      : listPlainFolder(path, settings, opener));
    if (!listing)
      throw new InvalidJobError(`There is no data file at ${path}. Check "file_path" and "partition".`);
    listings.set(table, listing);
    return listing;
  }

  function fieldsOf({ label, columns, partitionKeys }: Listing): SourceField[] {
    return chooseColumns([...columns, ...partitionKeys], reader.columns, label).map(
      ({ name, type, fault = 'has a type that sailfan cannot read. List the others in "columns"' }) => {
        if (!type) throw new InvalidJobError(`Column ${name} of ${label} ${fault}.`);
        // Only text can hold nanoseconds, and a later cast would find them gone.
        const isText = type.kind === 'timestamp' && settings.types[name.toLowerCase()]?.kind === 'string';
        return { name: checkColumnName(name), type: isText ? STRING : type, sourceType: typeName(type) };
      },
    );
  }

  return {
    describe: (names) =>
      Promise.all(
        names.map(async ({ table }) => {
          const listing = await list(table);
          const { label, files, estimatedRows, note, partitionKeys, rowOrder, versionColumn } = listing;
          return {
            label,
            fields: fieldsOf(listing),
            primaryKey: [],
            rowOrder,
            versionColumn,
            splitKey: [],
            isSplittable: true,
            estimatedRows,
            estimatedBytes: sumOf(files, (file) => file.sizeBytes) * PARQUET_RATIO,
            notes: [`It reads ${counted(files.length, 'file')}. ${note}`],
            spec: { table, partitionKeys: partitionKeys.map(({ name }) => name.toLowerCase()) },
          };
        }),
      ),
    async split({ spec, fields, label }, wanted) {
      const listing = listings.get(spec.table) ?? (await list(spec.table));
      if (!isDeepStrictEqual(fieldsOf(listing), fields)) {
        throw new TransientError(
          `The columns of ${label} changed while the run was planned. Run the job again.`,
        );
      }
      return splitFiles(listing.files, wanted, async (file) =>
        (await opener.describe(file)).groups.map(({ sizeBytes }) => ({ sizeBytes, length: 1 })),
      );
    },
    read: (table, pieces, options) => readPieces(table, pieces, options, opener),
    close: () => opener.storages.close(),
  };
}
