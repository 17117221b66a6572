import { unescape } from 'node:querystring';
import { InvalidJobError } from '../../../base/errors.js';
import { partitionPath } from '../../../transform/partition-path.js';
import type { Column, Levels } from './spec.js';

/** The `name=value` folders among those of a path. */
export function levelsOfFolders(folders: readonly string[]): Levels {
  const levels = folders.map((folder) => /^([^=]+)=(.*)$/s.exec(folder)).filter((found) => found !== null);
  return Object.fromEntries(
    levels.map(([, name, value]) => [unescape(name!).toLowerCase(), unescape(value!)]),
  );
}

export function levelsOfValues(keys: readonly { name: string }[], values: readonly string[]): Levels {
  return Object.fromEntries(keys.map(({ name }, level) => [name.toLowerCase(), values[level]!]));
}

export function valueOfLevel(levels: Levels, name: string): string | undefined {
  return Object.hasOwn(levels, name) ? levels[name] : undefined;
}

/** The partitions that a job names. It remembers which of them were found. */
export class PartitionChoice {
  private readonly missing: Set<Levels>;

  constructor(private readonly wanted: readonly Levels[]) {
    this.missing = new Set(wanted);
  }

  /** Whether the partition, and so all below it, is to be read. */
  takes(levels: Levels): boolean {
    const matches = this.wanted.filter((one) =>
      Object.keys(one).every((name) => valueOfLevel(levels, name) === one[name]),
    );
    for (const match of matches) this.missing.delete(match);
    return this.wanted.length === 0 || matches.length > 0;
  }

  /** Whether a folder with these levels could hold a partition to read. */
  mayTakeBelow(levels: Levels): boolean {
    return this.wanted.some((one) =>
      Object.keys(one).every((name) => (valueOfLevel(levels, name) ?? one[name]) === one[name]),
    );
  }

  /** A partition that is late or misspelt must not pass for an empty one, which would empty the destination. */
  checkAllFound(label: string, keys?: readonly Pick<Column, 'name'>[]): void {
    const [absent] = this.missing;
    if (!absent) return;
    const path = partitionPath(Object.entries(absent).map(([name, value]) => ({ name, value })));
    const names = keys?.map(({ name }) => name.toLowerCase());
    const hint =
      !names || Object.keys(absent).every((name) => names.includes(name))
        ? 'Check the spelling of "partition", and that whatever writes it has finished.'
        : names.length > 0
          ? `It is partitioned by ${names.join(', ')}.`
          : 'It has no partitions: remove "partition".';
    throw new InvalidJobError(`${label} has no partition ${path}. ${hint}`);
  }
}
