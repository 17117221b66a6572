import { groupBy, unique } from '../../base/collections.js';
import { InvalidJobError } from '../../base/errors.js';
import { someOf } from '../../base/wording.js';
import type { TableName } from '../../contracts/catalog.js';
import type { ColumnRules, Job, Reader, Shard, TableOverride, Writer } from '../../contracts/job.js';
import type { Services } from '../../contracts/services.js';
import { MAX_TABLES } from '../../job/names.js';
import { tableLabel } from '../../store/paths.js';
import type { Servers } from './servers.js';

export interface SourceName {
  readonly schema?: string;
  readonly table: string;
  /** The other tables of its schema whose names differ from this one only in letter case. */
  readonly twins?: readonly string[];
}

/** A source table that a job names, with its own settings applied. */
export interface Selected {
  /** The job's reader, before any override. */
  readonly listed: Reader;
  readonly reader: Reader;
  readonly overrides: readonly TableOverride[];
  readonly rules: ColumnRules;
  readonly shard: Shard;
  /** Undefined for the reader's query. */
  readonly name?: SourceName;
  /** One for each of the job's writers. */
  readonly outputs: readonly { name: TableName; writer: Writer; dirty: Job['dirty'] }[];
}

type Matcher = (pattern: string, name: SourceName) => boolean;

/** Finds the tables that a job reads, and the tables that each goes to. It describes none of them. */
export async function selectTables(
  job: Job,
  servers: Servers,
  services: Pick<Services, 'destinationOf'>,
): Promise<Selected[]> {
  const needsGlobs = job.readers.some(
    (reader) => reader.select.by === 'patterns' || reader.overrides.length > 0,
  );
  const matches = needsGlobs ? await globMatcher() : () => false;
  const selected: Selected[] = [];

  for (const listed of job.readers) {
    const variants = new Map<string, Reader>();
    const mine: Selected[] = [];
    for (const shard of listed.shards) {
      for (const name of await namesIn(listed, shard, servers, matches)) {
        const overrides = listed.overrides.filter(({ pattern }) => name && matches(pattern, name));
        const settings = merged(overrides.map((override) => override.reader));
        const variant = JSON.stringify(settings);
        if (!variants.has(variant)) {
          const incremental =
            settings.incremental === null ? undefined : (settings.incremental ?? listed.incremental);
          variants.set(variant, { ...listed, ...settings, incremental, overrides: [] });
        }
        const reader = variants.get(variant)!;
        const outputs = job.writers.map((listedWriter) => {
          const { writer, dirty } = settingsOf(job, listedWriter, reader, overrides, name);
          return {
            name: services.destinationOf(writer).nameOf(writer, name?.table, job.name),
            writer,
            dirty,
          };
        });
        const rules = joinRules([listed.rules, ...overrides.map((override) => override.rules)]);
        mine.push({ listed, reader, overrides, rules, shard, name, outputs });
      }
    }
    checkPatternsMatch(listed, mine, matches);
    selected.push(...mine);
  }

  if (selected.length > MAX_TABLES) {
    throw new InvalidJobError(
      `The job reads ${selected.length} tables, and the limit is ${MAX_TABLES}. Divide them among several jobs.`,
    );
  }
  checkNamesAreDistinct(job, selected);
  return selected;
}

/** The tables that a reader's patterns match on its first shard. */
export async function matchingTables(reader: Reader, servers: Servers): Promise<SourceName[]> {
  const names = await namesIn(reader, reader.shards[0]!, servers, await globMatcher());
  return names.filter((name) => name !== undefined);
}

async function globMatcher(): Promise<Matcher> {
  const { default: picomatch } = await import('picomatch');
  const compiled = new Map<string, (text: string) => boolean>();
  return (pattern, { schema, table, twins }) => {
    // Letter case is ignored, except where nothing else tells two tables apart.
    if (twins?.some((twin) => pattern === twin || pattern === `${schema}.${twin}`)) return false;
    let isMatch = compiled.get(pattern);
    if (!isMatch)
      compiled.set(pattern, (isMatch = picomatch(pattern, { nocase: true, dot: true, bash: true })));
    return isMatch(table) || (pattern.includes('.') && schema !== undefined && isMatch(`${schema}.${table}`));
  };
}

