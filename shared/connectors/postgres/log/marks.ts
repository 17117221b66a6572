import type { Layout } from './layout.js';

/** Where a table stands: it has each transaction that committed below `lsn`. */
export interface Mark {
  readonly lsn: number;
  /** Inside the transaction that commits at `lsn`: how many of its changes to the table have been taken. */
  readonly taken?: number;
  /** The cluster's id and its timeline. */
  readonly server: string;
  /** Changes whenever the table may have been unpublished for a while. '' if it is not published. */
  readonly published: string;
  readonly layout: Layout;
}

/** A number holds positions up to 8 PB exactly. */
export function parseLsn(text: string): number {
  const [high, low] = text.split('/').map((part) => parseInt(part, 16)) as [number, number];
  return high * 2 ** 32 + low;
}

export function formatLsn(lsn: number): string {
  return [Math.floor(lsn / 2 ** 32), lsn % 2 ** 32].map((part) => part.toString(16).toUpperCase()).join('/');
}

export function parseMark(text: string): Mark {
  const [lsn, rest] = text.split('\n') as [string, string];
  return { ...(JSON.parse(rest) as Omit<Mark, 'lsn'>), lsn: parseLsn(lsn) };
}

export function formatMark({ lsn, ...rest }: Mark): string {
  return `${formatLsn(lsn)}\n${JSON.stringify(rest)}`;
}
