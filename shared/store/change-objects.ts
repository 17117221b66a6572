import type { FolderChange, StagedFile, Store, StoredObject } from '../contracts/store.js';
import { checkChange, fileIsNowhere, mapInFull } from './rules.js';

/** What a store offers that can change only one object at a time. */
export interface ObjectOperations extends Pick<Store, 'locationOf' | 'list' | 'delete'> {
  stat(key: string): Promise<StoredObject | undefined>;
  /** False if the source is gone. */
  copy(source: StoredObject, targetKey: string): Promise<boolean>;
  /** Checks an open upload and gives the call that completes it. Undefined, or false, if it is not open. */
  prepareCompletion(file: StagedFile): Promise<(() => Promise<boolean>) | undefined>;
}

/** `Store.complete`. */
export async function completeObject(objects: ObjectOperations, file: StagedFile): Promise<void> {
  const complete = await objects.prepareCompletion(file);
  if (!(await complete?.()) && !(await objects.stat(file.key))) throw fileIsNowhere(objects, file);
}

/**
 * `Store.changeFolder` in three phases. All that is slow, or may be refused, comes in the first, which no
 * query sees; old and new files show together only from the second to the third.
 *
 * A restored file keeps its copy aside: a rival that has just made that copy may be about to delete the file.
 */
export async function changeObjects(objects: ObjectOperations, wanted: FolderChange): Promise<void> {
  const { folder, add, remove, asideKeyOf } = checkChange(wanted);
  // An append must not cost more as its folder fills.
  const listed = remove.length > 0 ? await objects.list(folder) : [];
  const present = new Map(listed.map((object) => [object.key, object]));

  // A file only moves from its upload to the folder, and then to its key aside. Looking in that order cannot miss it.
  async function prepareRestore(file: StagedFile): Promise<() => Promise<boolean>> {
    if (await objects.stat(file.key)) return async () => true;
    const aside = await objects.stat(asideKeyOf(file.key));
    if (!aside) throw fileIsNowhere(objects, file);
    return () => objects.copy(aside, file.key);
  }

  const arrivals = await mapInFull(
    add.filter((file) => !present.has(file.key)),
    async (file) => {
      const complete = file.uploadId === '' ? undefined : await objects.prepareCompletion(file);
      return { file, bringIn: complete ?? (await prepareRestore(file)) };
    },
  );
  const copiedOut = await mapInFull(remove, async (key) => {
    const object = present.get(key);
    return object && (await objects.copy(object, asideKeyOf(key))) ? [key] : [];
  });

  // S3 cannot make the change conditional, so this check only shortens the time in which it could undo a newer one.
  if (remove.length > 0) await wanted.checkIsWanted?.();
  await mapInFull(arrivals, async ({ file, bringIn }) => {
    if (await bringIn()) return;
    const restore = await prepareRestore(file);
    if (!(await restore())) throw fileIsNowhere(objects, file);
  });

  const leaving = copiedOut.flat();
  if (leaving.length > 0) await objects.delete(leaving);
}
