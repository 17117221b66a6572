import type { CatalogAddress } from './catalog-address.js';
import type { Catalog } from './catalog.js';
import type { Connection, RetryPolicy } from './connection.js';
import type { DestinationKind } from './destination.js';
import type { Writer } from './job.js';
import type { Lake } from './lake.js';
import type { RunEvent } from './report.js';
import type { Sink, SinkOptions } from './sink.js';
import type { Source, SourceOptions } from './source.js';
import type { Store } from './store.js';

/** Everything that the engine's steps touch outside their own process. */
export interface Services {
  readonly store: Store;
  /** The tables in that Store. */
  readonly lake: Lake;
  /** The catalog, if any, for a new run of a reader or writer that names this metastore, or none. */
  chooseCatalog(metastore: CatalogAddress | undefined): CatalogAddress | undefined;
  openCatalog(address: CatalogAddress, metastoreRetries?: RetryPolicy): Promise<Catalog>;
  /** Rejects with the way to define a connection that is unknown. */
  connection(name: string): Promise<Connection>;
  openSource(options: SourceOptions): Promise<Source>;
  openSink(options: SinkOptions): Promise<Sink>;
  destinationOf(writer: Writer): DestinationKind;
  /** The key of the `hash` mask. Asked for only by jobs that use it. */
  maskKey(): Promise<Uint8Array>;
  /** Milliseconds since 1970. */
  now(): number;
  /** Events hold no row values. One may come twice, when its step is repeated. */
  notify(event: RunEvent): Promise<void>;
}

/** Enough to change a lake with no source at hand. */
export type LakeServices = Pick<Services, 'store' | 'openCatalog' | 'connection' | 'now'>;

/** Enough to look at what is stored. */
export type Warehouse = Pick<Services, 'store' | 'lake' | 'destinationOf'>;

/** Enough to end a run. */
export type EndingServices = Omit<Services, 'openSource' | 'maskKey'>;
