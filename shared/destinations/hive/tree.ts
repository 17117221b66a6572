import { groupBy, sumOf } from '../../base/collections.js';
import { randomId } from '../../base/ids.js';
import type { Store } from '../../contracts/store.js';
import { mapConcurrently, requireRecord, writeRecord } from '../../store/records.js';

/** A leaf holds values. A branch holds the names of pages, each under the first key that the page has. */
export type Page<V> =
  | { readonly entries: readonly (readonly [string, V])[] }
  | { readonly children: readonly (readonly [string, string])[] };

export interface TreeUpdate<V> {
  readonly root: Page<V>;
  readonly addedPages: string[];
  readonly replacedPages: string[];
}

const ROOT_BYTES = 8 * 1024;
const PAGE_BYTES = 64 * 1024;

/**
 * A sorted map in the Store whose pages never change. An update writes only the pages on the way to its
 * keys, so a commit costs the same whether its table has ten partitions or a million.
 */
export class Tree<V> {
  private readonly pages = new Map<string, Promise<Page<V>>>();

  constructor(
    private readonly store: Store,
    private readonly folder: string,
    private readonly root: Page<V>,
  ) {}

  async get(key: string): Promise<V | undefined> {
    let page = this.root;
    while ('children' in page) page = await this.load(page.children[childFor(page.children, key)]![1]);
    return page.entries.find((entry) => entry[0] === key)?.[1];
  }

  /** The entries whose keys begin with `prefix`, in order. */
  async range(prefix: string, page = this.root): Promise<(readonly [string, V])[]> {
    if ('entries' in page) return page.entries.filter(([key]) => key.startsWith(prefix));
    const first = childFor(page.children, prefix);
    const children = page.children.filter(
      ([key], index) => index === first || (index > first && key.startsWith(prefix)),
    );
    const ranges = await mapConcurrently(children, async ([, name]) =>
      this.range(prefix, await this.load(name)),
    );
    return ranges.flat();
  }

  /** Stores the pages of a new tree and returns its root. An undefined value removes its key. */
  async update(changes: readonly (readonly [string, V | undefined])[]): Promise<TreeUpdate<V>> {
    const addedPages: string[] = [];
    const replacedPages: string[] = [];

    const save = (pages: Page<V>[]) =>
      mapConcurrently(pages, async (page) => {
        const name = `${randomId()}${randomId()}.json`;
        addedPages.push(this.folder + name);
        await writeRecord(this.store, this.folder + name, page);
        return [('entries' in page ? page.entries : page.children)[0]![0], name] as const;
      });

    const rewrite = async (page: Page<V>, mine: typeof changes): Promise<Page<V>[]> => {
      if ('entries' in page) {
        const merged = [...new Map([...page.entries, ...mine])]
          .filter((entry): entry is [string, V] => entry[1] !== undefined)
          .sort(([a], [b]) => (a < b ? -1 : 1));
        return evenParts(merged).map((entries) => ({ entries }));
      }
      const byChild = groupBy(mine, ([key]) => childFor(page.children, key));
      const children = await mapConcurrently(page.children, async (child, index) => {
        const theirs = byChild.get(index);
        if (!theirs) return [child];
        replacedPages.push(this.folder + child[1]);
        return save(await rewrite(await this.load(child[1]), theirs));
      });
      return branchesOver<V>(children.flat());
    };

    let top = await rewrite(this.root, changes);
    while (top.length > 1 || JSON.stringify(top).length > ROOT_BYTES) top = branchesOver(await save(top));
    return { root: top[0] ?? { entries: [] }, addedPages, replacedPages };
  }

  private load(name: string): Promise<Page<V>> {
    let page = this.pages.get(name);
    if (!page) this.pages.set(name, (page = requireRecord<Page<V>>(this.store, this.folder + name)));
    return page;
  }
}

function childFor(children: readonly (readonly [string, string])[], key: string): number {
  return Math.max(
    0,
    children.findLastIndex(([first]) => first <= key),
  );
}

function branchesOver<V>(children: (readonly [string, string])[]): Page<V>[] {
  return evenParts(children).map((part) => ({ children: part }));
}

/** Even parts leave room in each, where filling them in turn would split a page again at every insert. */
function evenParts<T>(items: T[]): T[][] {
  const sizes = items.map((item) => JSON.stringify(item).length);
  const totalBytes = sumOf(sizes, (size) => size);
  const partBytes = totalBytes / Math.ceil(totalBytes / PAGE_BYTES);
  let offset = 0;
  const parts = groupBy(items.keys(), (index) => {
    const part = Math.floor(offset / partBytes);
    offset += sizes[index]!;
    return part;
  });
  return [...parts.values()].map((part) => part.map((index) => items[index]!));
}
