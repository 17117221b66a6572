/** A place in the binary log. */
export interface Position {
  /** The number that ends the file's name. */
  readonly file: number;
  readonly offset: number;
}

/** A position on one server. */
export interface Place extends Position {
  /** The files' name before the number, as in `binlog`. */
  readonly stem: string;
  readonly server: string;
}

/** Where a table stands: it has each transaction that ends at or before the position. */
export interface Mark extends Place {
  /** When the file was begun, in seconds. A log that is reset uses the same names again. */
  readonly begunAt: number;
  /** How many of the table's changes after the position it has too. */
  readonly taken?: number;
  /** The `signatureOf` each column that the table has at the position. */
  readonly columns: readonly string[];
  /** As in `LogSpec`. */
  readonly rules: string;
  /** XA transactions that are prepared before the position, and that do not change the table. */
  readonly otherXids?: readonly string[];
}

export function compare(left: Position, right: Position): number {
  return left.file - right.file || left.offset - right.offset;
}

export function fileNameOf({ stem, file }: Place): string {
  return `${stem}.${String(file).padStart(6, '0')}`;
}

export function parseFileName(name: string): { stem: string; file: number } {
  const dot = name.lastIndexOf('.');
  return { stem: name.slice(0, dot), file: Number(name.slice(dot + 1)) };
}

export function formatPlace(place: Place): string {
  const { stem, file, offset, ...rest } = place;
  return `${fileNameOf({ stem, file, offset, ...rest })}:${offset}\n${JSON.stringify(rest)}`;
}

export function parsePlace<T extends Place = Place>(text: string): T {
  const [, name, offset, rest] = /^(.*):(\d+)\n(.*)$/.exec(text)!;
  return { ...(JSON.parse(rest!) as T), ...parseFileName(name!), offset: Number(offset) };
}
