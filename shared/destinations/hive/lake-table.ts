import type { TableName } from '../../contracts/catalog.js';
import type { DataFile } from '../../contracts/destination.js';
import type { Store } from '../../contracts/store.js';
import { tableKeys } from '../../store/paths.js';
import { readRecord } from '../../store/records.js';
import { VersionedLog } from '../../store/versioned-log.js';
import {
  sliceName,
  type Change,
  type ChangeOf,
  type Entries,
  type Entry,
  type EntryKind,
  type Manifest,
} from './manifest.js';
import { Tree, type TreeUpdate } from './tree.js';

function logOf(store: Store, name: TableName): VersionedLog<Manifest> {
  return new VersionedLog(
    store,
    (version) => tableKeys.manifest(name, version),
    tableKeys.manifestFloors(name),
  );
}

/** A lake table as one version of its manifest has it. */
export class LakeTable {
  readonly log: VersionedLog<Manifest>;
  private readonly tree: Tree<Entry>;

  constructor(
    readonly store: Store,
    readonly name: TableName,
    /** Undefined before the first commit. */
    readonly manifest: Manifest | undefined,
    /** The Store and the catalog are known to have caught up with this version. */
    readonly publishedVersion: number,
  ) {
    this.log = logOf(store, name);
    this.tree = new Tree(store, tableKeys.pages(name), manifest?.root ?? { entries: [] });
  }

  /** The newest version. The search starts at the last published one, so it takes no listing. */
  static async open(store: Store, name: TableName): Promise<LakeTable> {
    const published = (await readRecord<{ version: number }>(store, tableKeys.published(name)))?.version ?? 0;
    const { start, newest } = await logOf(store, name).newestFrom(published);
    return new LakeTable(store, name, newest, start);
  }

  get version(): number {
    return this.manifest?.version ?? 0;
  }

  /** This very object if nothing has been committed since. */
  async newest(): Promise<LakeTable> {
    const last = await this.log.newestAfter(this.version);
    return last ? this.at(last) : this;
  }

  at(manifest: Manifest): LakeTable {
    return new LakeTable(this.store, this.name, manifest, this.publishedVersion);
  }

  async manifestAt(version: number): Promise<Manifest> {
    if (version === this.manifest?.version) return this.manifest;
    return this.log.at(version);
  }

  /** The versions after `version`, up to this one. */
  async manifestsAfter(version: number): Promise<Manifest[]> {
    const manifests: Manifest[] = [];
    for (let next = version + 1; next <= this.version; next++) manifests.push(await this.manifestAt(next));
    return manifests;
  }

  async get<K extends EntryKind>(kind: K, name: string): Promise<Entries[K] | undefined> {
    return (await this.tree.get(`${kind}:${name}`)) as Entries[K] | undefined;
  }

  async list<K extends EntryKind>(kind: K, prefix = ''): Promise<[string, Entries[K]][]> {
    const entries = await this.tree.range(`${kind}:${prefix}`);
    return entries.map(([key, entry]) => [key.slice(kind.length + 1), entry as Entries[K]]);
  }

  /** A fixed partition itself, or the partitions below it. */
  async partitionsUnder(path: string): Promise<[string, Entries['partition']][]> {
    const partitions = await this.list('partition', path);
    return partitions.filter(([name]) => path === '' || name === path || name.startsWith(`${path}/`));
  }

  slicesOf(partition: string): Promise<[string, Entries['slice']][]> {
    return this.list('slice', sliceName(partition, ''));
  }

  async filesOf(partition: string): Promise<DataFile[]> {
    return (await this.slicesOf(partition)).flatMap(([, slice]) => slice.files);
  }

  /** The change that sets an entry, or removes it. */
  async change<K extends EntryKind>(
    kind: K,
    name: string,
    after: Entries[K] | undefined,
  ): Promise<ChangeOf<K>> {
    return { kind, name, before: await this.get(kind, name), after };
  }

  storeChanges(changes: readonly Change[]): Promise<TreeUpdate<Entry>> {
    return this.tree.update(changes.map(({ kind, name, after }) => [`${kind}:${name}`, after]));
  }
}
