import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';

export type Engine = 'mariadb' | 'mysql8' | 'postgres';

/** The superuser of every server. The password is odd enough to search for in output, and safe in a URL. */
export const USER = 'sailfan_admin';
export const PASSWORD = 'Tr0ut-kettle-91-Zephyr';

export interface Address {
  readonly engine: Engine;
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly password: string;
  /** The certificate of the server's authority, if it was started with `tls`. Sessions then use TLS. */
  readonly caFile?: string;
}

export interface Session {
  /**
   * Runs one or more statements, and returns the rows of the last that has any columns. 64-bit integers
   * (counts too), decimals, dates, times and JSON come as the server's text; binary values as buffers.
   */
  query(sql: string, params?: unknown[]): Promise<any[]>;
  close(): Promise<void>;
}

/** `onLost` is called when the connection ends, for whatever reason. */
export function openSession(address: Address, database?: string, onLost = () => {}): Promise<Session> {
  return (address.engine === 'postgres' ? openPostgres : openMysql)(address, database, onLost);
}

async function openMysql(
  address: Address,
  database: string | undefined,
  onLost: () => void,
): Promise<Session> {
  const { createConnection } = await import('mysql2/promise');
  const { host, port, user, password } = address;
  const connection = await createConnection({
    ...{ host, port, user, password, database },
    ssl: tlsOptions(address),
    // Without TLS, MySQL 8 needs this for a user's first login.
    allowPublicKeyRetrieval: true,
    charset: 'utf8mb4',
    connectTimeout: 60_000,
    multipleStatements: true,
    supportBigNumbers: true,
    bigNumberStrings: true,
    dateStrings: true,
    jsonStrings: true,
  });
  connection.on('error', onLost).on('end', onLost);
  const socket = (connection as unknown as { connection: { stream: Socket } }).connection.stream;

  return {
    async query(sql, params) {
      const [results, fields] = (await connection.query(sql, params)) as [any, any[] | undefined];
      if (!fields) return [];
      const isSingleResult = fields[0] !== undefined && !Array.isArray(fields[0]);
      return isSingleResult ? results : (results.findLast(Array.isArray) ?? []);
    },
    async close() {
      // A polite end would queue behind a statement that is waiting for a lock.
      connection.destroy();
      socket.destroy();
    },
  };
}

async function openPostgres(address: Address, database = 'postgres', onLost: () => void): Promise<Session> {
  const { Client, types } = (await import('pg')).default;
  const { BOOL, BYTEA, INT2, INT4, OID, FLOAT4, FLOAT8 } = types.builtins;
  const exactInJavaScript = new Set<number>([BOOL, BYTEA, INT2, INT4, OID, FLOAT4, FLOAT8]);
  const getTypeParser = (oid: number) => (exactInJavaScript.has(oid) ? types.getTypeParser(oid) : String);
  const { host, port, user, password } = address;

  const client = new Client({
    host,
    port,
    user,
    password,
    database,
    ssl: tlsOptions(address) ?? false,
    types: { getTypeParser },
  });
  client.on('error', onLost).on('end', onLost);
  await client.connect();

  return {
    async query(sql, params) {
      const results = [await client.query(sql, params)].flat();
      return results.findLast((result) => result.fields.length > 0)?.rows ?? [];
    },
    close: () => client.end(),
  };
}

function tlsOptions({ caFile }: Address): { ca: string } | undefined {
  return caFile ? { ca: readFileSync(caFile, 'utf8') } : undefined;
}
