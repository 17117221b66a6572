import type * as z from 'zod/mini';
import type { Reader, SinkKind, SourceKind, TableOverride, Writer } from '../contracts/job.js';
import type { BuildContext } from './build/context.js';
import type { Checked } from './schema/check.js';
import type { ReaderKeys, WriterKeys } from './schema/connector.js';
import type { Section } from './schema/values.js';

/** A connector as job files know it. Every command loads these, so they import no client. */
export interface ConnectorClass<Kind, Keys> {
  /** Its short name. */
  readonly kind: Kind;
  /** BitSail's names for it. */
  readonly aliases: readonly string[];
  readonly section: Section<z.ZodMiniType<Keys>>;
}

/** The rest comes from the keys that every reader has, or takes its default. */
export type OwnReader = Pick<Reader, 'shards' | 'select'> &
  Partial<Omit<Reader, 'kind' | 'rules' | 'overrides' | 'timeLabel' | 'parallelism' | 'originColumn'>>;

export interface ReaderClass<Keys extends ReaderKeys = ReaderKeys> extends ConnectorClass<SourceKind, Keys> {
  /**
   * Reports faults to the part's site and goes on. It runs once with stand-ins for variables, to check the
   * file, and again for each run. The time variables that it fills in count as choosing the reader's rows.
   */
  build(part: Checked<Keys>, context: BuildContext): OwnReader;
  buildOverrides?(part: Checked<Keys>, timeUses: readonly string[], context: BuildContext): TableOverride[];
}

/** With no `mode`, it is `append` for incremental readers and `overwrite` for others. */
export type OwnWriter = Pick<Writer, 'database'> & Partial<Omit<Writer, 'where' | 'parallelism'>>;

export interface WriterClass<Keys extends WriterKeys = WriterKeys> extends ConnectorClass<
  SinkKind | 'hive',
  Keys
> {
  /** As for a reader. */
  build(part: Checked<Keys>, context: BuildContext): OwnWriter;
}

/** Types `build` by the section's keys. */
export function readerClass<Keys extends ReaderKeys>(definition: ReaderClass<Keys>): ReaderClass {
  return definition;
}

export function writerClass<Keys extends WriterKeys>(definition: WriterClass<Keys>): WriterClass {
  return definition;
}

/** The full name of a class in BitSail's connector package. */
export function bitsailClass(name: string): string {
  return `com.bytedance.bitsail.connector.${name}`;
}
