import pg from 'pg';
import { InvalidJobError } from '../../base/errors.js';
import type { SqlText } from '../../contracts/job.js';
import type { SourceName } from '../../contracts/source.js';
import { renderSql } from '../sql/sql-text.js';

export const quoteName = pg.escapeIdentifier;

export function quoteTable({ schema, table }: SourceName): string {
  return `${quoteName(schema)}.${quoteName(table)}`;
}

export function quoteText(text: string): string {
  if (text.includes('\0')) {
    throw new InvalidJobError("A variable holds a NUL character, which PostgreSQL's text cannot. Remove it.");
  }
  return pg.escapeLiteral(text);
}

export function authorSql(sql: SqlText): string {
  return renderSql(sql, quoteText);
}