async function namesIn(
  reader: Reader,
  shard: Shard,
  servers: Servers,
  matches: Matcher,
): Promise<Selected['name'][]> {
  const { select } = reader;
  if (select.by === 'sql') return [undefined];
  if (select.by === 'names') return (shard.tables ?? select.tables).map((table) => ({ table }));
  const all = await servers.ask(reader, shard.connection, (source) => source.listTables!());
  const folded = ({ schema, table }: SourceName) => JSON.stringify([schema, table.toLowerCase()]);
  const spellings = groupBy(all, folded);
  const named = all.map((name): SourceName => {
    const twins = spellings.get(folded(name))!.flatMap(({ table }) => (table === name.table ? [] : [table]));
    return twins.length > 0 ? { ...name, twins } : name;
  });
  return named.filter(
    (name) =>
      select.include.some((pattern) => matches(pattern, name)) &&
      !select.exclude.some((pattern) => matches(pattern, name)),
  );
}

/** A pattern that matches nothing is a slip, or a table that was renamed and would go missing in silence. */
function checkPatternsMatch(reader: Reader, selected: readonly Selected[], matches: Matcher): void {
  const names = selected.flatMap(({ name }) => (name ? [name] : []));
  const patterns = [
    ...(reader.select.by === 'patterns' ? reader.select.include : []),
    ...reader.overrides.map((override) => override.pattern),
  ];
  const idle = patterns.find((pattern) => !names.some((name) => matches(pattern, name)));
  if (idle === undefined) return;
  const found = names.length > 0 ? ` The job reads ${someOf(unique(names.map((name) => name.table)))}.` : '';
  throw new InvalidJobError(
    `"${idle}" matches no table that the login can see and the job does not exclude. Correct or remove it.${found}`,
  );
}

function settingsOf(
  job: Job,
  listed: Writer,
  reader: Reader,
  overrides: readonly TableOverride[],
  source: Selected['name'],
): { writer: Writer; dirty: Job['dirty'] } {
  const settings = merged(overrides.map((override) => override.writer));
  const writer = {
    ...listed,
    ...settings,
    mode: settings.mode ?? (reader.incremental ? 'append' : listed.mode),
  };
  if (reader.incremental && writer.mode !== 'append') {
    throw new InvalidJobError(
      `${source?.table ?? 'The query'} is read incrementally, so an overwrite would replace its rows with the ` +
        'few that changed. Use "write_mode": "append".',
    );
  }
  const dirty = overrides.findLast((override) => override.dirty)?.dirty ?? job.dirty;
  return { writer, dirty };
}

export function fullNameOf({ schema, table }: SourceName): string {
  return schema ? `${schema}.${table}` : table;
}

function checkNamesAreDistinct(job: Job, selected: readonly Selected[]): void {
  const outputs = selected.flatMap((table) =>
    table.outputs.map((output, writer) => ({ table, output, writer })),
  );
  for (const [label, group] of groupBy(outputs, ({ output }) => tableLabel(output.name))) {
    if (unique(group.map(({ writer }) => writer)).length > 1) {
      throw new InvalidJobError(`Two writers write ${label}. Give each a table of its own.`);
    }
    // Tables that a writer names together are meant to be added together; kept names are not.
    if (
      job.writers[group[0]!.writer]!.table !== undefined ||
      group.every(({ output }) => output.writer.table)
    )
      continue;
    const sources = unique(group.map(({ table }) => table.name!.table));
    const schemas = groupBy(group, ({ table }) => table.shard).values();
    if (sources.length > 1 || [...schemas].some((onShard) => onShard.length > 1)) {
      const names = group.map(({ table }) => fullNameOf(table.name!));
      throw new InvalidJobError(
        `${unique(names).join(' and ')} would both become ${label}, since a name in the lake has no schema, capitals or punctuation. ` +
          'Leave one out with "exclude_tables", or give it another "table_name" in "overrides".',
      );
    }
  }
}

function merged<T extends object>(layers: readonly T[]): Partial<T> {
  const given = layers.flatMap((layer) => Object.entries(layer)).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given) as Partial<T>;
}

function joinRules(layers: readonly ColumnRules[]): ColumnRules {
  if (layers.length === 1) return layers[0]!;
  const lastPerColumn = <T extends { column: string }>(rules: T[]) => [
    ...new Map(rules.map((rule) => [rule.column.toLowerCase(), rule])).values(),
  ];
  const conditions = layers.flatMap(({ where }) => (where ? [where] : []));
  return {
    exclude: layers.flatMap((rules) => rules.exclude),
    mask: lastPerColumn(layers.flatMap((rules) => rules.mask)),
    cast: lastPerColumn(layers.flatMap((rules) => rules.cast)),
    rename: lastPerColumn(layers.flatMap((rules) => rules.rename)),
    constants: layers.flatMap((rules) => rules.constants),
    where:
      conditions.length > 1
        ? conditions.flatMap((where, index) => [index > 0 ? ' AND (' : '(', ...where, '\n)'])
        : conditions[0],
  };
}
