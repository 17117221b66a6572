/* eslint-disable @typescript-eslint/no-explicit-any, @typescript-eslint/no-unsafe-assignment, @typescript-eslint/no-unsafe-call, @typescript-eslint/no-unsafe-member-access, @typescript-eslint/no-unsafe-return, @typescript-eslint/no-unsafe-argument -- Earlier formats have no types here: the fixtures in test/stored define them. */

// The only place that knows earlier formats. A record is upgraded in memory each time it is read, and never rewritten.

/** Stored with every record, so that a later release knows what it reads and an earlier one keeps off. */
export const FORMAT_VERSION = 2;

type Upgrade = readonly [keys: RegExp, upgrade: (record: any) => object];

/** By the format that they upgrade from. A record whose key matches none is the same in the next format. */
const UPGRADES: Record<number, readonly Upgrade[]> = {
  1: [
    [
      /^\.sailfan\/runs\/[^/]+\/plan\.json$/,
      ({ feeds, ...plan }) => ({
        ...plan,
        scans: feeds,
        tables: plan.tables.map((target: any, table: number) => ({
          ...targetFrom1(target),
          lineage: lineageFrom1(feeds, table),
        })),
        lanes: plan.lanes.map(({ splits }: any) => ({ splits: splits.map(withScan) })),
      }),
    ],
    [
      /^\.sailfan\/runs\/[^/]+\/lanes\//,
      (lane) => ({
        ...lane,
        tasks: lane.tasks.map((task: any) => ({
          ...withScan(task),
          tables: task.tables.map(withTargetFrom1),
          splits: task.splits.map(withScan),
        })),
      }),
    ],
    [
      /^\.sailfan\/runs\/[^/]+\/receipts\//,
      ({ pieces, ...receipt }) => ({ ...receipt, fragments: pieces.map(withScan) }),
    ],
    [
      /^\.sailfan\/runs\/[^/]+\/outcomes\//,
      ({ isUnpublished, ...outcome }) => ({ ...outcome, isPartial: isUnpublished }),
    ],
    [
      /^\.sailfan\/runs\/[^/]+\/round-\d+\/loaders\//,
      (loader) => ({ ...loader, tasks: loader.tasks.map(withTargetFrom1).map(withTasksFrom1) }),
    ],
    [
      /^\.sailfan\/tables\/[^/]+\/[^/]+\/manifests\//,
      ({ state, ...manifest }) => {
        const masks = state.hiddenColumns.map((column: string) => ({ column, mask: 'unknown' }));
        const lineages = { '': { masks, renames: [] } };
        return {
          ...manifest,
          state: { ...state, masks: [], lineages, definitions: [definitionFrom1(state)] },
        };
      },
    ],
    [
      /^\.sailfan\/sinks\/[^/]+\/[^/]+\/ledger\//,
      ({ watermarks, claims, ...version }) => ({
        ...version,
        state: { watermarks, unmarkedSources: [] },
        intents: claims.map(({ runId, delivery, watermarks }: any) => ({
          runId,
          load: delivery,
          change: { watermarks, unmarkedSources: [], replacesAll: false },
        })),
      }),
    ],
  ],
};

/** The record at `key` in today's format, or undefined if this release does not know its format. */
export function upgradeRecord(key: string, format: number | undefined, record: object): object | undefined {
  if (format === FORMAT_VERSION) return record;
  const upgrades = typeof format === 'number' ? UPGRADES[format] : undefined;
  if (!upgrades) return undefined;
  const upgrade = upgrades.find(([keys]) => keys.test(key))?.[1];
  return upgradeRecord(key, format! + 1, upgrade ? upgrade(record) : record);
}

function withScan({ feed, ...rest }: any) {
  return { ...rest, scan: feed };
}

function withTargetFrom1(holder: any) {
  return { ...holder, target: targetFrom1(holder.target) };
}

function withTasksFrom1({ parts, ...table }: any) {
  return { ...table, tasks: parts.map((part: any) => ({ ...part, rowCount: part.file.rowCount })) };
}

/** Format 1 has the written columns' names, and those of the hidden ones, but not the source's order or types. */
function definitionFrom1({ fields, partitionKeys, hiddenColumns }: any) {
  const written = [...fields, ...partitionKeys].map(({ name }: any) => ({ name, output: name }));
  return {
    job: '',
    columns: [...hiddenColumns.map((name: string) => ({ name, isHidden: true })), ...written],
  };
}

function lineageFrom1(feeds: any[], table: number) {
  const { inputs, tables } = feeds.find((feed) => feed.tables.includes(table));
  const pipelines = inputs.map((input: any) => input.pipelines[tables.indexOf(table)]);
  const masks = pipelines
    .flatMap(({ flows }: any) => flows)
    .filter(({ added, mask, output }: any) => !added && (mask || !output))
    .map(({ name, type, cast, mask, output }: any) => ({
      column: name,
      ...(output ? { mask, type: cast ?? type } : { mask: 'unlisted' }),
    }));
  const renames = pipelines
    .flatMap(({ columns }: any) => columns)
    .filter(({ source, name }: any) => source !== undefined && source !== name)
    .map(({ source, name }: any) => ({ source, name }));
  return { masks, renames };
}

function targetFrom1({ layout, sink, replacementId, ...rest }: any) {
  // Only the plan's copy of a target needs its true lineage.
  const target = { ...rest, lineage: { masks: [], renames: [] } };
  const { writer } = target;
  if (!sink) return { ...target, mode: writer.mode, isAtomic: true, spec: { layout } };
  const { table, server: address, database, partLimits } = sink;
  const { kind, connection } = writer.sink;
  return {
    ...target,
    mode: writer.mode === 'overwrite' ? 'replace' : table.isUpsert ? 'upsert' : 'append',
    isAtomic: table.isAtomic,
    server: { kind, connection, address, database },
    spec: { table, partLimits, replacementId },
  };
}
