import { TransientError } from '../../../base/errors.js';
import type { TableName } from '../../../contracts/catalog.js';
import type { RetryPolicy } from '../../../contracts/connection.js';
import type { Store } from '../../../contracts/store.js';
import { DEFAULT_RETRY_POLICY } from '../../../store/aws-calls.js';
import { tableKeys, tableLabel } from '../../../store/paths.js';
import {
  currentSnapshotOf,
  type NewTable,
  type TableMetadata,
  type TableUpdate,
} from '../format/metadata.js';
import { notIceberg, withMetadataExpiry, type IcebergCatalog, type LoadedTable } from './catalog.js';
import { LentStores, type Loans } from './lent-stores.js';
import { findOutcome } from './outcome.js';
import { RestClient, type RestReply } from './rest-client.js';
import type { RestServer } from './rest-server.js';
import { tableFiles, uriOf, type TableFiles } from './table-files.js';

interface TableAnswer extends Loans {
  readonly 'metadata-location': string;
  readonly metadata: TableMetadata;
}

const [BAD_REQUEST, NOT_FOUND, CONFLICT] = [400, 404, 409];

/** A catalog that speaks Iceberg's REST protocol. It applies updates and writes the metadata files itself. */
export class RestCatalog implements IcebergCatalog {
  readonly maintainsTables: boolean;
  private readonly client: RestClient;
  /** `s3tables`, `glue`, or none. */
  private readonly awsService?: string;
  /** What holds for every table's files, unless the catalog says otherwise. */
  private readonly fileSettings: Loans['config'];

  constructor(
    server: RestServer,
    private readonly label: string,
    private readonly store: Store | undefined,
    retryPolicy: RetryPolicy = DEFAULT_RETRY_POLICY,
  ) {
    const { sigv4, warehouse = '' } = server.catalog;
    this.client = new RestClient(server, label, retryPolicy);
    this.awsService = sigv4?.service;
    this.maintainsTables = this.awsService === 's3tables' || warehouse.includes(':s3tablescatalog/');
    this.fileSettings = this.maintainsTables ? { 'client.region': sigv4?.region } : {};
  }

  async load(name: TableName): Promise<LoadedTable | undefined> {
    const answer = await this.fetch(name);
    return answer && loaded(name, answer, this.filesOf(name, answer));
  }

  async create(name: TableName, table: NewTable): Promise<LoadedTable> {
    const { schema, spec, properties } = this.maintainsTables ? table : withMetadataExpiry(table);
    // Glue is the one catalog that does not choose a location.
    const needsLocation = this.awsService === 'glue' && !this.maintainsTables;
    const [, database, , tableName] = this.pathOf(name);
    const request = {
      name: tableName,
      location:
        needsLocation && this.store ? uriOf(this.store, tableKeys.plain(name).slice(0, -1)) : undefined,
      schema,
      'partition-spec': spec,
      properties: { ...properties, 'format-version': '2' },
      'stage-create': false,
    };
    const createTable = () => this.client.call(['namespaces', database, 'tables'], request);
    let reply = await createTable();
    // Create the namespace only once it proves missing, so that a login without that right can use an existing one.
    if (reply.status === NOT_FOUND) {
      const created = await this.client.call(['namespaces'], { namespace: [database], properties: {} });
      if (!created.isOk && created.status !== CONFLICT)
        throw this.client.refusal(`create the namespace ${database}`, created);
      reply = await createTable();
    }
    if (!reply.isOk && reply.status !== CONFLICT)
      throw this.client.refusal(`create ${tableLabel(name)}`, reply);
    const found = await this.load(name);
    if (found) return found;
    if (reply.isOk) throw new TransientError(`${tableLabel(name)} was dropped while it was being created.`);
    throw notIceberg(name, this.label);
  }

