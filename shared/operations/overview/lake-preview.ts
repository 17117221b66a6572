import { failureOf, InvalidJobError, SailfanError } from '../../base/errors.js';
import { someOf } from '../../base/wording.js';
import { cellText } from '../../columns/text.js';
import type { Field } from '../../columns/types.js';
import { Vector } from '../../columns/vector.js';
import type { LakeFile, TableAdmin } from '../../contracts/lake.js';
import type { Store } from '../../contracts/store.js';
import { mapColumns } from '../../transform/condition/condition.js';
import { compileCondition, NO, YES, type Evaluate } from '../../transform/condition/evaluate.js';
import { storeLiterals } from '../../transform/condition/literals.js';
import { parseCondition } from '../../transform/condition/parse.js';
import { NameIndex } from '../../transform/names.js';
import { NULL_PARTITION, partitionValues } from '../../transform/partition-path.js';
import { columnsOf, type Column } from './tables.js';
import { isAmong, pathWithout, textWithout, Withholding } from './withheld.js';

const MOST_ROWS = 100;
const MOST_CELL_CHARACTERS = 500;
const SUBJECT = 'The filter';

export interface LakePreviewRequest {
  /** A condition as a job's `where` has it, on columns and partition keys. */
  readonly where?: string;
  /** One partition's path. */
  readonly partition?: string;
  /** The search for matching rows gives up once this fires. */
  readonly signal: AbortSignal;
}

export interface LakePreview {
  readonly columns: readonly Column[];
  readonly rows: readonly (readonly (string | null)[])[];
  readonly scannedRows: number;
  /** `full`: there may be more rows. `cut`: the search gave up. `whole`: these are all that match. */
  readonly end: 'full' | 'cut' | 'whole';
  /** Columns that some files hold in clear although they are masked now. There they read as NULL. */
  readonly withheld: readonly string[];
}

/** The first rows of a lake table that meet a condition, from its last partition back. */
export async function previewLake(
  table: TableAdmin,
  store: Store,
  { where, partition, signal }: LakePreviewRequest,
): Promise<LakePreview> {
  const { state } = table.current;
  const { fields, partitionKeys } = state;
  const evaluate = where ? compileFilter(where, [...fields, ...partitionKeys]) : undefined;
  const withholding = await Withholding.of(table, store);
  const rows: (string | null)[][] = [];
  const withheld = new Set<string>();
  let scannedRows = 0;
  const result = (end: LakePreview['end']) => ({
    columns: columnsOf(state),
    rows,
    scannedRows,
    end,
    withheld: [...withheld],
  });

  for (const file of (await table.files(partition)).reverse()) {
    const path = file.partition;
    const hidden = await withholding.columnsOf(file.runId);
    // Asking for a partition must not be a way to guess a withheld value.
    if (partition !== undefined && partitionKeys.some((key) => isAmong(hidden, key.name))) continue;
    const keysOf = (rowCount: number) => keyVectors(partitionKeys, path, rowCount, hidden);
    if (evaluate && !mayMatch(evaluate, fields, keysOf(1))) continue;
    for (const column of hidden) withheld.add(column);

    for await (const { rowCount, columns } of batchesOf(table, [file], fields, hidden)) {
      const vectors = [...columns, ...keysOf(rowCount)];
      const verdicts = new Uint8Array(rowCount).fill(YES);
      evaluate?.((column) => ({ vector: vectors[column]!, dirtyRows: [] }), rowCount, verdicts);
      for (let row = 0; row < rowCount; row++, scannedRows++) {
        if (verdicts[row] !== YES) continue;
        if (rows.length === MOST_ROWS) return result('full');
        rows.push(vectors.map((vector) => shortened(cellText(vector, row))));
      }
      if (signal.aborted) return result('cut');
    }
  }
  return result('whole');
}

function compileFilter(where: string, fields: readonly Field[]): Evaluate<number> {
  const index = new NameIndex([...fields.keys()], (place) => fields[place]!.name);
  const condition = mapColumns(parseCondition([where], SUBJECT), (leaf) => {
    const place = index.find(leaf.column, SUBJECT);
    if (place !== undefined) return place;
    const names = fields.map(({ name }) => name);
    throw new InvalidJobError(`${SUBJECT} names "${leaf.column}". The table has ${someOf(names, 20)}.`);
  });
  return compileCondition(condition, (place) => fields[place]!);
}

/** With the files' columns in doubt, a partition's keys alone may already rule it out. */
function mayMatch(evaluate: Evaluate<number>, fields: readonly Field[], keys: readonly Vector[]): boolean {
  const operands = [
    ...fields.map((field) => ({ vector: nulls(field, 1), dirtyRows: [0] })),
    ...keys.map((vector) => ({ vector, dirtyRows: [] })),
  ];
  const verdicts = new Uint8Array(1);
  evaluate((column) => operands[column]!, 1, verdicts);
  return verdicts[0] !== NO;
}

async function* batchesOf(
  table: TableAdmin,
  files: readonly LakeFile[],
  fields: readonly Field[],
  hidden: readonly string[],
) {
  try {
    for (const file of files) {
      for await (const { rowCount, columns } of table.read(file, fields)) {
        const shown = fields.map((field, place) =>
          isAmong(hidden, field.name) ? nulls(field, rowCount) : columns[place]!,
        );
        yield { rowCount, columns: shown };
      }
    }
  } catch (error) {
    // It names the file, whose path has the partition.
    throw new SailfanError(textWithout(hidden, failureOf(error).message), { cause: error });
  }
}

function keyVectors(
  keys: readonly Field[],
  path: string,
  rowCount: number,
  hidden: readonly string[],
): Vector[] {
  return partitionValues(path).map((text, level) => {
    const key = keys[level]!;
    if (text === NULL_PARTITION || isAmong(hidden, key.name)) return nulls(key, rowCount);
    const { vector } = storeLiterals(key.type, [{ kind: 'text', text }], (needed) => {
      throw new SailfanError(`In the partition ${pathWithout(hidden, path)}, ${key.name} is not ${needed}.`);
    });
    vector.reserve(rowCount);
    vector.present.fill(1);
    for (let filled = vector.width; filled < vector.words.length; filled *= 2)
      vector.words.copyWithin(filled, 0, filled);
    return vector;
  });
}

function nulls({ type }: Field, rowCount: number): Vector {
  const vector = new Vector(type);
  vector.reserve(rowCount);
  vector.nullCount = rowCount;
  return vector;
}

function shortened(text: string | null): string | null {
  return text !== null && text.length > MOST_CELL_CHARACTERS
    ? `${text.slice(0, MOST_CELL_CHARACTERS)}…`
    : text;
}
