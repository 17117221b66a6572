import { isDeepStrictEqual } from 'node:util';
import { digestOf } from '../../base/ids.js';
import type { TableName } from '../../contracts/catalog.js';
import { isWrittenOut } from '../../contracts/connection.js';
import type { Store } from '../../contracts/store.js';
import { sinkKeys, tableLabel } from '../../store/paths.js';
import { readRecord, writeRecord } from '../../store/records.js';
import type { SinkTarget } from './load.js';

interface Alias {
  readonly name: TableName;
}

/** Where a table's state is kept, and what else the planning of a run needs to know of that. */
export interface StateName {
  readonly name: TableName;
  /** Set if the table has no state here, but the same table at the same address has some under another connection. */
  readonly otherName?: TableName;
  /** Stores the links that lead to `name`. */
  save(): Promise<void>;
}

/**
 * A table's state is kept under the name that the job gave it first. The server's own name for the table leads there,
 * so that the job can later write `public.d` for `d`, or name the schema or database that was implied.
 */
export async function findStateName(store: Store, target: SinkTarget): Promise<StateName> {
  const { kind, connection, address, database } = target.server!;
  const keyOf = (server: string) =>
    sinkKeys.alias(
      digestOf([kind, server, target.writer.sink!.database ?? database, target.spec.table.label]),
    );
  const keys = [keyOf(isWrittenOut(connection) ? '' : connection), keyOf(`at ${address}`)];
  const [byConnection, byAddress] = await Promise.all(keys.map((key) => readRecord<Alias>(store, key)));
  const found = byConnection?.name ?? (await firstWithState(store, spellingsOf(target)));
  const name = found ?? target.name;
  return {
    name,
    otherName: found ? undefined : byAddress?.name,
    async save() {
      if (!byConnection) await writeRecord(store, keys[0]!, { name });
      if (!isDeepStrictEqual(byAddress?.name, name)) await writeRecord(store, keys[1]!, { name });
    },
  };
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
