import { unique } from '../../base/collections.js';
import type { Batch } from '../../columns/batch.js';
import { STRING } from '../../columns/convert.js';
import { takeRows } from '../../columns/take.js';
import type { ColumnType, Field } from '../../columns/types.js';
import { Vector } from '../../columns/vector.js';
import type { PlacedFile, TableAdmin } from '../../contracts/lake.js';
import type { Lineage } from '../../contracts/lineage.js';
import { isWholeRecord, type QuarantinedRow } from '../../engine/maintenance/stored-rows.js';
import { isAmong } from '../../job/names.js';
import { mapColumns, type Condition } from '../../transform/condition/condition.js';
import { NO, YES, type Operand } from '../../transform/condition/evaluate.js';
import { givesText, maskOn } from '../../transform/lineage.js';
import { isSameName } from '../../transform/names.js';
import { keyTexts, keyVector, nullVector, parseTexts } from '../../transform/stored-values.js';
import { compileRowTest, sourcesOf, type RowTest, type TableColumns } from './condition.js';

/** Tests the rows of one data file. */
export class FileSearch {
  private constructor(
    private readonly file: PlacedFile,
    private readonly keys: readonly Field[],
    private readonly test: RowTest,
  ) {}

  static async of(
    where: Condition<string>,
    columns: TableColumns,
    file: PlacedFile,
    stored: { fields: readonly Field[]; keys: readonly Field[]; lineage: Lineage },
  ): Promise<FileSearch> {
    const { fields, keys, lineage } = stored;
    return new FileSearch(
      file,
      keys,
      await compileRowTest(where, columns, { fields: [...fields, ...keys], lineage }),
    );
  }

  /** False if the file's partition alone rules out all its rows. */
  get mayMatch(): boolean {
    return this.verdicts(1, ({ type }) => ({ vector: nullVector(type, 1), dirtyRows: [0] }))[0] !== NO;
  }

  /** Reads only the columns that are tested, and none if the partition rules the file out. */
  async countMatches(table: TableAdmin, fields: readonly Field[], rows?: 'deleted'): Promise<number> {
    if (!this.mayMatch) return 0;
    const tested = fields.filter((field) => this.test.fields.includes(field));
    const read = tested.length > 0 ? tested : fields.slice(0, 1);
    let count = 0;
    for await (const batch of table.read(this.file, read, rows)) {
      for (const verdict of this.verdictsOf(batch, read)) if (verdict === YES) count++;
    }
    return count;
  }

  /** A function that takes the matching rows out of the file's batches. */
  remover(fields: readonly Field[], onErased: (rowCount: number) => void): (batch: Batch) => Batch {
    const taken = fields.map(({ type }) => new Vector(type));
    return (batch) => {
      const verdicts = this.verdictsOf(batch, fields);
      if (!verdicts.includes(YES)) return batch;
      const kept = new Int32Array(batch.rowCount);
      let rowCount = 0;
      for (let row = 0; row < batch.rowCount; row++) if (verdicts[row] !== YES) kept[rowCount++] = row;
      onErased(batch.rowCount - rowCount);
      batch.columns.forEach((vector, place) => takeRows(vector, kept, rowCount, taken[place]!));
      return { rowCount, columns: taken, dirty: [] };
    };
  }

  private verdictsOf({ rowCount, columns }: Batch, fields: readonly Field[]): Uint8Array {
    return this.verdicts(rowCount, (field) => ({ vector: columns[fields.indexOf(field)]!, dirtyRows: [] }));
  }

  private verdicts(rowCount: number, operandOf: (field: Field) => Operand): Uint8Array {
    const texts = keyTexts(this.file.partition);
    return this.test.verdicts((field) => {
      const level = this.keys.indexOf(field);
      return level < 0
        ? operandOf(field)
        : { vector: keyVector(field, texts[level] ?? null, rowCount), dirtyRows: [] };
    }, rowCount);
  }
}

const ANY_NUMBER: ColumnType = { kind: 'decimal', precision: 38, scale: 10 };

/** The dirty rows that the condition is surely false of. A row that is too damaged to tell is not among them. */
export async function keptDirtyRows(
  where: Condition<string>,
  columns: TableColumns,
  rows: readonly QuarantinedRow[],
  masks: Lineage['masks'],
): Promise<QuarantinedRow[]> {
  // Quarantine holds text under the source's names. Its type is the lake's, or else that of the literal.
  const types = new Map<string, ColumnType>();
  mapColumns(where, ({ column, test }) => {
    const sources = sourcesOf(column, columns);
    const literals = test.is === 'in' ? test.literals : test.is === 'compare' ? [test.literal] : [];
    const isNumber = literals.some((literal) => literal?.kind === 'number');
    const inLake = columns.fields.find(
      ({ name }) =>
        isSameName(name, column) || sourcesOf(name, columns).some((source) => isAmong(sources, source)),
    );
    const type = inLake && inLake.type.kind !== 'string' ? inLake.type : isNumber ? ANY_NUMBER : STRING;
    for (const source of sources) if (test.is !== 'null') types.set(source.toLowerCase(), type);
  });
  const fields = unique(rows.flatMap(({ row }) => Object.keys(row))).map((name) => {
    const mask = maskOn(masks, name)?.mask;
    return { name, type: mask && givesText(mask) ? STRING : (types.get(name.toLowerCase()) ?? STRING) };
  });
  const test = await compileRowTest(where, columns, {
    fields,
    lineage: { masks, renames: [] },
    allowsDoubt: true,
  });
  const verdicts = test.verdicts(({ name, type }) => {
    const { vector, dirtyRows } = parseTexts(
      rows.map(({ row }) => row[name] ?? null),
      type,
    );
    const isLost = (row: QuarantinedRow) => isWholeRecord(row) || (row.column === name && row.value === null);
    return { vector, dirtyRows: [...dirtyRows, ...[...rows.keys()].filter((place) => isLost(rows[place]!))] };
  }, rows.length);
  return rows.filter((_, place) => verdicts[place] === NO);
}
