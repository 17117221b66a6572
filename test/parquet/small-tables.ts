import { readFileSync } from 'node:fs';
import { parquetMetadata } from 'hyparquet';
import type { ColumnType, Field } from '../../shared/columns/types.js';
import { type Value } from '../columns/vectors.js';

export const fieldsOf = (types: Record<string, ColumnType | string>): Field[] =>
  Object.entries(types).map(([name, type]) => ({
    name,
    type: typeof type === 'string' ? ({ kind: type } as ColumnType) : type,
  }));
export const rowsOf = (count: number, rowOf: (index: number) => Value[]) =>
  Array.from({ length: count }, (_, index) => rowOf(index));
export const encodingsOf = (path: string) =>
  parquetMetadata(readFileSync(path)).row_groups.map(({ columns }) =>
    columns.map(({ meta_data }) => meta_data!.encodings[0]),
  );
