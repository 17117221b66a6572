import type { SourceName } from '../../../contracts/source.js';
import { type Token, Tokens, tokensOf } from './tokens.js';

/** What a statement in the log means for the tables. When in doubt, it is taken for the worse kind. */
export type Statement =
  | { readonly kind: 'begin' | 'commit' | 'rollback' | 'rollback-to' | 'harmless' }
  | { readonly kind: 'xa-end' | 'xa-commit' | 'xa-rollback'; readonly xid: string }
  /** It adds nullable columns with no default, or changes only what no row shows. */
  | {
      readonly kind: 'extend';
      readonly name: SourceName;
      readonly addedColumns: readonly string[];
      readonly droppedIndexes: readonly string[];
    }
  /** `what` ends the clause "it was ...". */
  | { readonly kind: 'change'; readonly names: readonly SourceName[]; readonly what: string }
  | { readonly kind: 'drop-database'; readonly schema: string }
  /** It may have written any table, if only through a view or a trigger. */
  | { readonly kind: 'write' };

const HARMLESS: Statement = { kind: 'harmless' };
const WRITE: Statement = { kind: 'write' };

const words = (text: string) => new Set(text.split(' '));
const HARMLESS_VERBS = words('GRANT REVOKE FLUSH ANALYZE OPTIMIZE SAVEPOINT RELEASE INSTALL UNINSTALL SET');
const DDL_VERBS = words('CREATE ALTER DROP RENAME TRUNCATE REPAIR');
const HARMLESS_OBJECTS = words(
  'USER ROLE TRIGGER PROCEDURE FUNCTION PACKAGE EVENT SERVER TABLESPACE LOGFILE INSTANCE RESOURCE REFERENCE TEMPORARY',
);
const OBJECTS = words('TABLE TABLES VIEW SEQUENCE INDEX DATABASE SCHEMA');
const INDEX_WORDS = words('INDEX KEY UNIQUE FULLTEXT SPATIAL CONSTRAINT FOREIGN CHECK');
const HARMLESS_OPTIONS = words('ALGORITHM LOCK COMMENT AUTO_INCREMENT');
/** With one of these, a new column may have a value in the old rows. */
const FILLING_WORDS = [
  'NOT',
  'AS',
  'AUTO_INCREMENT',
  'SERIAL',
  'PRIMARY',
  'KEY',
  'VERSIONING',
  'PARTITION',
  'PERIOD',
];
/** A statement that writes rows may be huge, and its start tells enough. */
const MOST_WRITE_TOKENS = 16;

/** `schema` is the session's default database. */
export function classify(sql: string, schema: string, hasEscapes: boolean): Statement {
  const all: Token[] = [];
  for (const token of tokensOf(sql, hasEscapes)) {
    if (all.push(token) === MOST_WRITE_TOKENS && /^(insert|replace)$/i.test(all[0]!.text)) break;
  }
  const tokens = new Tokens(all);
  if (tokens.skip('SET', 'STATEMENT')) tokens.skipPast('FOR');
  const verb = tokens.keyword;
  tokens.at++;
  if (verb === 'BEGIN') return { kind: 'begin' };
  if (verb === 'COMMIT') return { kind: 'commit' };
  if (verb === 'ROLLBACK') return { kind: tokens.has('TO') ? 'rollback-to' : 'rollback' };
  if (verb === 'XA') return classifyXa(tokens);
  if (HARMLESS_VERBS.has(verb) || all.length === 0) return HARMLESS;
  if (!DDL_VERBS.has(verb)) return writesOnlySystemTable(tokens, schema) ? HARMLESS : WRITE;
  // A name in another character set cannot be compared with ours.
  const isUnreadable = all.some(({ kind, text }) => kind !== 'text' && text.includes('\ufffd'));
  return isUnreadable ? WRITE : classifyDdl(verb, tokens, schema);
}

function classifyXa(tokens: Tokens): Statement {
  const step = tokens.name().toLowerCase();
  if (step === 'start' || step === 'begin') return { kind: 'begin' };
  if (tokens.has('PHASE')) return { kind: 'commit' };
  const xid = tokens.all
    .slice(tokens.at)
    .map(({ text }) => text)
    .join('');
  return step === 'end' || step === 'commit' || step === 'rollback' ? { kind: `xa-${step}`, xid } : HARMLESS;
}

/** Amazon RDS keeps a heartbeat in the `mysql` database with such statements. */
function writesOnlySystemTable(tokens: Tokens, schema: string): boolean {
  if (!['INSERT', 'REPLACE', 'UPDATE', 'DELETE'].includes(tokens.all[tokens.at - 1]!.text.toUpperCase()))
    return false;
  while (['IGNORE', 'INTO', 'FROM'].includes(tokens.keyword)) tokens.at++;
  const isSystem = tokens.table(schema).schema === 'mysql';
  return (
    isSystem && ['(', 'VALUES', 'SET', 'WHERE', undefined].includes(tokens.all[tokens.at] && tokens.keyword)
  );
}

