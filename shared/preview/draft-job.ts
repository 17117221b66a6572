import { connectionFromUrl, connectionVariable, localConnection } from '../connectors/local-connections.js';
import { InvalidJobError } from '../errors.js';
import { bindJob } from '../job/bind.js';
import { parseJobFile } from '../job/job-file.js';
import type { Environment } from '../job/variables.js';
import { planDirectRead } from '../plan/read-directly.js';
import { lakeNameOf } from '../plan/selection.js';
import type { PlanServices } from '../plan/servers.js';

export interface DraftRequest {
  /** A connection's name, or its URL. */
  readonly connection: string;
  readonly database?: string;
  readonly table?: readonly string[];
}

export interface DraftedJob {
  readonly file: object;
  readonly tableCount: number;
  /** The variable that must hold the connection's URL. */
  readonly variable: string;
}

/** A first job for a database, planned against it once so that it is known to work. */
export async function draftJob(
  request: DraftRequest,
  env: Environment,
  services: PlanServices,
): Promise<DraftedJob> {
  const isUrl = request.connection.includes(':');
  const connection = isUrl ? connectionFromUrl(request.connection) : localConnection(request.connection, env);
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
  const file = {
    job: {
      common: { job_name: plainName(only ?? database) },
      reader: {
        class: connection.kind,
        connection: name,
        db_name: database,
        ...(only ? { table_name: only } : { tables }),
      },
      writer: {
        class: 'hive',
        db_name: plainName(database),
        ...(only && { table_name: lakeNameOf(only).toLowerCase() }),
        partition: 'dt=${date}',
      },
    },
  };

  const { job } = bindJob(parseJobFile(JSON.stringify(file)), { at: new Date(), vars: {} });
  const plan = await planDirectRead(job, { ...services, connection: () => Promise.resolve(connection) });
  const [refused] = plan.refused;
  if (refused) {
    throw new InvalidJobError(
      `${refused.source}: ${refused.failure.message} To go on without it, list the others with --table.`,
    );
  }
  return { file, tableCount: plan.tables.length, variable: connectionVariable(name) };
}
