import { SailfanError } from '../../base/errors.js';
import type { SourceFile } from './spec.js';

export type FoundFile = SourceFile & {
  /** When it was last written to. Absent where a file only ever appears whole. */
  readonly writtenAtMs?: number;
};

export interface Entry {
  /** From the folder that was listed. */
  readonly path: string;
  /** Absent for a folder. */
  readonly file?: FoundFile;
  /** A link to a folder. */
  readonly isLink?: boolean;
}

/** Where files are read from. Locations are whole paths or URLs, and a folder's has no closing slash. */
export interface Storage {
  /** How much is best read at once. */
  readonly blockBytes: number;
  /** Whether `list` can give the files at any depth for the price of one folder. */
  readonly listsDeep: boolean;
  /** The entries whose paths begin with `prefix`. With `isDeep` they are files at any depth. */
  list(folder: string, prefix: string, isDeep: boolean): AsyncIterable<Entry>;
  /** It throws `fileChanged` rather than give bytes of another version. */
  read(file: SourceFile, start: number, end: number, signal?: AbortSignal): Promise<Buffer>;
}

/** The storage of each location. S3's client is loaded only for a job that needs it. */
export class Storages {
  private s3?: Promise<Storage & { close(): void }>;

  async of(location: string): Promise<Storage> {
    if (!location.startsWith('s3://')) return (await import('./directory.js')).DIRECTORY;
    return (this.s3 ??= import('./s3.js').then(({ S3Storage }) => new S3Storage()));
  }

  async close(): Promise<void> {
    (await this.s3)?.close();
  }
}

export function fileChanged({ location }: SourceFile): SailfanError {
  return new SailfanError(
    `${location} was changed or removed after the run had listed it, so nothing was committed. Start a new ` +
      'run. To keep unfinished files out, write each under a name that ends in .tmp and then rename it.',
  );
}
