import type { Daemon } from './daemon.js';

/** A running Trino or Spark. */
export interface QueryEngine extends Daemon {
  /** The rows of one statement, as JSON values. To get a long number exactly, cast it to text. */
  query(sql: string): Promise<unknown[][]>;
}

export interface EngineOptions {
  /** Settings of the server, or of Spark's session. */
  readonly settings?: Readonly<Record<string, string>>;
  /** By default those for a test, which is over before the optimizing compiler would pay off. */
  readonly jvmArgs?: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
}

export const QUICK_START = ['-XX:TieredStopAtLevel=1', '-XX:ReservedCodeCacheSize=256m', '-XX:+UseSerialGC'];
