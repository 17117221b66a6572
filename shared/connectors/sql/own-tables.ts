import { OWN_TABLE_PREFIX } from './names.js';

/** Tells how each load ended. It outlives what was staged, so that a late attempt can be told. */
export const LOAD_LOG = `${OWN_TABLE_PREFIX}deliveries`;

/** Starts the name of each table or collection that a load stages. */
export function stagingPrefix(loadId: string): string {
  return `${OWN_TABLE_PREFIX}${loadId}_`;
}
