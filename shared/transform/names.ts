import { groupBy } from '../base/collections.js';
import { InvalidJobError } from '../base/errors.js';

export function isSameName(left: string, right: string): boolean {
  return left.toLowerCase() === right.toLowerCase();
}

/** Finds things by name in any letter case. Where names differ only in case, the exact spelling wins. */
export class NameIndex<T> {
  private readonly groups: Map<string, T[]>;

  constructor(
    items: readonly T[],
    private readonly nameOf: (item: T) => string,
  ) {
    this.groups = groupBy(items, (item) => nameOf(item).toLowerCase());
  }

  /** `subject` says who asks, for the error when the name could mean several. */
  find(name: string, subject: string): T | undefined {
    const similar = this.groups.get(name.toLowerCase()) ?? [];
    const exact = similar.filter((item) => this.nameOf(item) === name);
    const found = exact.length > 0 ? exact : similar;
    if (found.length <= 1) return found[0];
    throw new InvalidJobError(
      `${subject} names "${name}", which could be ${found.map((item) => `"${this.nameOf(item)}"`).join(' or ')}. ` +
        'Spell it as the one that you mean, or give them different names.',
    );
  }

  /** The first things whose names are the same but for case. */
  get collision(): readonly T[] | undefined {
    return [...this.groups.values()].find((group) => group.length > 1);
  }
}
