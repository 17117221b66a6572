import type { TablePreview } from '../../shared/operations/preview/preview.js';
import { escapeControls } from '../terminal.js';
import { keyText, quoted } from './dirty.js';
import { columns, indented } from './layout.js';

const MOST_CELL_CHARACTERS = 40;

/** Values are text, since JSON's numbers would round a `bigint` or a decimal. */
export function previewAsJson(table: TablePreview): object {
  const named = (row: TablePreview['rows'][number]) =>
    Object.fromEntries(table.columns.map(({ name }, column) => [name, row[column]]));
  return { ...table, rows: table.rows.map(named) };
}

export function previewLines(tables: readonly TablePreview[], isKeyValue: boolean): string[] {
  return tables.flatMap((table, index) => [
    ...(index > 0 ? [''] : []),
    table.rows.length > 0 ? table.name : `${table.name} has no rows to write.`,
    ...indented([
      ...(isKeyValue ? keyValueLines(table) : tableLines(table)),
      ...table.dirty.map(
        ({ key, column, reason, value }) => `Dirty: ${keyText(key)} ${column} ${quoted(value)}: ${reason}`,
      ),
    ]),
  ]);
}

function tableLines(table: TablePreview): string[] {
  const cell = (text: string | null) =>
    text === null
      ? 'NULL'
      : text.length > MOST_CELL_CHARACTERS
        ? `${text.slice(0, MOST_CELL_CHARACTERS - 3)}...`
        : text;
  return columns([
    table.columns.map(({ name }) => name),
    table.columns.map(({ type }) => type),
    ...table.rows.map((row) => row.map(cell)),
  ]);
}

/** Whole values, one to a line. */
function keyValueLines(table: TablePreview): string[] {
  return table.rows.flatMap((row, index) => [
    ...(index > 0 ? [''] : []),
    ...table.columns.map(({ name }, column) => escapeControls(`${name}=${row[column] ?? 'NULL'}`)),
  ]);
}