  async commit(base: LoadedTable, updates: readonly TableUpdate[]): Promise<LoadedTable | undefined> {
    const { name } = base;
    const request = {
      requirements: requirementsOf(base.metadata),
      updates: updates.flatMap(oneSnapshotEach),
    };
    // The requirements keep a second try from being applied on top of the first.
    let doubt: Error | undefined;
    const reply = await this.client
      .call(this.pathOf(name), request, (fault) => (doubt = fault))
      .catch((error: Error) => (doubt ? undefined : Promise.reject(error)));
    const answer = reply && answerOf(reply);
    if (answer) return loaded(name, answer, base.files);
    if (reply?.isOk) doubt = new Error(`The answer of ${this.label} held no table.`);

    const isDenied = reply && ![BAD_REQUEST, NOT_FOUND, CONFLICT].includes(reply.status);
    const refusal = () => this.client.refusal(`commit to ${tableLabel(name)}`, reply!);
    if (isDenied && !doubt) throw refusal();
    const committed = await findOutcome(this, base, updates, doubt);
    if (committed || doubt || reply?.status !== BAD_REQUEST) return committed;
    // A rival's commit can meet every requirement and still use up our sequence number, which some servers call invalid.
    if ((await this.fetch(name))?.['metadata-location'] === base.metadataLocation) throw refusal();
    return undefined;
  }

  private async fetch(name: TableName): Promise<TableAnswer | undefined> {
    const reply = await this.client.call(this.pathOf(name));
    if (reply.status === NOT_FOUND) return undefined;
    const answer = answerOf(reply);
    if (answer) return answer;
    if (/not an iceberg table/i.test(reply.summary)) throw notIceberg(name, this.label);
    throw this.client.refusal(`load ${tableLabel(name)}`, reply);
  }

  private filesOf(name: TableName, answer: TableAnswer): TableFiles {
    const lent = new LentStores(
      { ...answer, config: { ...this.fileSettings, ...answer.config } },
      async () => (await this.fetch(name)) ?? answer,
    );
    return tableFiles(this.store, answer.metadata.location, (...place) => lent.storeOf(...place));
  }

  /** AWS's catalogs take only lower-case names. */
  private pathOf({ database, table }: TableName): [string, string, string, string] {
    const spelled = (name: string) => (this.awsService ? name.toLowerCase() : name);
    return ['namespaces', spelled(database), 'tables', spelled(table)];
  }
}

function answerOf({ isOk, json }: RestReply): TableAnswer | undefined {
  const answer = json as Partial<TableAnswer> | undefined;
  return isOk && typeof answer?.metadata?.location === 'string' ? (answer as TableAnswer) : undefined;
}

function loaded(name: TableName, answer: TableAnswer, files: TableFiles): LoadedTable {
  return { name, metadata: answer.metadata, metadataLocation: answer['metadata-location'], files };
}

/** Servers on older releases of Iceberg take only one id in each `remove-snapshots`. */
function oneSnapshotEach(update: TableUpdate): TableUpdate[] {
  if (update.action !== 'remove-snapshots') return [update];
  return update['snapshot-ids'].map((id) => ({ ...update, 'snapshot-ids': [id] }));
}

/** All that the protocol can assert about `base`. */
function requirementsOf(base: TableMetadata): object[] {
  const refs = { ...base.refs, main: currentSnapshotOf(base) };
  return [
    { type: 'assert-table-uuid', uuid: base['table-uuid'] },
    ...Object.entries(refs).map(([ref, at]) => ({
      type: 'assert-ref-snapshot-id',
      ref,
      'snapshot-id': at?.['snapshot-id'] ?? null,
    })),
    { type: 'assert-current-schema-id', 'current-schema-id': base['current-schema-id'] },
    { type: 'assert-last-assigned-field-id', 'last-assigned-field-id': base['last-column-id'] },
    { type: 'assert-default-spec-id', 'default-spec-id': base['default-spec-id'] },
    { type: 'assert-last-assigned-partition-id', 'last-assigned-partition-id': base['last-partition-id'] },
  ];
}
