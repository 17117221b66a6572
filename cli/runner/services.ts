import { InvalidJobError } from '../../shared/base/errors.js';
import { GLUE } from '../../shared/contracts/catalog-address.js';
import {
  type Connection,
  type Login,
  NO_SERVER,
  NO_SERVER_CONNECTION,
  serverName,
} from '../../shared/contracts/connection.js';
import type { RunEvent } from '../../shared/contracts/report.js';
import type { Services } from '../../shared/contracts/services.js';
import { destinationOf } from '../../shared/destinations/kinds.js';
import type { PlanServices } from '../../shared/engine/plan/servers.js';
import { localConnection, type LocalConnection } from '../../shared/job/local-connections.js';
import { catalogOpener, CONNECTORS, openLake, openSink, openSource } from '../../shared/registry.js';
import { openStore } from '../../shared/store/open-store.js';
import { streamPrinter } from '../../shared/store/printers.js';

export type CatalogKind = 'none' | 'glue';

/** A connection as plain data, with its logins by server. */
type PlainConnection = Omit<Connection, 'login'> & { readonly logins: ReadonlyMap<string, Login> };

/** What a run's services are made from, fit to be sent to a thread. It holds passwords: never store it. */
export interface Setup {
  readonly warehouse: string;
  /** Overrides the job's choice. */
  readonly catalog?: CatalogKind;
  /** Whether standard output is kept for the report, so that `print` writes to standard error. */
  readonly isJson?: boolean;
  /** Those that the job file writes out. */
  readonly connections: ReadonlyMap<string, PlainConnection>;
}

export async function plainConnections(
  given: ReadonlyMap<string, Connection>,
): Promise<Setup['connections']> {
  const connections = new Map<string, PlainConnection>();
  for (const [name, connection] of given) {
    const { primary, replicas, database, tls, options, maxReaders, isLimitShared } = connection;
    const logins = new Map<string, Login>();
    for (const endpoint of primary ? [primary, ...replicas] : replicas) {
      logins.set(serverName(endpoint), await connection.login(endpoint));
    }
    connections.set(name, { primary, replicas, database, tls, options, maxReaders, isLimitShared, logins });
  }
  return connections;
}

export async function openServices(setup: Setup, onEvent?: (event: RunEvent) => void): Promise<Services> {
  const { warehouse, catalog, isJson } = setup;
  const services = sourceServices(setup.connections, onEvent);
  const store = await openStore(warehouse);
  return {
    ...services,
    store,
    lake: openLake({ ...services, store }),
    openSink: (options) =>
      services.openSink({ ...options, printer: streamPrinter(isJson ? process.stderr : process.stdout) }),
    chooseCatalog(metastore) {
      if (catalog) return catalog === 'glue' ? GLUE : undefined;
      return metastore ?? (warehouse.startsWith('s3://') ? GLUE : undefined);
    },
  };
}

/** The services that need no warehouse. */
export function sourceServices(
  connections: Setup['connections'],
  onEvent?: (event: RunEvent) => void,
): PlanServices {
  return {
    async connection(name) {
      if (name === NO_SERVER) return NO_SERVER_CONNECTION;
      const written = connections.get(name);
      if (!written) return localConnection(name, process.env, CONNECTORS);
      const { logins, ...settings } = written;
      return { ...settings, login: async (endpoint) => logins.get(serverName(endpoint))! };
    },
    openSource: async (options) => openSource(ofKind(options.reader.kind, options)),
    openSink: async (options) => openSink(ofKind(options.writer.sink!.kind, options)),
    destinationOf,
    chooseCatalog: (metastore) => metastore,
    openCatalog: catalogOpener(),
    async maskKey() {
      if (process.env.SAILFAN_MASK_KEY) return Buffer.from(process.env.SAILFAN_MASK_KEY);
      throw new InvalidJobError(
        'The "hash" mask needs a key. Set SAILFAN_MASK_KEY to a long random text, the same for every run.',
      );
    },
    now: Date.now,
    notify: async (event) => onEvent?.(event),
  };
}

/** Refuses a URL of the wrong kind. A MySQL client sent to PostgreSQL would report only a lost connection. */
function ofKind<Options extends { connection: Connection }>(wanted: string, options: Options): Options {
  const { kind, primary, replicas }: Connection & Partial<LocalConnection> = options.connection;
  if (kind === undefined || kind === wanted) return options;
  throw new InvalidJobError(
    `The connection to ${serverName(primary ?? replicas[0]!)} has a ${kind}:// URL, and the job uses it for ` +
      `${wanted}. Correct the "class", the "connection" or the URL.`,
  );
}
