import { randomUUID } from 'node:crypto';

// Sailfan's files can be told from other engines' by their names. A name also says which commit the file was written
// for, so that it is known when no commit can take it any more.

/** Ends the UUID in a metadata file's name, whose form other engines parse. */
const UUID_MARK = '5a11fa00';

/** What is known of the rows of a compacted file. */
export interface Compacted {
  /** The sequence number of the one snapshot that can add the file. */
  readonly forVersion: number;
  /** The last commit whose rows it holds. Those of an appended table are in the order of their commits. */
  readonly lastVersion: number;
  readonly lastRunId?: string;
}

/** Below the table's location. */
export function compactedFolderOf({ forVersion, lastVersion, lastRunId }: Compacted): string {
  return `data/sailfan-${forVersion}-upto-${lastVersion}${lastRunId ? `-${lastRunId}` : ''}/`;
}

export function compactedOf(path: string): Compacted | undefined {
  const match = /\/data\/sailfan-(\d+)-upto-(\d+)(?:-([^/]+))?\/[^/]+$/.exec(path);
  return match
    ? { forVersion: Number(match[1]), lastVersion: Number(match[2]), lastRunId: match[3] }
    : undefined;
}

/** How the names of one snapshot's manifests and their list begin, below the table's location. */
export function manifestPrefixOf(forVersion: number): string {
  return `metadata/sailfan-${forVersion}-${randomUUID()}`;
}

/** The sequence number of the one snapshot that can add a manifest, a manifest list or a compacted file of ours. */
export function intendedVersionOf(path: string): number | undefined {
  const match = /\/metadata\/sailfan-(\d+)-[^/]+\.avro$/.exec(path);
  return match ? Number(match[1]) : compactedOf(path)?.forVersion;
}

export function metadataFileName(number: number): string {
  return `${String(number).padStart(5, '0')}-${randomUUID().slice(0, -UUID_MARK.length)}${UUID_MARK}.metadata.json`;
}

/** Of a name such as `00007-<uuid>.metadata.json`, whichever engine wrote it. */
export function numberOfMetadataFile(path: string): number | undefined {
  const match = /\/(\d+)-[^/]*\.metadata\.json[^/]*$/.exec(path);
  return match ? Number(match[1]) : undefined;
}

export function isOwnMetadataFile(path: string): boolean {
  return path.endsWith(`${UUID_MARK}.metadata.json`);
}