function classifyDdl(verb: string, tokens: Tokens, schema: string): Statement {
  if (verb === 'TRUNCATE') return { kind: 'change', names: namesIn(tokens, schema), what: 'truncated' };
  const replaces = tokens.skip('OR', 'REPLACE');
  // MariaDB's ALTER IGNORE deletes the rows that a new unique index would refuse.
  let mayDelete = false;
  for (; tokens.at < tokens.all.length && !OBJECTS.has(tokens.keyword); tokens.at++) {
    if (HARMLESS_OBJECTS.has(tokens.keyword)) return HARMLESS;
    mayDelete ||= tokens.keyword === 'IGNORE';
  }
  const object = tokens.name().toUpperCase();
  if (!OBJECTS.has(object)) return WRITE;
  // With the rows in the log, the SELECT is left out. Without them it may have called a function that writes.
  if (verb === 'CREATE' && object === 'TABLE' && tokens.has('SELECT')) return WRITE;
  // A table of ours cannot be created unless it was dropped first.
  if (verb === 'CREATE' && !replaces) return HARMLESS;
  tokens.skip('IF', 'EXISTS');
  if (object === 'DATABASE' || object === 'SCHEMA')
    return verb === 'ALTER' ? HARMLESS : { kind: 'drop-database', schema: tokens.name() };
  if (object === 'INDEX') {
    const droppedIndexes = [tokens.name()];
    tokens.skipPast('ON');
    return { kind: 'extend', name: tokens.table(schema), addedColumns: [], droppedIndexes };
  }
  if (verb === 'CREATE') return { kind: 'change', names: [tokens.table(schema)], what: 'replaced' };
  if (verb === 'ALTER') return classifyAlter(tokens, schema, mayDelete);
  const what = verb === 'DROP' ? 'dropped' : verb === 'RENAME' ? 'renamed or replaced' : 'repaired';
  return { kind: 'change', names: namesIn(tokens, schema), what };
}

function classifyAlter(tokens: Tokens, schema: string, mayDelete: boolean): Statement {
  const name = tokens.table(schema);
  const clauses = tokens.list();
  const found = { addedColumns: [], droppedIndexes: [] };
  if (!mayDelete && clauses.every((clause) => isHarmlessClause(clause, found)))
    return { kind: 'extend', name, ...found };
  // RENAME TO, and the exchange or conversion of a partition, change a second table.
  const others = clauses.flatMap(({ all }) => {
    const clause = new Tokens(all);
    if (clause.skip('RENAME'))
      return ['COLUMN', 'INDEX', 'KEY'].includes(clause.keyword) ? [] : namesIn(clause, schema);
    return clause.skipPast('TABLE') ? [clause.table(schema)] : [];
  });
  return { kind: 'change', names: [name, ...others], what: 'altered' };
}

function isHarmlessClause(
  clause: Tokens,
  found: { addedColumns: string[]; droppedIndexes: string[] },
): boolean {
  const verb = clause.name().toUpperCase();
  if (HARMLESS_OPTIONS.has(verb)) return clause.all.length <= 3;
  if (clause.has('PARTITION', 'PARTITIONING', 'PRIMARY')) return false;
  if (verb === 'DISABLE' || verb === 'ENABLE') return clause.skip('KEYS');
  const isOfIndex = INDEX_WORDS.has(clause.keyword);
  if (verb === 'ALTER') return isOfIndex;
  // A foreign key that is dropped may have cascaded until then.
  if (verb === 'DROP' || verb === 'RENAME') {
    if (!clause.skip('INDEX') && !clause.skip('KEY')) return false;
    clause.skip('IF', 'EXISTS');
    found.droppedIndexes.push(clause.name());
    return true;
  }
  if (verb !== 'ADD') return false;
  if (isOfIndex) return true;
  clause.skip('COLUMN');
  clause.skip('IF', 'NOT', 'EXISTS');
  return (clause.skip('(') ? clause.list() : [clause]).every((column) => {
    found.addedColumns.push(column.name());
    const definition = new Tokens(column.all.slice(column.at));
    // Where explicit_defaults_for_timestamp is off, a TIMESTAMP is NOT NULL unless it says otherwise.
    if (definition.has(...FILLING_WORDS) || (definition.keyword === 'TIMESTAMP' && !definition.has('NULL')))
      return false;
    return !definition.skipPast('DEFAULT') || definition.skip('NULL');
  });
}

/** Each remaining word that could be a table. */
function namesIn(tokens: Tokens, schema: string): SourceName[] {
  const names: SourceName[] = [];
  while (tokens.at < tokens.all.length) names.push(tokens.table(schema));
  return names;
}
