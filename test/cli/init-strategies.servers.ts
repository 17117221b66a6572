import { describe, expect, it } from 'vitest';
import { sourceServices } from '../../cli/runner/services.js';
import { draftLines } from '../../cli/views/draft.js';
import { draftJob } from '../../shared/operations/preview/draft-job.js';
import { CONNECTORS } from '../../shared/registry.js';
import { databaseWith } from '../connectors/sources.js';

async function draft(sql: string, table?: string[]) {
  const { url } = await databaseWith('postgres', sql);
  return draftJob(
    { connection: 'shop', table },
    { SAILFAN_CONNECTION_SHOP: url },
    sourceServices(new Map()),
    CONNECTORS,
  );
}

const FUNCTIONS = `
  CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
      NEW.updated_at := NOW(); -- as everyone writes it
      RETURN NEW;
    END; $$;
  CREATE FUNCTION stamp_some() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN IF NEW.n > 0 THEN NEW.updated_at = now(); END IF; RETURN NEW; END'`;
const table = (name: string, { key = 'PRIMARY KEY', initial = 'DEFAULT now()' } = {}) =>
  `CREATE TABLE ${name} (id int ${key}, n int, updated_at timestamptz ${initial})`;
const trigger = (name: string, { on = 'UPDATE', when = '', run = 'stamp' } = {}) =>
  `CREATE TRIGGER ${run} BEFORE ${on} ON ${name} FOR EACH ROW ${when} EXECUTE FUNCTION ${run}()`;

describe('init', () => {
  it('merges only the tables whose every change the server stamps, and overwrites the others', async () => {
    const statements = [
      ...[table('stamped'), trigger('stamped')],
      ...[table('on_change'), trigger('on_change', { when: 'WHEN (OLD.* IS DISTINCT FROM NEW.*)' })],
      ...[table('on_both', { initial: '' }), trigger('on_both', { on: 'INSERT OR UPDATE' })],
      ...[table('by_extension'), 'CREATE EXTENSION moddatetime'],
      trigger('by_extension', { run: 'moddatetime' }).replace('()', '(updated_at)'),
      table('only_named_so'),
      ...[table('no_default', { initial: '' }), trigger('no_default')],
      ...[table('no_key', { key: '' }), trigger('no_key')],
      ...[table('some_columns'), trigger('some_columns', { on: 'UPDATE OF n' })],
      ...[table('some_rows'), trigger('some_rows', { when: 'WHEN (NEW.n > 0)' })],
      ...[table('some_logic'), trigger('some_logic', { run: 'stamp_some' })],
      ...[table('disabled'), trigger('disabled'), 'ALTER TABLE disabled DISABLE TRIGGER stamp'],
      ...[table('has_null'), trigger('has_null'), 'INSERT INTO has_null VALUES (1, 1, NULL)'],
    ];
    const { file, strategies } = await draft([FUNCTIONS, ...statements].join(';'));
    const merge = { incremental: { column: 'updated_at' } };
    const { reader, writer } = (file as any).job;
    expect(Object.keys(reader.overrides)).toEqual(
      ['by_extension', 'on_both', 'on_change', 'stamped'].map((name) => `public.${name}`),
    );
    expect([reader.overrides['public.stamped'], writer.class]).toEqual([merge, 'iceberg']);
    expect(strategies).toHaveLength(12);
    expect(strategies.find(({ source }) => source === 'public.has_null').reason).toMatch(
      /by updated_at: .*NULL/,
    );

    const { job }: any = (await draft([FUNCTIONS, table('t'), trigger('t')].join(';'), ['t'])).file;
    expect(job.reader).toMatchObject({ table_name: 't', ...merge });
  });

  it('leaves out the views that are not named, and lists the columns that look personal', async () => {
    const sql = `
      CREATE TABLE customers (id int PRIMARY KEY, name text, "emailAddress" text, email_verified boolean,
        address_id int, password_hash text, birth_date date);
      CREATE TABLE products (id int PRIMARY KEY, name text);
      CREATE VIEW names AS SELECT name FROM customers; CREATE MATERIALIZED VIEW counts AS SELECT count(*) FROM products`;
    const drafted = await draft(sql);
    expect((drafted.file as any).job.reader.exclude_tables).toEqual(['public.counts', 'public.names']);
    expect(
      draftLines(drafted)
        .slice(-3, -1)
        .map((line) => line.trim()),
    ).toEqual([
      'to the reader: "mask": {"emailAddress":"hash","password_hash":"null","birth_date":"null"}',
      'to "overrides" for public.customers: "mask": {"name":"hash"}',
    ]);
    expect((await draft(sql, ['names', 'c*'])).strategies.map(({ source }) => source)).toEqual([
      'public.customers',
      'public.names',
    ]);
  });
});
