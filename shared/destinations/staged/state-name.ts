import { digestOf } from '../../base/ids.js';
import type { TableName } from '../../contracts/catalog.js';
import { isWrittenOut } from '../../contracts/connection.js';
import type { Store } from '../../contracts/store.js';
import { sinkKeys, tableLabel } from '../../store/paths.js';
import { claimRecord, readRecord } from '../../store/records.js';
import type { SinkTarget } from './load.js';

interface Alias {
  readonly name: TableName;
}

/**
 * A table's state is kept under the name that the job gave it first. The server's own name for the table leads there,
 * so that the job can later write `public.d` for `d`. With `mends` it stores that link.
 */
export async function findStateName(store: Store, target: SinkTarget, mends: boolean): Promise<TableName> {
  const { kind, connection, database } = target.server!;
  const place = [kind, isWrittenOut(connection) ? '' : connection, target.writer.database || database];
  const key = sinkKeys.alias(digestOf([place, target.spec.table.label]));
  const known = await readRecord<Alias>(store, key);
  if (known) return known.name;
  const alias = { name: (await firstWithState(store, spellingsOf(target))) ?? target.name };
  return (mends ? await claimRecord<Alias>(store, key, alias) : alias).name;
}

/** The table's name as it is, and then with and without its schema, for a table that has state and no link yet. */
function spellingsOf({ name, spec }: SinkTarget): TableName[] {
  const { label } = spec.table;
  const bare = label.slice(label.lastIndexOf('.') + 1);
  const others = /^[\w.]+$/.test(label) && label.startsWith('public.') ? [label, bare] : [];
  return [
    name,
    ...others.map((table) => ({ ...name, table })).filter((other) => tableLabel(other) !== tableLabel(name)),
  ];
}

async function firstWithState(store: Store, names: readonly TableName[]): Promise<TableName | undefined> {
  for (const name of names) if ((await store.listKeys(sinkKeys.state(name), 1)).length > 0) return name;
  return undefined;
}
