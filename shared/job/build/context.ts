import type { Connection } from '../../contracts/connection.js';
import type { JobParts } from '../parts.js';
import type { Variables } from '../variables.js';

/** What the builders of one job share. */
export interface BuildContext {
  readonly parts: JobParts;
  readonly variables: Variables;
  /** Gains the connections that are written out in the file. */
  readonly connections: Map<string, Connection>;
  /** Counted also when the file is only checked, and `connections` stays empty. */
  writtenConnectionCount: number;
  /** Gains the named connections. */
  readonly connectionNames: Set<string>;
  /** How many more table names the job may list. */
  tableRoom: number;
}
