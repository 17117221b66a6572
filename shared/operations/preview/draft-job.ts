import { groupBy } from '../../base/collections.js';
import { InvalidJobError } from '../../base/errors.js';
import { planDirectRead } from '../../engine/plan/read-directly.js';
import { fullNameOf, matchingTables, type SourceName } from '../../engine/plan/selection.js';
import { Servers, type PlanServices } from '../../engine/plan/servers.js';
import { bindJob } from '../../job/bind.js';
import type { Connector } from '../../job/connector.js';
import { parseJobFile } from '../../job/job-file.js';
import { connectionFromUrl, connectionVariable, localConnection } from '../../job/local-connections.js';
import { lakeNameOf } from '../../job/names.js';
import type { Environment } from '../../job/variables.js';

const GLOB_MARKS = /[*?[\]{}()!+@|\\"]/g;

export interface DraftRequest {
  /** A connection's name, or its URL. */
  readonly connection: string;
  readonly database?: string;
  readonly table?: readonly string[];
}

export interface DraftedJob {
  readonly file: object;
  readonly tableCount: number;
  /** Each table that cannot be copied, with the reason. The job excludes them. */
  readonly leftOut: readonly string[];
  /** The variable that must hold the connection's URL. */
  readonly variable: string;
}

/** A first job for a database, planned against it once so that it is known to work. */
export async function draftJob(
  request: DraftRequest,
  env: Environment,
  services: PlanServices,
  connectors: readonly Connector[],
): Promise<DraftedJob> {
  const isUrl = request.connection.includes(':');
  const connection = isUrl
    ? connectionFromUrl(request.connection, connectors)
    : localConnection(request.connection, env, connectors);
  const database = request.database ?? connection.database;
  if (database === undefined) throw new InvalidJobError('Name the database, in the URL or with --database.');

  const plainName = (text: string) =>
    text
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, '_')
      .replace(/^_|_$/g, '') || 'source';
  const name = isUrl ? plainName(database) : request.connection;
  const { table: tables = ['*'] } = request;
  const only = tables.length === 1 && !tables[0]!.includes('*') ? tables[0] : undefined;
  const draft = (readerKeys: object = {}, partition?: string) => ({
    job: {
      common: { job_name: plainName(only ?? database) },
      reader: {
        class: connection.kind,
        connection: name,
        db_name: database,
        ...(only ? { table_name: only } : { tables }),
        ...readerKeys,
      },
      writer: {
        class: 'hive',
        db_name: plainName(database),
        ...(only && { table_name: statedNameOf(only) }),
        partition,
      },
    },
  });
  const bound = (file: object) =>
    bindJob(parseJobFile(JSON.stringify(file), connectors), { at: new Date(), vars: {} }).job;
  const connected = { ...services, connection: () => Promise.resolve(connection) };

  const servers = new Servers(connected);
  const found = await matchingTables(bound(draft()).readers[0]!, servers).finally(() => servers.close());
  const renamed = namesForCollisions(found);
  const patternOf = (table: SourceName) =>
    (connection.kind === 'postgres' ? fullNameOf(table) : table.table).replace(GLOB_MARKS, '\\$&');
  const without = (excluded: readonly SourceName[], partition?: string) => {
    const overrides = [...renamed].flatMap(([table, lakeName]) =>
      excluded.includes(table) ? [] : [[patternOf(table), { table_name: lakeName }] as const],
    );
    return draft(
      {
        ...(excluded.length > 0 && { exclude_tables: excluded.map(patternOf) }),
        ...(overrides.length > 0 && { overrides: Object.fromEntries(overrides) }),
      },
      partition,
    );
  };

  const plan = await planDirectRead(bound(without([])), connected);
  const refused = new Set(plan.refused.map((table) => table.name));
  const isRefused = (table: SourceName) =>
    refused.has(`${plainName(database)}.${renamed.get(table) ?? lakeNameOf(table.table).toLowerCase()}`);
  const leftOut = plan.refused.map(({ source, failure }) => `${source}: ${failure.message}`);
  if (request.table && leftOut.length > 0) throw new InvalidJobError(leftOut[0]!);
  const columnNames = plan.tables.flatMap(({ fields }) => fields.map((field) => field.name.toLowerCase()));
  return {
    file: without(found.filter(isRefused), `${unusedName('dt', new Set(columnNames))}=\${date}`),
    tableCount: plan.tables.length,
    leftOut,
    variable: connectionVariable(name),
  };
}

/** A name that a job file states must start with a letter or digit. */
function statedNameOf(sourceName: string): string {
  return (
    lakeNameOf(sourceName)
      .toLowerCase()
      .replace(/^[^\p{L}\p{N}]+/u, '') || 'table'
  );
}

/** Tables that would share a name in the lake get their schema's in front, and a number if that is taken. */
function namesForCollisions(tables: readonly SourceName[]): Map<SourceName, string> {
  const byLakeName = groupBy(tables, ({ table }) => lakeNameOf(table).toLowerCase());
  const taken = new Set(byLakeName.keys());
  const renamed = new Map<SourceName, string>();
  for (const table of [...byLakeName.values()].filter((same) => same.length > 1).flat()) {
    const name = unusedName(statedNameOf(fullNameOf(table)), taken);
    taken.add(name);
    renamed.set(table, name);
  }
  return renamed;
}

function unusedName(wanted: string, taken: ReadonlySet<string>): string {
  let name = wanted;
  for (let number = 2; taken.has(name); number++) name = `${wanted}_${number}`;
  return name;
}
