import { PGlite } from '@electric-sql/pglite';
import { PGLiteSocketServer } from '@electric-sql/pglite-socket';
import pg from 'pg';

export type Postgres = ReturnType<typeof postgresAt>;

/** Gives the statements that make each table again, with its rows. */
const DUMP = `
  SELECT format('CREATE TABLE %I (%s)', relname, concat_ws(', ',
      (SELECT string_agg(concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
          CASE WHEN attnotnull THEN 'NOT NULL' END, 'DEFAULT ' || pg_get_expr(adbin, adrelid)), ', ' ORDER BY attnum)
        FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
        WHERE attrelid = c.oid AND attnum > 0),
      (SELECT string_agg(pg_get_constraintdef(oid), ', ') FROM pg_constraint WHERE conrelid = c.oid AND contype <> 'n')
    )) AS creation,
    format($$SELECT format('INSERT INTO %1$I SELECT * FROM json_populate_record(NULL::%1$I, %%L)', to_json(t)) AS insertion
      FROM %1$I t$$, relname) AS listing
  FROM pg_class c WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' ORDER BY relname`;

/** PostgreSQL inside this process. A writer's `COPY` to its socket never ends, so it serves only as a source. */
export async function startPglite(): Promise<Postgres> {
  const db = await PGlite.create();
  const server = new PGLiteSocketServer({ db, host: '127.0.0.1', port: 0, maxConnections: 8 });
  await server.start();
  // All connections share one session, so a program's settings outlive it.
  const query = async (sql: string) => (await db.exec(`RESET ALL; ${sql}`)).at(-1)!.rows;
  const stop = () => server.stop().then(() => db.close());
  return postgresAt(`postgres://postgres@${server.getServerConn()}/postgres`, query, stop);
}

/** A real server. Records name the database, so it is always `shop`. */
export async function startPostgres(): Promise<Postgres> {
  const { startServer } = await import('../rig/databases.js');
  const server = await startServer('postgres');
  const { url } = await server.createDatabase('shop');
  const client = new pg.Client(url);
  await client.connect();
  const query = async (sql: string) => [await client.query(sql)].flat().at(-1)!.rows;
  return postgresAt(url, query, () => client.end().then(() => server.stop()));
}

function postgresAt(url: string, query: (sql: string) => Promise<any[]>, stop: () => Promise<void>) {
  return {
    url,
    query,
    stop,
    async reset(statements: readonly string[]) {
      await query(['DROP SCHEMA public CASCADE', 'CREATE SCHEMA public', ...statements].join(';'));
    },
    async dump() {
      const statements: string[] = [];
      for (const { creation, listing } of await query(DUMP)) {
        statements.push(creation, ...(await query(listing)).map((row) => row.insertion));
      }
      return statements;
    },
  };
}
