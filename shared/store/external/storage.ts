import { SailfanError } from '../../base/errors.js';

// Lists and reads files that other programs wrote, in a directory or on S3. The warehouse's own go through a Store.

/** The names of files to skip: those that Hadoop and Spark hide, such as `_SUCCESS`, and unfinished ones. */
export const PASSED_OVER = /^[._]|^~\$|\.(tmp|part|partial|crdownload|inprogress|_COPYING_)$|_\$folder\$$/i;

export type SourceFile = {
  /** An absolute path or an `s3://` URL. */
  readonly location: string;
  readonly sizeBytes: number;
  /** Changes when the content does: an ETag, or the size and modification time. */
  readonly version: string;
};

export type FoundFile = SourceFile & {
  /** When it was last written to. Absent where a file only ever appears whole. */
  readonly writtenAtMs?: number;
};

export interface Entry {
  /** Relative to the folder that was listed. */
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
  /** Whether `list` can give the files at any depth in one listing, as S3 can. */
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
