let turn: Promise<unknown> = Promise.resolve();

/** Runs one action at a time in this process. Finalize ends many tables at once, and each may take most of its memory. */
export function inTurn<T>(action: () => Promise<T>): Promise<T> {
  const result = turn.then(action);
  turn = result.catch(() => {});
  return result;
}
