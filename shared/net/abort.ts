// Ways to stop waiting for a server: on a signal, or after a time.

/** Calls `listener` if the signal aborts before the function that this returns is called. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  signal?.addEventListener('abort', listener);
  return () => signal?.removeEventListener('abort', listener);
}

/** Rejects with the signal's reason as soon as it aborts. `work` itself is not stopped. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal!.reason as Error));
    void work.then(resolve, reject).finally(stopListening);
  });
}

/** Calls `close` if the signal aborts, which must make `work` fail. The signal's reason replaces that failure. */
export async function closingOnAbort<T>(
  signal: AbortSignal | undefined,
  close: () => void,
  work: () => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const stopListening = onAbort(signal, close);
  try {
    return await work();
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    stopListening();
  }
}

/** Calls `close` if `work` takes longer than `timeoutMs`, which must make it fail. */
export function closingAfter<T>(timeoutMs: number, close: () => void, work: Promise<T>): Promise<T> {
  const timer = setTimeout(close, timeoutMs);
  return work.finally(() => clearTimeout(timer));
}
