import { isDeepStrictEqual } from 'node:util';
import { java, run } from '../../test/rig/install.js';
import type { Result, Usage } from '../measure.js';
import { peerFile } from '../peers.js';
import { type ChangingTables, GROUP_ROWS } from './changes.js';
import { DEBEZIUM_VERSION, installDebezium, installNodePeers } from './install.js';

// Of the 100 transactions, a peer warms up on the first 40 and is timed on the next 30.
const [WARM_AT, END_AT] = [40, 70];

/** `slot` is also the name of its publication. */
type LogPeer = (tables: ChangingTables, slot: string) => Promise<Result>;

export const measureDebezium: LogPeer = async (tables, slot) => {
  const args = ['-Xmx1g', '-XX:+UseParallelGC', '-cp', await installDebezium(), peerFile('Debezium.java')];
  return measurePeer(`Debezium ${DEBEZIUM_VERSION}`, await java(), args, tables, slot);
};

export const measureNodeLibrary: LogPeer = async (tables, slot) => {
  const name = tables.engine === 'postgres' ? 'pg-logical-replication' : '@vlasky/zongji';
  return measurePeer(name, process.execPath, [peerFile('log.js'), await installNodePeers()], tables, slot);
};

async function measurePeer(
  name: string,
  program: string,
  args: readonly string[],
  tables: ChangingTables,
  slot: string,
): Promise<Result> {
  const [warmGroups, groups] = [tables.groupAt(0, WARM_AT), tables.groupAt(0, END_AT)];
  const output = await run(program, [...args, String(GROUP_ROWS * warmGroups), String(GROUP_ROWS * groups)], {
    env: { SOURCE_URL: tables.database.url, SOURCE_SLOT: slot },
  });
  const { seen, ...usage } = JSON.parse(output.trim().split('\n').at(-1)!) as Usage & { seen: object };
  const expected = { inserts: 2 * groups, updates: 2 * groups, deletes: groups, idSum: 0 };
  for (let group = 0; group < groups; group++)
    expected.idSum += 2 * (tables.changeCount + 2 * group) + (1 + 2) + 3 * GROUP_ROWS * group + (1 + 3 + 5);
  if (!isDeepStrictEqual(seen, expected))
    throw new Error(`${name} saw ${JSON.stringify(seen)}, but the log has ${JSON.stringify(expected)}.`);
  return { ...usage, name: `${name}, warm`, rows: GROUP_ROWS * (groups - warmGroups) };
}
