import { DirectoryStore } from '../../shared/store/directory/directory-store.js';
import { openIcebergCatalog } from '../../shared/destinations/iceberg/catalog/open.js';
import { IcebergTable } from '../../shared/destinations/iceberg/table.js';
import { DatabaseWorld } from '../engine/database-world.js';
import { duckdb } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';

/** The engine, reading `orders` of real databases into the Iceberg table `lake.orders` in a directory. */
export class MergeWorld extends DatabaseWorld {
  readonly folder = scratchFolder();
  override readonly store: any = new DirectoryStore(this.folder);

  override job({ writer = {}, ...rest }: any = {}) {
    return super.job({ ...rest, writer: { class: 'iceberg', db_name: 'lake', ...writer } });
  }

  /** Runs the job, which must succeed, and returns its rows inserted, updated and deleted. */
  async merge(settings = {}, request = {}): Promise<number[]> {
    const { status, error, rows } = await this.run(settings, request);
    if (status !== 'succeeded') throw new Error(error);
    return [rows.inserted, rows.updated, rows.deleted];
  }

  async table(): Promise<IcebergTable> {
    const catalog = await openIcebergCatalog(undefined, this.services());
    return (await IcebergTable.open(catalog, { database: 'lake', table: 'orders' }, () => this.nowMs))!;
  }

  /** The live rows as DuckDB reads them from the current snapshot's files, each as text such as `7,new`, sorted. */
  async rows(columns = '*'): Promise<string[]> {
    const entries = await (await this.table()).entries();
    const [data, deletes] = [0, 1].map((content) =>
      entries
        .filter(({ file }) => file.content === content)
        .map(({ file }) => `'${file.path.replace('file://', '')}'`),
    );
    if (data.length === 0) return [];
    const deleted = `ANTI JOIN (SELECT file_path, pos FROM read_parquet([${deletes}])) ON replace(file_path, 'file://', '') = filename AND pos = file_row_number`;
    const rows = await duckdb(`SELECT ${columns} FROM (SELECT * EXCLUDE (filename, file_row_number)
      FROM read_parquet([${data}], filename = true, file_row_number = true, union_by_name = true) ${deletes.length > 0 ? deleted : ''})`);
    return textOf(rows);
  }

  async sourceRows(sql = 'SELECT * FROM orders'): Promise<string[]> {
    return textOf(await this.db.query(sql));
  }
}

export function textOf(rows: readonly object[]): string[] {
  return rows.map((row) => Object.values(row).join()).sort();
}
